"""Finds the questions that a variant fixed and broke against the baseline, seed by seed."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from qajax.studies.records import JsonObject, RunRecord


@dataclass(frozen=True)
class Change:
    """A question that the variant and the baseline disagree on in at least one seed: only one of them is right."""

    id: str
    question: str
    """The question, or the texts of a sentence task's example."""
    golds: list[str]
    """The right answers. There are none if the question is unanswerable."""
    baseline_answers: dict[int, str | None]
    answers: dict[int, str | None]
    """The variant's answers by seed, like the baseline's. None means that the model declined."""
    fixed_in: list[int]
    """The seeds in which the variant is right and the baseline is wrong."""
    broken_in: list[int]

    @property
    def seeds_changed(self) -> int:
        return len(self.fixed_in) + len(self.broken_in)


@dataclass(frozen=True)
class Changes:
    """Every question that a variant fixed or broke in any seed. Each list has the most consistent first."""

    seeds: list[int]
    """The seeds that finished for both the variant and the baseline."""
    total: int
    """The number of questions that were compared."""
    fixed: list[Change] = field(repr=False)
    """The questions that were fixed in more than half of the seeds, and broken in none."""
    broken: list[Change] = field(repr=False)
    """The questions that were broken in more than half of the seeds, and fixed in none."""
    unsteady: list[Change] = field(repr=False)
    """The questions that changed in at most half of the seeds, or in both directions."""
    partial_credit: int
    """The number of other questions whose F1 changed in some seed, between two answers that are both inexact."""
    by_chance: float | None
    """How many would count as fixed, and as many as broken, if only noise told the runs apart. It needs two seeds."""


def find_changes(pairs: Mapping[int, tuple[RunRecord, RunRecord]]) -> Changes | None:
    """Compares the predictions of each seed's (variant, baseline) runs, which were scored on the same questions.

    It returns None if any of the runs has no predictions that are right or wrong.
    """
    rows = {seed: (run.marked_rows, other.marked_rows) for seed, (run, other) in pairs.items()}
    if len(sizes := {len(each) for pair in rows.values() for each in pair}) != 1 or not (total := sizes.pop()):
        return None

    changes, partial_credit = [], 0
    for index in range(total):
        ours, theirs = ({seed: pair[side][index] for seed, pair in rows.items()} for side in (0, 1))
        if any(_is_right(ours[seed]) != _is_right(theirs[seed]) for seed in rows):
            changes.append(_change(ours, theirs))
        else:
            partial_credit += any(ours[seed]["f1"] != theirs[seed]["f1"] for seed in rows)

    # Among equally consistent changes, those between steady answers come first, and then the data's order holds.
    changes.sort(key=lambda each: (-abs(len(each.fixed_in) - len(each.broken_in)), _distinct_answers(each)))
    fixed: list[Change] = []
    broken: list[Change] = []
    unsteady: list[Change] = []
    for each in changes:
        if 2 * each.seeds_changed <= len(rows) or (each.fixed_in and each.broken_in):
            unsteady.append(each)
        else:
            (fixed if each.fixed_in else broken).append(each)
    # If the variant were the baseline but for noise, each seed's disagreement would fall either way like a coin.
    by_chance = float(sum(0.5**each.seeds_changed for each in changes if 2 * each.seeds_changed > len(rows)))
    return Changes(list(rows), total, fixed, broken, unsteady, partial_credit, by_chance if len(rows) > 1 else None)


def _change(ours: Mapping[int, JsonObject], theirs: Mapping[int, JsonObject]) -> Change:
    row = next(iter(ours.values()))
    return Change(
        id=row["id"],
        question=row["question"],
        golds=list(dict.fromkeys(row["golds"])),
        baseline_answers={seed: each["answer"] for seed, each in theirs.items()},
        answers={seed: each["answer"] for seed, each in ours.items()},
        fixed_in=[seed for seed in ours if _is_right(ours[seed]) > _is_right(theirs[seed])],
        broken_in=[seed for seed in ours if _is_right(ours[seed]) < _is_right(theirs[seed])],
    )


def _is_right(row: JsonObject) -> bool:
    return bool(row.get("exact", row["f1"] == 1))


def _distinct_answers(change: Change) -> int:
    return len({*change.answers.values()}) + len({*change.baseline_answers.values()})
