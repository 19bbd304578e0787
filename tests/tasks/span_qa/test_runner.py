"""A window runner is one method, and whatever reads through it needs to know no more."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import qajax
from qajax.errors import DivergedError
from qajax.server.bodies import AskRequest
from qajax.server.service import Service
from qajax.tasks.span_qa.runner import WindowRunner

QUESTION, TEXT = "What does Flo sell?", "Flo sells drums. " + "Shop 7 is open. " * 100


class Pointing(WindowRunner):
    """It points at one token wherever it finds it, and runs no model."""

    def __init__(self, model, word, logit=9.0):
        (self.token,), self.logit, self.threads = model.tokenizer.encode([word])[0].ids, logit, set()

    def launch(self, batch):
        self.threads.add(threading.get_ident())
        logits = np.where(batch.token_ids == self.token, self.logit, 0)
        return lambda: (logits, logits, np.zeros(len(logits)))


@pytest.mark.parametrize("word", ["drums", "open"])
def test_a_reader_answers_from_its_runners_logits_in_few_windows_and_in_many(model, word):
    reader = qajax.Reader(model, runners=[Pointing(model, word)])
    assert reader.ask(QUESTION, TEXT[:32]).answer == word
    assert reader.predict([{"id": "a", "question": QUESTION, "context": TEXT}])["a"].answer == word


def test_logits_that_are_not_finite_are_an_error(model):
    with pytest.raises(DivergedError):
        qajax.Reader(model, runners=[Pointing(model, "drums", np.nan)]).ask(QUESTION, TEXT)


def test_there_must_be_a_list_of_runners_as_long_as_that_of_the_models(model):
    for runners in (Pointing(model, "drums"), [], [Pointing(model, "drums")] * 2):
        with pytest.raises(qajax.QajaxError, match="a runner for each model"):
            qajax.Reader(model, runners=runners)


def test_any_runner_can_be_served_and_runs_only_on_the_servers_one_thread(model):
    runner = Pointing(model, "drums")
    service = Service(qajax.Extractor(qajax.Reader(model, runners=[runner])))
    with ThreadPoolExecutor(2) as threads:
        answer = threads.submit(service.ask, AskRequest(question=QUESTION, context=TEXT[:32]), bool)
        warmed = threads.submit(qajax.Reader(model, runners=service.batchers).warm_up)
        while not (answer.done() and warmed.done()):
            service.step(0.01)
    assert (answer.result()["answer"], warmed.result(), runner.threads) == ("drums", None, {threading.get_ident()})
