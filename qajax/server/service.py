"""Answers the server's requests, with a reader whose callers share batches. It knows nothing of HTTP."""

import copy
import threading
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from qajax.errors import QajaxError
from qajax.inference.predictors import joined
from qajax.inference.reader import Reader
from qajax.pipelines.arguments import as_question
from qajax.pipelines.question_answering import Pipeline, window_config
from qajax.retrieval.collection import Collection, warm_up_search
from qajax.runtime.steps import delegating_steps
from qajax.server.batching import Batcher
from qajax.server.bodies import AskRequest, InferenceRequest, Parameters
from qajax.server.sizes import Reading, longest_texts, refuse_too_large

_USUAL_LONGEST = 512  # Programs often ask for this `max_seq_len`, so it is compiled even for shorter windows.


class Service:
    """Its methods may be called from many threads at once, while another one calls `step`."""

    def __init__(self, reader: Reader, documents: Collection | None = None, passages: int | None = None) -> None:
        configs = [member.config for member in reader.model.members]
        lengths = [min(max(each.windows.max_length, _USUAL_LONGEST), each.reader.longest_input) for each in configs]
        self._longest, self._arrival = min(lengths), threading.Condition()
        self.batchers = [
            Batcher(predictor, longest, () if number else reader.retriever.warm_up_steps(), self._arrival)
            for number, (predictor, longest) in enumerate(zip(reader.predictor.members, lengths, strict=True))
        ]
        """A batcher for each of the reader's models. The first also runs the ranker."""
        self._reader, self._documents, self._passages = reader, documents, reader.decision.passage_limit(passages)
        warm_up_search(documents)

    @property
    def is_warm(self) -> bool:
        return all(batcher.is_warm for batcher in self.batchers)

    def step(self, timeout: float) -> None:
        """Gives each model a turn on the devices, if work for any of them arrives within `timeout` seconds."""
        with self._arrival:
            self._arrival.wait_for(lambda: any(batcher.has_work for batcher in self.batchers), timeout)
        for batcher in self.batchers:
            batcher.step(0)

    def close(self) -> None:
        for batcher in self.batchers:
            batcher.close()

    def infer(self, request: InferenceRequest, is_abandoned: Callable[[], bool]) -> Any:
        parameters = request.parameters or Parameters()
        if (length := parameters.max_seq_len or 0) > self._longest:
            raise QajaxError(
                f"max_seq_len is {length:,}, but this server reads at most {self._longest:,} tokens at once."
            )
        question = as_question(request.inputs.question, request.inputs.context)
        for member in self._reader.model.members:
            config = window_config(member.config, parameters)
            reading = Reading(member.tokenizer, config, exact_overlap=True, cut_to=parameters.max_question_len)
            refuse_too_large(question.text, [question.context], reading, is_abandoned)
        return Pipeline(self._sharing_reader(is_abandoned), parameters).answer([question], parameters)

    def ask(self, request: AskRequest, is_abandoned: Callable[[], bool]) -> dict[str, Any]:
        collection, passages = self._documents, request.passages or self._passages
        if request.context is not None:
            collection = Collection.of_context(request.context)
            question, texts = " ".join(request.question.split()), longest_texts(collection, passages)
            for member in self._reader.model.members:
                refuse_too_large(question, texts, Reading(member.tokenizer, member.config.windows), is_abandoned)
        if collection is None:
            raise QajaxError("context is required, because this server was started without documents.")
        reader = self._sharing_reader(is_abandoned)
        with delegating_steps(partial(self.batchers[0].call, is_abandoned=is_abandoned)):
            return asdict(reader.ask(request.question, collection, passages=passages, top_k=request.top_k))

    def _sharing_reader(self, is_abandoned: Callable[[], bool]) -> Reader:
        """Returns a view of the reader for one request, whose work for the devices goes through the batchers."""
        members = [copy.copy(member) for member in self._reader.predictor.members]
        for member, batcher in zip(members, self.batchers, strict=True):
            member.logits = partial(batcher.logits, is_abandoned=is_abandoned)
        reader = copy.copy(self._reader)
        reader.predictor = joined(reader.model, members)
        return reader
