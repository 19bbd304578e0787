"""Answers the server's requests, with a reader whose callers share batches. It knows nothing of HTTP."""

import threading
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from qajax.errors import QajaxError
from qajax.inference.reader import Reader
from qajax.pipelines.arguments import as_question
from qajax.pipelines.question_answering import Pipeline, window_config
from qajax.retrieval.collection import Collection, warm_up_search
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
        self._reader = Reader(
            reader.model, threshold=reader.decision.override, retriever=reader.retriever, runners=self.batchers
        )
        self._documents, self._passages = documents, reader.decision.passage_limit(passages)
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
        with self.batchers[0].serving(is_abandoned):
            return Pipeline(self._reader, parameters).answer([question], parameters)

    def ask(self, request: AskRequest, is_abandoned: Callable[[], bool]) -> dict[str, Any]:
        collection, passages = self._documents, request.passages or self._passages
        if request.context is not None:
            collection = Collection.of_context(request.context)
            question, texts = " ".join(request.question.split()), longest_texts(collection, passages)
            for member in self._reader.model.members:
                refuse_too_large(question, texts, Reading(member.tokenizer, member.config.windows), is_abandoned)
        if collection is None:
            raise QajaxError("context is required, because this server was started without documents.")
        with self.batchers[0].serving(is_abandoned):
            return asdict(self._reader.ask(request.question, collection, passages=passages, top_k=request.top_k))
