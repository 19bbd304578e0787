"""Compares the settings of reranking on a record that `ranked_readings` made, and names the best penalty.

That is the one with the highest sum of the two data sets' F1, among those that keep false answers on SQuAD a standard
error below the aim.
"""

import argparse
import json
import math
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from qajax.inference.decision import DEFAULT_PASSAGES
from qajax.metrics.reranking import DEFAULT_RERANKING, Reranking
from qajax.terminal.text import columns

Case = dict[str, Any]
Passages = list[dict[str, Any]]

_FALSE_ANSWER_AIM = 0.05
_DATA = ("squad", "policy")
_KEYS = ("enough_relevance", "weight", "unknown_name_penalty")


def chosen(shortlist: Passages, settings: Reranking) -> Passages:
    best = sorted(shortlist[: settings.shortlist], key=lambda each: -each["relevance"])[:DEFAULT_PASSAGES]
    return [each for each in best if each["relevance"] >= best[0]["relevance"] - settings.widest_gap]


def f1_if_answered(case: Case, settings: Reranking) -> float | None:
    """Returns the F1 of the answer, or None if there is none. A passage that the record did not read gives none."""
    read = [each for each in chosen(case["passages"], settings) if "f1" in each]
    scores = [
        (each["no_answer_score"] + settings.penalty(each["relevance"], case["has_unknown_name"]), each["f1"])
        for each in read
    ]
    score, f1 = min(scores, key=lambda pair: pair[0], default=(math.inf, None))
    return f1 if score <= 0 else None


def recall_table(present: dict[str, list[Case]]) -> str:
    def row(label: str, choose: Any) -> list[str]:
        found = {name: [choose(each["passages"]) for each in present[name]] for name in _DATA}
        recalls = [fmean(any(each["holds_answer"] for each in read) for read in found[name]) for name in _DATA]
        return [label, *(f"{recall:.1%}" for recall in recalls), f"{fmean(map(len, found['squad'])):.2f}"]

    rows = [["shortlist, gap", "SQuAD recall", "PolicyQA recall", "SQuAD passages read"]]
    rows.append(row("BM25 alone", lambda shortlist: shortlist[:DEFAULT_PASSAGES]))
    for size, gap in product((8, 12, 16), (2, 4, 6)):
        settings = DEFAULT_RERANKING.model_copy(update={"shortlist": size, "widest_gap": gap})
        rows.append(row(f"{size}, {gap}", lambda shortlist, settings=settings: chosen(shortlist, settings)))
    return columns(rows, numeric=(1, 2, 3))


def penalty_table(present: dict[str, list[Case]], absent: dict[str, list[Case]]) -> str:
    rows, allowed = [["enough, weight, name", "SQuAD F1", "false", "PolicyQA F1", "false"]], {}
    most_false = _FALSE_ANSWER_AIM - math.sqrt(_FALSE_ANSWER_AIM * (1 - _FALSE_ANSWER_AIM) / len(absent["squad"]))
    for figures in [(0, 0, 0), *product(range(-2, 4), (0.5, 1, 2), (0, 5))]:
        settings = DEFAULT_RERANKING.model_copy(update=dict(zip(_KEYS, figures, strict=True)))
        f1s = [100 * fmean(f1_if_answered(each, settings) or 0 for each in present[name]) for name in _DATA]
        false = [fmean(f1_if_answered(each, settings) is not None for each in absent[name]) for name in _DATA]
        rows.append(
            [", ".join(map(str, figures)), f"{f1s[0]:.1f}", f"{false[0]:.1%}", f"{f1s[1]:.1f}", f"{false[1]:.1%}"]
        )
        if false[0] <= most_false:
            allowed[rows[-1][0]] = sum(f1s)
    best = max(allowed, key=allowed.__getitem__, default="none")
    return f"{columns(rows, numeric=(1, 2, 3, 4))}\nThe best with at most {most_false:.1%} false: {best}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("record", type=Path)
    cases = [*map(json.loads, parser.parse_args().record.read_text().splitlines())]
    present, absent = (
        {name: [each for each in cases if (each["data"], each["is_present"]) == (name, side)] for name in _DATA}
        for side in (True, False)
    )
    print({name: len(each) for name, each in present.items()}, recall_table(present), sep="\n")
    print("", penalty_table(present, absent), sep="\n")


if __name__ == "__main__":
    main()
