"""Carries a teacher's distributions to a student's window, through character offsets.

The two may split the text into other tokens and other windows. Probability moves to the student's token that holds the
same character, and what falls outside the student's window says that this window has no answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int

from qajax.data.batching.windows import Window
from qajax.data.tokenizers.tokens import Tokens
from qajax.tasks.span_qa.distributions import WindowDistributions

_LEAST_SHARE = 1e-12

_Placed = tuple[WindowDistributions, Int[np.ndarray, "2 tokens"]]
"""One of the teacher's windows, with the student's tokens at which each of its own tokens starts and ends."""


class Target(NamedTuple):
    """What a teacher says of one of the student's windows, at the recipe's temperature."""

    boundaries: Float[np.ndarray, "2 tokens"]
    """Where an answer starts and ends. Each side adds up to the share of its probability that lies in the window."""
    no_answer_logit: float


def carried(teacher: Sequence[WindowDistributions], tokens: Tokens, window: Window, temperature: float) -> Target:
    """Returns the target for `window`, which is a range of the student's `tokens`, from one teacher's windows."""
    first, end = window.first, window.first + window.size
    # A long context has many windows, and only those between the neighbouring tokens need to be placed.
    after, before = tokens.starts[first - 1] if first else 0, tokens.ends[end] if end < len(tokens.ends) else np.inf
    near = [each for each in teacher if each.ends[-1] >= after and each.starts[0] <= before]
    chosen = _windows_to_ask([(each, _student_tokens(each, tokens)) for each in near], first, end)
    boundaries = np.zeros((2, window.size))
    if not chosen:  # The teacher's tokenizer finds no text here.
        return Target(boundaries, -np.log(_LEAST_SHARE) / temperature)

    # Each of several windows counts by its odds of having the answer.
    weights = scipy.special.softmax([-each.no_answer_logit / temperature for each, _ in chosen])
    no_answer_logits = []
    for weight, (each, places) in zip(weights, chosen, strict=True):
        is_inside = (first <= places) & (places < end)
        softened = scipy.special.softmax(each.log_probabilities / temperature, axis=1)
        for side, inside in enumerate(is_inside):
            boundaries[side] += weight * np.bincount(places[side, inside] - first, softened[side, inside], window.size)
        # An answer is in the window only if both of its ends are.
        outside = np.exp(each.log_probabilities).sum(axis=1, where=~is_inside).max()
        no_answer_logits.append(_with_outside(each.no_answer_logit, outside))
    # As in decoding, one window with an answer is enough.
    return Target(boundaries, min(no_answer_logits) / temperature)


def averaged(targets: Sequence[Target], can_decline: Sequence[bool]) -> Target:
    """Returns the mean of several teachers' targets. One that never declines has no say in declining."""
    logits = [target.no_answer_logit for target, declines in zip(targets, can_decline, strict=True) if declines]
    return Target(np.mean([target.boundaries for target in targets], axis=0), float(np.mean(logits or [0.0])))


def _windows_to_ask(placed: Sequence[_Placed], first: int, end: int) -> Sequence[_Placed]:
    """Returns the teacher's windows that have a say on the student's tokens from `first` up to `end`.

    One that holds all of those tokens has seen what the student sees, so it alone is asked.
    """
    overlapping = [(each, places) for each, places in placed if places.min() < end and places.max() >= first]
    # A window may hold only a part of the student's first or last token, so the characters are compared too.
    reaching = [(each, ((first <= places) & (places < end)).any(axis=0)) for each, places in overlapping]
    earliest = min((each.starts[inside].min() for each, inside in reaching if inside.any()), default=0)
    latest = max((each.ends[inside].max() for each, inside in reaching if inside.any()), default=0)
    holding = [
        (each, places)
        for each, places in overlapping
        if places.min() <= first and places.max() >= end - 1 and each.starts[0] <= earliest and each.ends[-1] >= latest
    ]
    return [min(holding, key=lambda pair: np.ptp(pair[1]))] if holding else overlapping


def _with_outside(no_answer_logit: float, outside: float) -> float:
    """Returns the log-odds of no answer, once the share `outside` of the answer's probability counts towards it."""
    if not outside:
        return no_answer_logit
    return float(np.logaddexp(no_answer_logit, np.log(outside)) - np.log(max(1 - outside, _LEAST_SHARE)))


def _student_tokens(teacher: WindowDistributions, tokens: Tokens) -> Int[np.ndarray, "2 tokens"]:
    """Returns the student's tokens that hold the first and the last character of each of the teacher's."""
    # Several tokens can share one character, and offsets cannot tell them apart. Equal tokens are matched one for one.
    for first in np.flatnonzero(tokens.starts == teacher.starts[0]):
        same = slice(first, first + len(teacher.starts))
        if np.array_equal(tokens.starts[same], teacher.starts) and np.array_equal(tokens.ends[same], teacher.ends):
            return np.tile(np.arange(same.start, same.stop), (2, 1))
    # These are the tokens that a gold answer with the same offsets would be labelled with.
    starts = np.searchsorted(tokens.ends, teacher.starts, side="right")
    ends = np.searchsorted(tokens.starts, teacher.ends, side="left") - 1
    return np.clip([starts, ends], 0, len(tokens.starts) - 1)
