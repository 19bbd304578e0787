"""Learns fields from labels, keeps those for which that beats the question alone, and saves them."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from qajax.data.formats.in_memory import DataSource, source_name
from qajax.errors import QajaxError
from qajax.extraction.extractor import Extractor, check_precision
from qajax.extraction.fields import Field, Fields, read_fields
from qajax.extraction.finding.confidence import Verdict
from qajax.extraction.finding.learned import Learned, LearnedField, LeftOut, Settings
from qajax.extraction.finding.sentences import Sentences, Terms, tf_idf
from qajax.extraction.finding.unlearned import UNLEARNED_CURVES, Search
from qajax.extraction.labelled import FEWEST_DOCUMENTS, Labelled
from qajax.extraction.labels import read_labels
from qajax.extraction.learning.curves import fit_curves
from qajax.extraction.learning.examples import Example
from qajax.extraction.learning.models import fit_field
from qajax.extraction.saving import check_destination, save_learned
from qajax.files.reading import PathLike
from qajax.files.store import open_store
from qajax.inference.reader import DEFAULT_MODEL, Reader
from qajax.storage.loading import Source
from qajax.terminal.progress import ProgressReporter, Stage

log = logging.getLogger(__name__)

# Reading untrained is slow, so it is first tried on a sample. Only a lead of this much F1 there settles the matter.
_SAMPLE, _CLEAR_LEAD = 30, 10


@dataclass(frozen=True)
class Lesson:
    """What `learn` returns."""

    extractor: Extractor
    """The learned model, which `extract` takes."""
    report: dict[str, Any]
    """The scores on documents that were left out, in percent, as `qajax learn --json` prints them."""
    folder: Path | None


def learn(
    labels: DataSource,
    fields: Fields,
    out: PathLike | None = None,
    *,
    model: Source | Extractor = DEFAULT_MODEL,
    precision: float | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
) -> Lesson:
    """Learns where each field stands and which words to quote, and saves that in the folder `out`.

    `labels` is a table from `extract` that was corrected, rows of a document's path with quotes, or a data set whose
    questions are the fields'. `model` is the reader, which is not changed. With a `precision` such as 0.9, the cells
    that `extract` marks as needing no review are certified to be right that often.
    """
    check_precision(precision)
    if out is not None:
        check_destination(out, overwrite)
    asked = read_fields(fields)
    labelled = read_labels(labels, asked, skip_bad)
    most = max(sum(bool(each.spans.get(one.name)) for each in labelled) for one in asked)
    if most < FEWEST_DOCUMENTS:
        raise QajaxError(
            f"{source_name(labels)}: a field can be learned once it is reviewed in {FEWEST_DOCUMENTS} documents that "
            f"have it, and no field is in more than {most}. About 20 documents make a good start."
        )
    start = model if isinstance(model, Extractor) else Extractor.load(model)
    start.check(asked)
    learned, scores = _learn(start.reader, asked, labelled)
    is_on_hub = isinstance(model, str | os.PathLike) and not open_store(model).exists()
    hub_reader = str(model) if is_on_hub else start.learned.hub_reader if start.learned else None
    learned = replace(learned, precision=precision, hub_reader=hub_reader)
    extractor = Extractor(start.reader, learned)
    folder = None if out is None else save_learned(learned, start.reader.model, out, overwrite)
    report = {"documents": len(labelled), "fields": scores}
    if precision:
        report["no_review"] = _coverage(learned.left_out, precision, sum(len(each.spans) for each in labelled))
    return Lesson(extractor, report, folder)


def _learn(reader: Reader, fields: Sequence[Field], labelled: Sequence[Labelled]) -> tuple[Learned, dict[str, Any]]:
    documents = [Sentences(each.document) for each in labelled]
    features = [each.features() for each in documents]
    terms = [Terms.fit(group) for group in zip(*features, strict=True)]
    rows = [tf_idf(terms, each).for_fitting() for each in features]
    examples = {
        field: [
            Example(at, documents[at], rows[at], each.spans[field.name])
            for at, each in enumerate(labelled)
            if field.name in each.spans and len(documents[at])
        ]
        for field in fields
    }
    learnable = [each for each in fields if sum(one.is_present for one in examples[each]) >= FEWEST_DOCUMENTS]
    fitted = {field: fit_field(reader.predictor, field, examples[field]) for field in _in_turn("learning", learnable)}
    curves, search = dict(zip(fitted, fit_curves([*fitted.values()]), strict=True)), cache(Search)

    @cache
    def untrained(field: Field, example: Example) -> Verdict:
        return UNLEARNED_CURVES.verdict(search(example.sentences).find(reader, field), bool(field.several))

    kept, left_out, scores = {}, [], {}
    for field in _in_turn("comparing", fields):
        verdicts = curves[field][1] if field in curves else None
        scores[field.name] = _compared(examples[field], verdicts, partial(untrained, field))
        if verdicts and scores[field.name]["keeps"] == "learned":
            models = fitted[field]
            settings = Settings(**models.settings, curves=curves[field][0])
            kept[field.name] = LearnedField(settings, models.selector, models.vocabulary, models.chooser)
            left_out += [
                (verdict.confidence, verdict.values > 0, _is_right(example, verdict), example.number)
                for example, verdict in zip(examples[field], verdicts, strict=True)
            ]
    confidence, is_found, is_right, document = np.reshape(left_out, (-1, 4)).T
    return Learned(fields, terms, kept, LeftOut(confidence, is_found > 0, is_right > 0, document.astype(int))), scores


def _in_turn(stage: Stage, fields: Sequence[Field]) -> Iterator[Field]:
    with ProgressReporter(stage, len(fields)) as progress:
        for done, field in enumerate(fields, start=1):
            yield field
            progress.update(done)


def _compared(
    examples: Sequence[Example], learned: Sequence[Verdict] | None, untrained: Callable[[Example], Verdict]
) -> dict[str, Any]:
    """Returns a field's scores both ways, and which way is kept. The two are compared on the same documents."""
    everything = range(len(examples))
    for chosen in (everything[:: max(len(examples) // _SAMPLE, 1)], everything):
        before = _scores([(examples[at], untrained(examples[at])) for at in chosen])
        after = _scores([(examples[at], learned[at]) for at in chosen]) if learned else None
        if not after or after["f1"] >= before["f1"] + _CLEAR_LEAD:
            break
    return {
        "documents": len(examples),
        "present": sum(each.is_present for each in examples),
        "learned": _scores([*zip(examples, learned, strict=True)]) if learned else None,
        "untrained": before if examples else None,
        "keeps": "learned" if after and after["f1"] >= before["f1"] else "untrained",
    }


def _is_right(example: Example, verdict: Verdict) -> bool:
    return example.is_right(verdict.found[0]) if verdict.values else not example.is_present


def _scores(cells: Sequence[tuple[Example, Verdict]]) -> dict[str, Any]:
    filled, present = sum(verdict.values > 0 for _, verdict in cells), sum(each.is_present for each, _ in cells)
    right = sum(_is_right(*cell) for cell in cells if cell[1].values)
    return {
        "documents": len(cells),
        "precision": 100 * right / filled if filled else None,
        "recall": 100 * right / present if present else None,
        "f1": 200 * right / max(filled + present, 1),
    }


def _coverage(left_out: LeftOut, precision: float, cells: int) -> dict[str, Any]:
    least = left_out.least_confidences(precision)
    is_sure = left_out.confidence >= np.where(left_out.is_found, least[True], least[False])
    right = 100 * float(left_out.is_right[is_sure].mean()) if is_sure.any() else None
    return {"promised": 100 * precision, "share": 100 * int(is_sure.sum()) / cells, "precision": right}
