"""Defines `Extractor`, which fills one document's cells."""

import copy
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any, Literal, Self

import qajax
from qajax.documents.document import Document, pages_by_cause
from qajax.documents.passages import as_printed
from qajax.errors import QajaxError, first_few, quoted
from qajax.extraction.cells import Cell, Value
from qajax.extraction.fields import Field, Fields, read_fields
from qajax.extraction.finding.confidence import Verdict
from qajax.extraction.finding.learned import Learned, LearnedField
from qajax.extraction.finding.sentences import Sentences
from qajax.extraction.finding.unlearned import UNLEARNED_CURVES, Search
from qajax.extraction.saving import open_learned, save_learned
from qajax.extraction.values import amount_in, date_in
from qajax.files.checksums import digest_of
from qajax.files.reading import PathLike
from qajax.inference.predictors import reading_identity
from qajax.inference.question_lengths import refuse_long_questions
from qajax.inference.reader import DEFAULT_MODEL, Reader
from qajax.storage.loading import Source
from qajax.storage.manifests import is_learned

log = logging.getLogger(__name__)

_SURE = 0.75
"""The confidence below which a cell is doubtful, unless a precision was asked for."""
_LEAST_CANDIDATE, _CANDIDATES = 0.01, 3


class Extractor:
    """Fills the cells of one document at a time. It keeps nothing between documents, and threads may share it.

    Make one with `Extractor.load`, and give it to `extract` as the model, to load it once for many calls.
    """

    def __init__(self, reader: Reader, learned: Learned | None = None, precision: float | None = None) -> None:
        check_precision(precision)
        if precision is not None and learned is None:
            raise QajaxError(
                "A precision can be promised only from labels. Run qajax learn, and give its folder as the model."
            )
        self.reader, self.learned = reader, learned
        self.fields: list[Field] = [*learned.asked] if learned else []
        """The fields that it was given labels for."""
        self.precision = precision or (learned.precision if learned else None)
        """The share of the cells needing no review that is certified to be right, if any."""
        self._least = learned.left_out.least_confidences(self.precision) if learned and self.precision else None
        if self._least and math.isinf(self._least[True]):
            log.warning(
                f"The labels cannot show that any quotes are right {100 * (self.precision or 0):g}% of the time, so "
                "all of them will need review. Label more documents, or ask for a lower precision."
            )

    @classmethod
    def load(
        cls,
        model: Source = DEFAULT_MODEL,
        *,
        precision: float | None = None,
        reader_options: Mapping[str, Any] | None = None,
    ) -> Self:
        """Loads a folder that `learn` wrote, or any reader. `precision` replaces the one that `learn` was given.

        `reader_options` are keyword arguments of `Reader.load`.
        """
        check_precision(precision)
        learned = None
        if is_learned(model):
            if (reader_options or {}).get("fast"):
                raise learned_with_another_reader(model)
            learned, model = open_learned(model)
        return cls(Reader.load(model, **reader_options or {}), learned, precision)

    def export(self, out: PathLike, *, overwrite: bool = False, format: Literal["orbax", "onnx"] | None = None) -> Path:  # noqa: A002
        """Writes what was learned with a copy of its reader in this format, so that `out` needs no download."""
        if self.learned is None:
            raise QajaxError("This extractor has learned nothing. Use qajax.export for its reader.")
        return save_learned(
            replace(self.learned, precision=self.precision, hub_reader=None), self.reader.model, out, overwrite, format
        )

    def with_reader(self, reader: Reader) -> Self:
        """Returns the extractor with another `Reader` of the same model, such as one whose callers share batches."""
        other = copy.copy(self)
        other.reader = reader
        return other

    def method(self, field: Field) -> str:
        """Returns a hash of all that a field's cells depend on, besides the document. It refuses an unusable field."""
        self.check([field])
        taught = self._learned_field(field)
        if not taught and self.learned and field not in self.fields:
            log.warning(f"{quoted(field.name)} was not learned with this question and type, so no labels are used.")
        origin = [qajax.__version__, self._identity, astuple(field), self.precision]
        origin += [self.learned.digest] if taught and self.learned else [self.reader.threshold]
        return digest_of(origin)

    def cells(self, fields: Fields, document: Document) -> Sequence[Cell]:
        """Returns a cell for each field, in order."""
        self.check(fields := read_fields(fields))
        sentences, verdicts = Sentences(as_printed(document)), dict[Field, Verdict]()
        taught = {field: each for field in fields if (each := self._learned_field(field))}
        if self.learned:
            places = self.learned.find(self.reader.predictor, [*taught.values()], sentences)
            for (field, each), found in zip(taught.items(), places, strict=True):
                verdicts[field] = each.settings.curves.verdict(found, each.settings.takes_several(field))
        search = Search(sentences)
        for field in (each for each in fields if each not in taught):
            verdicts[field] = UNLEARNED_CURVES.verdict(search.find(self.reader, field), bool(field.several))
        return [self._cell(field, verdicts[field], sentences.document, field in taught) for field in fields]

    @cached_property
    def _identity(self) -> str:
        return digest_of(reading_identity(self.reader.model))

    def check(self, fields: Sequence[Field]) -> None:
        """Refuses fields whose questions the reader cannot read whole."""
        questions, names = [" ".join(each.question.split()) for each in fields], [quoted(each.name) for each in fields]
        refuse_long_questions(self.reader.model, questions, "The fields", names)

    def _learned_field(self, field: Field) -> LearnedField | None:
        """Returns what was learned for a field's question. Its column may have been renamed since."""
        fitting = [each for each in self.learned.fields.values() if each.settings.fits(field)] if self.learned else []
        return max(fitting, key=lambda each: each.settings.field.name == field.name, default=None)

    def _cell(self, field: Field, verdict: Verdict, document: Document, is_learned: bool) -> Cell:
        parse = {"date": date_in, "amount": amount_in}.get(field.type or "", lambda quote: None)
        listed = [
            Value(
                quote := document.text[start:end],
                start,
                end,
                confidence=round(chance, 4),
                value=parse(quote),
                **document.place_of(start, end),
            )
            for at, ((start, end, _), chance) in enumerate(zip(verdict.found, verdict.confidences, strict=True))
            if at < verdict.values or (at < verdict.values + _CANDIDATES and chance >= _LEAST_CANDIDATE)
        ]
        is_found, cause = verdict.values > 0, _unread_parts(document)
        least = _SURE if self._least is None else self._least[is_found] if is_learned else math.inf
        # A quote may state no clear date or amount, and what seems absent may stand on a page that was not read.
        lacks_value = is_found and field.type in ("date", "amount") and listed[0].value is None
        return Cell(
            source=document.source,
            field=field.name,
            status="found" if is_found else "absent",
            values=tuple(listed[: verdict.values]),
            confidence=round(verdict.confidence, 4),
            calibrated=is_learned,
            needs_review=bool(verdict.confidence < least or lacks_value or (cause and not is_found)),
            cause=cause,
            candidates=tuple(listed[verdict.values :]),
        )


def learned_with_another_reader(folder: PathLike) -> QajaxError:
    return QajaxError(
        f"{folder}: its confidences were learned from its own reader's scores, which --int8 and --fast would change. "
        "Export the reader with that option, and run qajax learn with the export as --model."
    )


def check_precision(precision: float | None) -> None:
    if precision is not None and not (isinstance(precision, Real) and 0 < precision < 1):
        raise QajaxError(f"The precision must lie between 0 and 1, as 0.9 does, but is {quoted(precision)}.")


def _unread_parts(document: Document) -> str | None:
    parts = [
        f"Skipped page{'s' * (len(pages) > 1)} {first_few(pages)}: {cause}" if pages else f"Skipped a part: {cause}"
        for (_, cause), pages in pages_by_cause(document.skipped).items()
    ]
    return " ".join(dict.fromkeys(parts)) or None
