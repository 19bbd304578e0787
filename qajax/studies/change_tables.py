"""Lays out the questions that variants fixed and broke, as tables of a bounded size."""

from collections.abc import Mapping

from qajax.studies.changes import Change, Changes
from qajax.studies.tables import Table, number

_MOST_ROWS, _MOST_CHARACTERS = 15, 300


def counts(changes: Mapping[str, Changes], baseline: str, noun: str) -> Table:
    """Returns how many questions each variant fixed and broke. `noun` is the plural that they go by."""
    rows = []
    for name, each in changes.items():
        steady = [sum(it.seeds_changed == len(each.seeds) for it in kind) for kind in (each.fixed, each.broken)]
        has_seeds = len(each.seeds) > 1
        figures = {
            "seeds": len(each.seeds),
            noun: each.total,
            "fixed": len(each.fixed),
            "broke": len(each.broken),
            "by chance": each.by_chance,
            "fixed in all seeds": steady[0] if has_seeds else None,
            "broke in all seeds": steady[1] if has_seeds else None,
            "unsteady": len(each.unsteady) if has_seeds else None,
            "partial credit": each.partial_credit or None,
        }
        cells = {key: number(value, "{:,.1f}" if key == "by chance" else "{:,}") for key, value in figures.items()}
        rows.append({"variant": name} | cells)

    notes = ["Fixed means wrong for the baseline and exactly right for the variant, and broke is the reverse."]
    if any(len(each.seeds) > 1 for each in changes.values()):
        notes.append(
            "Each must hold in more than half of the paired seeds, and go the other way in none. Other changes are "
            "unsteady. By chance is how many of each noise alone would give."
        )
    if any(len(each.seeds) == 1 for each in changes.values()):
        notes.append("With one seed, a change cannot be told from noise.")
    if any(each.partial_credit for each in changes.values()):
        notes.append("Partial credit counts those whose F1 changed only between inexact answers.")
    return Table.of(f"{noun.capitalize()} fixed and broken against {baseline}", rows, " ".join(notes))


def listings(name: str, changes: Changes, baseline: str, noun: str) -> list[Table]:
    """Returns a table of the most consistent questions that a variant fixed, and one of those that it broke."""
    tables = []
    for verb, key, found in (("fixed", "fixed", changes.fixed), ("broke", "broken", changes.broken)):
        if not found:
            continue
        rows = [_row(each, len(changes.seeds)) for each in found[:_MOST_ROWS]]
        is_shortened = any(len(cell) > _MOST_CHARACTERS for row in rows for cell in row)
        notes = [f"These are the first {len(rows)} of {len(found):,}, most consistent first."] * (
            len(found) > len(rows)
        )
        notes += ["Long texts are cut at [\u2026]."] * is_shortened
        notes += [f"qajax report --json has all of them in full, under changes.{key}."] * bool(notes)
        header = ["id", noun.removesuffix("s"), "gold", baseline, name, "seeds"]
        cells = [[_shortened(cell) for cell in row] for row in rows]
        tables.append(Table(f"What {name} {verb} ({len(found):,})", header, cells, " ".join(notes), is_text=True))
    return tables


def _row(change: Change, seeds: int) -> list[str]:
    answers = map(_answers, (change.baseline_answers, change.answers))
    golds = " / ".join(map(_quoted, change.golds)) or _quoted(None)
    return [str(change.id), change.question, golds, *answers, f"{change.seeds_changed} of {seeds}"]


def _answers(by_seed: Mapping[int, str | None]) -> str:
    """Returns a model's distinct answers, commonest first. If seeds differ, each answer names its seeds."""
    seeds: dict[str | None, list[int]] = {}
    for seed, answer in by_seed.items():
        seeds.setdefault(answer, []).append(seed)
    if len(seeds) == 1:
        return _quoted(*seeds)
    return "; ".join(
        f"{_quoted(answer)} (seed{'s' * (len(each) > 1)} {', '.join(map(str, each))})"
        for answer, each in sorted(seeds.items(), key=lambda item: -len(item[1]))
    )


def _quoted(answer: str | None) -> str:
    # The quotes tell an answer that reads "no answer" from a model that declined.
    return "no answer" if answer is None else f"\u201c{answer}\u201d"


def _shortened(text: str) -> str:
    half = _MOST_CHARACTERS // 2
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:half]} [\u2026] {text[-half:]}"
