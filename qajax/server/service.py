"""Answers the server's requests, with a reader whose callers share batches. It knows nothing of HTTP."""

import copy
from collections.abc import Callable, Generator
from dataclasses import asdict
from functools import partial
from typing import Any

from qajax.data.batching.windows import Windows
from qajax.documents.collection import Collection, warm_up_search
from qajax.errors import QajaxError
from qajax.inference.pipeline import Pipeline
from qajax.inference.pipeline_arguments import as_question
from qajax.inference.reader import Reader
from qajax.server.batching import Batcher
from qajax.server.bodies import MOST_WINDOWS, AskRequest, InferenceRequest, Parameters
from qajax.tasks.span_qa.decoding import WindowLogits
from qajax.tasks.span_qa.predictor import ReadWindows

_USUAL_LONGEST = 512  # Programs often ask for this `max_seq_len`, so it is compiled even for shorter windows.


class TooLargeError(QajaxError):
    """Raised for a request that would take too long to read."""


class Service:
    """Its methods may be called from many threads at once, while another one steps `batcher`."""

    def __init__(self, reader: Reader, documents: Collection | None = None, passages: int | None = None) -> None:
        config = reader.model.config
        self._longest = min(max(config.windows.max_length, _USUAL_LONGEST), config.reader.longest_input)
        self.batcher = Batcher(reader.predictor, self._longest, reader.retriever.warm_up_steps())
        self._reader, self._documents, self._passages = reader, documents, passages
        warm_up_search(documents)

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

        def logits(windows: Windows) -> Generator[WindowLogits, None, None]:
            # The library cuts such a question with a warning, but a client would never see that.
            if windows.shortened:
                limit = windows.config.max_question_length
                raise QajaxError(f"The question is longer than the model's limit of {limit:,} tokens. Shorten it.")
            return self._logits(is_abandoned, windows)

        reader, passages = self._sharing_reader(logits), request.passages or self._passages
        reader.retriever = copy.copy(reader.retriever)
        reader.retriever.run = partial(self.batcher.call, is_abandoned=is_abandoned)
        return asdict(reader.ask(request.question, text, passages=passages, top_k=request.top_k))

    def _sharing_reader(self, logits: ReadWindows) -> Reader:
        """Returns a view of the reader for one request, whose windows go to `logits`."""
        reader = copy.copy(self._reader)
        reader.predictor = copy.copy(reader.predictor)
        reader.predictor.logits = logits
        return reader

    def _logits(self, is_abandoned: Callable[[], bool], windows: Windows) -> Generator[WindowLogits, None, None]:
        if len(windows.windows) > MOST_WINDOWS:
            raise TooLargeError(
                f"The context makes {len(windows.windows):,} windows, and the limit is {MOST_WINDOWS:,}. "
                "Shorten it, lower doc_stride or raise max_seq_len."
            )
        return self.batcher.logits(windows, is_abandoned)
