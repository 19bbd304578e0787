"""Finds the lowest evidence cut-off at which a target precision P can be guaranteed from finite data.

The method is Learn then Test (Angelopoulos et al. 2021) with a test by betting (Waudby-Smith and Ramdas 2024). At a
given cut-off, a group of questions gains 1 - P for each right answer and loses P for each wrong one, divided by the
group's size. The expected gain is positive only if the precision is above P. Otherwise a gambler who stakes a fixed
share of their wealth on each group in turn cannot expect to profit, and multiplies that wealth by 1 / d with
probability at most d. Only the groups need be independent.

The guaranteed precision therefore weights all groups equally: it is that of a random question from a random group. If
all questions were weighted equally, a rare large group that is all wrong could never be ruled out, and half of SQuAD's
dev set would certify nothing.
"""

from statistics import NormalDist

import numpy as np
from jaxtyping import Bool, Float, Int

RISK = 0.05
"""The probability with which the guarantee may fail."""

# The cut-offs, starting points and stakes are fixed before any data is seen, which keeps the search valid.
_CUTS = np.arange(240, -161, -1) / 20
_STARTS = (12, 9, 7, 5.5, 4.5, 3.5, 2.5, 1.5, 0.5, -1)
_STAKES = {0.95: 0.4, 0.5: 0.2, 0.25: 0.15, 0.12: 0.15, 0.06: 0.1}
"""The bets. Each key is a share of the largest stake that cannot ruin the gambler.

Its value is the share of the starting wealth that is bet in that way.
"""


def certified_cut(
    evidence: Float[np.ndarray, "questions"],
    is_right: Bool[np.ndarray, "questions"],
    groups: Int[np.ndarray, "questions"],
    precision: float,
) -> float | None:
    """Returns the lowest cut-off on `evidence` that is certified for `precision`, or None if there is none.

    The probability of returning a cut-off whose true precision is lower is at most `RISK`. `groups` gives the index,
    from 0, of each question's paragraph or article.
    """
    gains = np.zeros((groups.max() + 1, len(_CUTS) + 1))
    np.add.at(gains, (groups, np.searchsorted(-_CUTS, -evidence)), is_right - precision)
    gains = np.cumsum(gains[:, :-1], axis=1)
    scaled = gains / (precision * np.maximum(np.bincount(groups), 1)[:, None])
    log_wealth = np.logaddexp.reduce(
        [np.log(share) + np.log1p(stake * scaled).sum(axis=0) for stake, share in _STAKES.items()]
    )
    # Large groups may fare worse than small ones. A second, approximate test counts every question alike.
    holds_pooled = gains.mean(axis=0) > NormalDist().inv_cdf(1 - RISK) * gains.std(axis=0) / np.sqrt(len(gains))

    # Cut-offs are tested from strict to lenient, and one that passes hands its share of RISK on to the next (Wiens
    # 2003). The strictest have too few answers to pass, so a fresh share is added at each of _STARTS.
    chosen, allowance = None, 0.0
    for cut, wealth, holds in zip(_CUTS.tolist(), log_wealth, holds_pooled, strict=True):
        allowance += RISK / len(_STARTS) if cut in _STARTS else 0
        if allowance and wealth >= -np.log(allowance):
            chosen = cut if holds else chosen
        else:
            allowance = 0.0
    return chosen
