"""Describes all that a reader believes about a window, by character offsets, so that another reader can learn it."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from qajax.data.batching.windows import Windows
from qajax.data.tokenizers.tokens import NULL_POSITION


class WindowDistributions(NamedTuple):
    """A reader's start, end and no-answer distributions for one window."""

    starts: Int[np.ndarray, "tokens"]
    ends: Int[np.ndarray, "tokens"]
    """The character offsets of the window's tokens in the context."""
    log_probabilities: Float[np.ndarray, "2 tokens"]
    """Where the answer starts and where it ends, if the window has one."""
    no_answer_logit: float
    """The log-odds that the window has no answer."""


Distributions = list[list[WindowDistributions]]
"""One model's distributions, for each question and each of its windows."""


def no_answer_logit(null_score: Any, all_spans_score: Any, unanswerable_logit: Any, answerability_weight: float) -> Any:
    """Returns the log-odds of no answer. It is decoding's no-answer score, with all spans in place of the best one.

    So a head that has no say in abstaining, and that may never have been trained, has none here either.
    """
    return (1 - answerability_weight) * (null_score - all_spans_score) + answerability_weight * unanswerable_logit


def window_distributions(
    windows: Windows, logits: Iterable[tuple[int, np.ndarray, np.ndarray, float]], answerability_weight: float
) -> Distributions:
    """Returns the distributions for the windows' logits, which may come in any order."""
    found: Distributions = [[] for _ in windows.questions]
    for index, start, end, unanswerable in sorted(logits, key=lambda each: each[0]):
        question, first, size, offset, _ = windows.windows[index]
        both, tokens = np.array([start, end], np.float64), windows.contexts[question]
        scores, held = both[:, offset : offset + size], slice(first, first + size)
        totals = np.logaddexp.reduce(scores, axis=1, keepdims=True)
        logit = no_answer_logit(both[:, NULL_POSITION].sum(), totals.sum(), unanswerable, answerability_weight)
        found[question].append(WindowDistributions(tokens.starts[held], tokens.ends[held], scores - totals, logit))
    return found
