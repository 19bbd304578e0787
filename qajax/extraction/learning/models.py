"""Fits one field's selector and chooser: once without each fold of the documents, and once to them all."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

from qajax.extraction.fields import Field
from qajax.extraction.finding.clauses import best_clauses
from qajax.extraction.finding.confidence import MOST_FOUND
from qajax.extraction.finding.linear import Vocabulary, fit_logistic, vocabulary_of
from qajax.extraction.finding.sentences import Found
from qajax.extraction.finding.short_values import Design, Runs, length_features
from qajax.extraction.finding.sparse import Sparse
from qajax.extraction.learning.examples import Example, Targets, longest_value
from qajax.tasks.span_qa.prediction import Predictor

FOLDS = 5
_SELECTOR_VARIANCE = 7.0
_LEAST_ABSENT = 10


class Fitted(NamedTuple):
    """One field's models, fitted to all its labels, and what they find in each document when it is left out."""

    examples: Sequence[Example]
    labelled: int
    """How many of the first examples are labels. The others are made up, by `_made_up`."""
    folds: Int[np.ndarray, "examples"]
    found: Sequence[Sequence[Found]]
    settings: dict[str, Any]
    selector: Float[np.ndarray, "terms"]
    vocabulary: Vocabulary = np.zeros(0, np.int32)
    chooser: Float[np.ndarray, "features"] = np.zeros(0, np.float32)


def fit_field(predictor: Predictor, field: Field, examples: Sequence[Example]) -> Fitted:
    folds, longest = _folds(examples), longest_value(field, examples)
    settings = {"field": field, "several": any(len(each.spans) > 1 for each in examples), "longest": longest}
    labelled, made_up = len(examples), _made_up(examples)
    examples, folds = [*examples, *made_up.values()], np.append(folds, folds[[*made_up]])
    targets, log_odds = [each.sentence_targets() for each in examples], [np.zeros(0)] * len(examples)
    for kept, left in _splits(folds):
        real = [at for at in kept if at < labelled]
        selector = _fit_selector([examples[at] for at in real], [targets[at] for at in real])
        for at in left:
            log_odds[at] = examples[at].rows @ selector
    scored = [(each.sentences, scores) for each, scores in zip(examples, log_odds, strict=True)]

    if longest is None:
        joins = [join for each, scores in zip(examples, log_odds, strict=True) for join in each.joins(scores)]
        inputs, is_joined = (
            np.reshape([each for each, _ in joins], (-1, 4)),
            np.array([each for _, each in joins], bool),
        )
        joining = fit_logistic(inputs, is_joined, mean=np.array([0.5, -1, 0, -1]), spread=2)
        found = [best_clauses(*each, joining) for each in scored]
        return Fitted(examples, labelled, folds, found, settings | {"joining": joining.tolist()}, selector)

    # The chooser learns from sentences that a selector chose without knowing the answer, as it will be given later.
    runs = [Runs.read(predictor, field.question, *each, longest) for each in scored]
    targets = [example.run_targets(each) for example, each in zip(examples, runs, strict=True)]
    features = [Sparse.joined([*each.features, length_features(longest)]) for each in runs]
    found = [[]] * len(runs)
    for kept, left in _splits(folds):
        vocabulary = vocabulary_of(features[at] for at in kept if at < labelled)
        is_positive, is_counted = map(np.concatenate, zip(*(targets[at] for at in kept), strict=True))
        design = Design.of([runs[at] for at in kept], vocabulary, longest).for_fitting()
        chooser = fit_logistic(design, is_positive, counts=is_counted).astype(np.float32)
        for at in left:
            found[at] = runs[at].best(examples[at].text, Design.of([runs[at]], vocabulary, longest) @ chooser)
    found = [each[:MOST_FOUND] for each in found]
    return Fitted(examples, labelled, folds, found, settings, selector, vocabulary, chooser)


def _made_up(examples: Sequence[Example]) -> dict[int, Example]:
    """Returns documents that lack the field if few labels do, each by the index of the example that it is cut from.

    Nearly every document has a total or a date. From those alone, a model would learn to be sure of any sum at all.
    """
    quoted = [at for at, each in enumerate(examples) if each.quotes]
    wanted = min(_LEAST_ABSENT - sum(not each.is_present for each in examples), len(quoted))
    cut = {at: examples[at].without_quotes() for at in (quoted[each * len(quoted) // wanted] for each in range(wanted))}
    return {at: each for at, each in cut.items() if len(each.sentences)}


def _folds(examples: Sequence[Example]) -> Int[np.ndarray, "examples"]:
    """Returns each example's fold. Every fold has its share of the documents with the field, and of those without.

    Neighbours in the labels stay together. They are often of one origin, and one would give the other away.
    """
    is_present, folds = np.array([each.is_present for each in examples]), np.zeros(len(examples), int)
    for group in (is_present, ~is_present):
        folds[group] = np.arange(group.sum()) * FOLDS // max(group.sum(), 1)
    return folds


def _splits(folds: Int[np.ndarray, "examples"]) -> list[tuple[list[int], list[int]]]:
    """Returns the examples to fit to and those left out, for each fold. Last comes the split that leaves none out."""
    return [
        (np.flatnonzero(folds != fold).tolist(), np.flatnonzero(folds == fold).tolist())
        for fold in (*np.unique(folds), FOLDS)
    ]


def _fit_selector(examples: Sequence[Example], targets: Sequence[Targets]) -> Float[np.ndarray, "terms"]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    targets = [*targets]
    if any(each.is_bare for each in examples):
        # A label without a quote gets the sentence whose terms are most typical of the documents that have the field.
        holds = [(each.rows.sum(axis=0) > 0) for each in examples]
        present, absent = (
            (sum(held for each, held in zip(examples, holds, strict=True) if each.is_present == wanted) + 0.5)
            / (sum(each.is_present == wanted for each in examples) + 1)
            for wanted in (True, False)
        )
        telling = np.maximum(present - absent, 0) ** 2
        for at, each in enumerate(examples):
            if each.is_bare:
                is_best = np.arange(len(each.sentences)) == np.argmax(each.rows @ telling)
                targets[at] = is_best, is_best
    is_positive, is_counted = map(np.concatenate, zip(*targets, strict=True))
    rows = sparse.vstack([each.rows for each in examples], "csr")[is_counted]
    if len(set(is_positive[is_counted])) < 2:  # Every document is one sentence, say.
        return np.zeros(rows.shape[1], np.float32)
    model = LogisticRegression(
        C=_SELECTOR_VARIANCE, solver="liblinear", dual=True, fit_intercept=False, tol=0.1, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(rows, is_positive[is_counted]).coef_[0].astype(np.float32)
