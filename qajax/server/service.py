"""Answers the server's requests, with a reader whose callers share batches. It knows nothing of HTTP."""

import copy
import threading
from collections.abc import Callable, Generator
from dataclasses import asdict
from functools import partial
from typing import Any

from qajax.data.batching.windows import Windows
from qajax.documents.collection import Collection, warm_up_search
from qajax.errors import QajaxError
from qajax.inference.pipeline import Pipeline
from qajax.inference.pipeline_arguments import as_question
from qajax.inference.predictors import joined
from qajax.inference.reader import Reader
from qajax.server.batching import Batcher
from qajax.server.bodies import MOST_WINDOWS, AskRequest, InferenceRequest, Parameters
from qajax.tasks.span_qa.decoding import WindowLogits

_USUAL_LONGEST = 512  # Programs often ask for this `max_seq_len`, so it is compiled even for shorter windows.


class TooLargeError(QajaxError):
    """Raised for a request that would take too long to read."""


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
        self._reader, self._documents, self._passages = reader, documents, passages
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
        pipeline = Pipeline(self._sharing_reader(partial(self._logits, is_abandoned)), parameters)
        return pipeline.answer([as_question(request.inputs.question, request.inputs.context)], parameters)

    def ask(self, request: AskRequest, is_abandoned: Callable[[], bool]) -> dict[str, Any]:
        # As a collection, a context is text even if it names a file, so that no reply says which files exist.
        text = self._documents if request.context is None else Collection.of_context(request.context)
        if text is None:
            raise QajaxError("context is required, because this server was started without documents.")

        def logits(batcher: Batcher, windows: Windows) -> Generator[WindowLogits, None, None]:
            # The library cuts such a question with a warning, but a client would never see that.
            if windows.shortened:
                limit = windows.config.max_question_length
                raise QajaxError(f"The question is longer than the model's limit of {limit:,} tokens. Shorten it.")
            return self._logits(is_abandoned, batcher, windows)

        reader, passages = self._sharing_reader(logits), request.passages or self._passages
        reader.retriever = copy.copy(reader.retriever)
        reader.retriever.run = partial(self.batchers[0].call, is_abandoned=is_abandoned)
        return asdict(reader.ask(request.question, text, passages=passages, top_k=request.top_k))

    def _sharing_reader(self, logits: Callable[[Batcher, Windows], Generator[WindowLogits, None, None]]) -> Reader:
        """Returns a view of the reader for one request, whose windows go to `logits` with their model's batcher."""
        members = [copy.copy(member) for member in self._reader.predictor.members]
        for member, batcher in zip(members, self.batchers, strict=True):
            member.logits = partial(logits, batcher)
        reader = copy.copy(self._reader)
        reader.predictor = joined(reader.model, members)
        return reader

    def _logits(
        self, is_abandoned: Callable[[], bool], batcher: Batcher, windows: Windows
    ) -> Generator[WindowLogits, None, None]:
        if len(windows.windows) > MOST_WINDOWS:
            raise TooLargeError(
                f"The context makes {len(windows.windows):,} windows, and the limit is {MOST_WINDOWS:,}. "
                "Shorten it, lower doc_stride or raise max_seq_len."
            )
        return batcher.logits(windows, is_abandoned)
