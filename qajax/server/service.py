"""Answers the server's requests, with a reader whose callers share batches. It knows nothing of HTTP."""

import threading
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from qajax.documents.document import Document, Skipped
from qajax.errors import QajaxError, first_few, quoted
from qajax.extraction.cells import Cell
from qajax.extraction.extractor import Extractor
from qajax.extraction.fields import Field, read_fields
from qajax.inference.reader import Reader
from qajax.pipelines.arguments import as_question
from qajax.pipelines.question_answering import Pipeline, window_config
from qajax.retrieval.collection import Collection
from qajax.server.batching import Batcher
from qajax.server.bodies import Answers, AskRequest, Cells, ExtractRequest, InferenceRequest, Parameters
from qajax.server.sizes import Reading, longest_texts, refuse_too_large, refuse_too_many_passages

_USUAL_LONGEST = 512  # Programs often ask for this `max_seq_len`, so it is compiled even for shorter windows.


class Service:
    """Its methods may be called from many threads at once, while another one calls `step`."""

    def __init__(self, extractor: Extractor, documents: Collection | None = None, passages: int | None = None) -> None:
        reader = extractor.reader
        configs = [member.settings for member in reader.model.members]
        lengths = [min(max(each.windows.max_length, _USUAL_LONGEST), each.longest_input) for each in configs]
        self._longest, self._arrival = min(lengths), threading.Condition()
        self.batchers = [
            Batcher(predictor, longest, () if number else reader.retriever.warm_up_steps(), self._arrival)
            for number, (predictor, longest) in enumerate(zip(reader.predictor.members, lengths, strict=True))
        ]
        """A batcher for each of the reader's models. The first also runs the ranker."""
        self._reader = Reader(
            reader.model, threshold=reader.decision.override, retriever=reader.retriever, runners=self.batchers
        )
        self._extractor = extractor.with_reader(self._reader)
        self._documents, self._passages = documents, reader.decision.passage_limit(passages)
        if documents:
            documents.best("Which text?", 1)  # This builds the index, so that no question waits for it.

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
            config = window_config(member.settings, parameters)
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
                refuse_too_large(question, texts, Reading(member.tokenizer, member.settings.windows), is_abandoned)
        if collection is None:
            raise QajaxError("context is required, because this server was started without documents.")
        with self.batchers[0].serving(is_abandoned):
            if not request.per_document:
                return asdict(self._reader.ask(request.question, collection, passages=passages, top_k=request.top_k))
            refuse_too_many_passages(len(collection.documents), passages)
            answers = self._reader.ask_documents(request.question, collection, passages=passages, top_k=request.top_k)
            return asdict(Answers(answers))

    def extract(self, request: ExtractRequest, is_abandoned: Callable[[], bool]) -> dict[str, Any]:
        """Needs no count of windows, since the extractor reads only a few for each field, however long the text."""
        fields = [Field(**dict(each)) for each in request.fields or ()] or self._extractor.fields
        if not fields:
            raise QajaxError("fields is required, because this server's model has learned none.")
        fields = read_fields(fields)
        document = self._named(request.source) if request.context is None else Document(request.context)
        if isinstance(document, Skipped):
            cells = [
                Cell(source=document.source, field=each.name, status="unreadable", cause=document.cause)
                for each in fields
            ]
            return asdict(Cells(cells))
        with self.batchers[0].serving(is_abandoned):
            return asdict(Cells([*self._extractor.cells(fields, document)]))

    def _named(self, source: str | None) -> Document | Skipped:
        """Returns what became of a file at the start. The disk is never consulted, so a request cannot name another."""
        if self._documents is None:
            raise QajaxError("context is required, because this server was started without documents.")
        files: list[Document | Skipped] = [*self._documents.documents, *self._documents.unreadable]
        if found := next((each for each in files if each.source == source), None):
            return found
        known = first_few([str(each.source) for each in files], 3)
        raise QajaxError(f"source: {quoted(source)} is not one of this server's documents, which are {known}.")
