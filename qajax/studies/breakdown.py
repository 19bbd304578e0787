"""Breaks a run's F1 down by kind of question and by threshold, and finds its worst errors."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from qajax.studies.records import JsonObject, Records
from qajax.studies.tables import Table, number

_QUESTION_WORD = re.compile(r"\b(how (?:many|much)|what|which|who|when|where|why|how)(?:m|se)?\b")
_MARGIN = 400


class Piece(NamedTuple):
    """A stretch of a passage, marked if it lies in a gold answer or in the model's answer."""

    text: str
    is_gold: bool = False
    is_chosen: bool = False


class Mistake(NamedTuple):
    kind: str
    row: JsonObject
    passage: list[Piece]


def answerability(row: JsonObject) -> str:
    return "answerable" if row["golds"] else "unanswerable"


def question_type(row: JsonObject) -> str:
    """Returns the first English question word in a row's question, or "other"."""
    found = _QUESTION_WORD.search(row["question"].lower())
    return found[1].replace("much", "many") if found else "other"


def f1_by(records: Records, title: str, kind_of: Callable[[JsonObject], str]) -> Table:
    """Returns a table of each variant's F1 by kind of question, averaged over seeds, with the commonest kind first."""
    cells: dict[str, dict[str, list[list[float]]]] = defaultdict(lambda: defaultdict(list))
    for variant in records.runs:
        for run in records.finished(variant).values():
            for kind, rows in itertools.groupby(sorted(run.predictions, key=kind_of), kind_of):
                cells[kind][variant].append([row["f1"] for row in rows])
    sizes = {kind: sorted({len(run) for runs in cells[kind].values() for run in runs}) for kind in cells}
    table = [
        {"": kind, "questions": " or ".join(f"{size:,}" for size in sizes[kind])}
        | {f"{variant} F1": number(100 * fmean(map(fmean, runs))) for variant, runs in cells[kind].items()}
        for kind in sorted(cells, key=lambda kind: -sizes[kind][-1])
    ]
    return Table.of(title, table)


def f1_at(rows: Sequence[JsonObject], thresholds: Float[np.ndarray, "points"]) -> Float[np.ndarray, "points"]:
    """Returns the F1, in percent, that the predictions would get at each of the thresholds."""
    scores, answered, declined = np.array(
        [(row["no_answer_score"], row["best_span_f1"], not row["golds"]) for row in rows], float
    ).T
    return 100 * np.mean(np.where(scores <= thresholds[:, None], answered, declined), axis=1)


def worst_mistakes(rows: Sequence[JsonObject], each: int) -> list[Mistake]:
    """Returns the mistakes that the model was surest of, up to `each` of every kind."""
    wrong = sorted((row for row in rows if row["f1"] == 0), key=lambda row: row["no_answer_score"])
    kinds = {
        "Wrong answer": [row for row in wrong if row["answer"] and row["golds"]],
        "Answered the unanswerable": [row for row in wrong if row["answer"] and not row["golds"]],
        "Declined the answerable": [row for row in reversed(wrong) if not row["answer"]],
    }
    return [Mistake(kind, row, _passage(row)) for kind, found in kinds.items() for row in found[:each]]


def _passage(row: JsonObject) -> list[Piece]:
    """Returns a row's context, cut at the edges of the gold and chosen spans. Long unmarked pieces are shortened."""
    context = row.get("context", "")
    golds = [(start, start + len(text)) for start, text in zip(row.get("gold_starts", []), row["golds"], strict=False)]
    chosen = [(row["best_span"]["start"], row["best_span"]["end"])] if row["answer"] and context else []
    edges = sorted({0, len(context), *itertools.chain(*golds, *chosen)})
    pieces = []
    for left, right in itertools.pairwise(edges):
        is_gold, is_chosen = (any(start <= left < end for start, end in spans) for spans in (golds, chosen))
        text = context[left:right]
        if len(text) > 3 * _MARGIN and not (is_gold or is_chosen):
            text = f"{text[:_MARGIN]} [\u2026] {text[-_MARGIN:]}"
        pieces.append(Piece(text, is_gold, is_chosen))
    return pieces
