import random

import pytest
from sklearn.metrics import auc

from qajax.metrics.precision_recall import curve_scores, match_quotes


def test_words_are_compared_without_case_or_punctuation():
    matches = match_quotes(["Acme, Inc.", "and/or", "x"], {"ACME INC": 0.3, "acme": 0.6, "or and": 0.2, "(x)": 0.9})
    assert matches == ([0.6, 0.2, 0], [0.9])


def test_the_area_of_a_curve_worked_by_hand():
    cells = [match_quotes(["a", "b"], {"a": 0.905, "b": 0.305}), match_quotes([], {"c": 0.605})]
    assert curve_scores(cells) == pytest.approx({"aupr": 50 + 50 * 2 / 3, "precision_at_80_recall": 200 / 3})
    assert curve_scores([match_quotes(["a"], {})]) == {"aupr": 0, "precision_at_80_recall": 0}
    assert curve_scores([match_quotes([], {"a": 1})]) == {"aupr": None, "precision_at_80_recall": None}


@pytest.mark.parametrize("seed", range(5))
def test_the_area_equals_that_of_counting_at_each_threshold(seed):
    rng = random.Random(seed)
    cells = [
        (rng.sample("abcd", rng.randrange(3)), {quote: rng.random() for quote in rng.sample("abcd", 3)})
        for _ in range(30)
    ]
    points = [(0, 1)]
    for threshold in [*(step / 100 for step in range(99, 0, -1)), 0.001, 0]:
        kept = [quote in labels for labels, quotes in cells for quote in quotes if quotes[quote] > threshold]
        points.append((sum(kept) / sum(len(labels) for labels, _ in cells), sum(kept) / max(len(kept), 1)))
    best = [max(precision for _, precision in points[index:]) for index in range(len(points))]
    expected = 100 * auc([recall for recall, _ in points], best)
    assert curve_scores(match_quotes(*cell) for cell in cells)["aupr"] == pytest.approx(expected)
