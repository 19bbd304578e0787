"""The most lenient cut-off at which a precision can be promised, from finite data.

It is Learn then Test (Angelopoulos et al. 2021) with a test by betting (Waudby-Smith and Ramdas 2024). At one cut-off,
a group of questions gains 1 - P for each right answer and loses P for each wrong one, divided by its size. Its
expected gain is positive only if the precision is above P. Otherwise a gambler who stakes a fixed share of their wealth
on each group in turn cannot expect to profit, and ends with 1 / d times what they had with probability at most d. Only
the groups need be independent.

So the precision is that of a question drawn from a group drawn at random. Counting every question alike, a rare large
group that is all wrong could never be ruled out, and half of SQuAD's dev set would certify nothing.
"""

from statistics import NormalDist

import numpy as np
from jaxtyping import Bool, Float, Int

RISK = 0.05

# All of these are fixed before any data is seen, which is what keeps the search valid.
_CUTS = np.arange(240, -161, -1) / 20
_STARTS = (12, 9, 7, 5.5, 4.5, 3.5, 2.5, 1.5, 0.5, -1)
_STAKES = {0.95: 0.4, 0.5: 0.2, 0.25: 0.15, 0.12: 0.15, 0.06: 0.1}
"""Shares of the largest stake that cannot ruin the gambler, and how the starting wealth is divided among them."""


def certified_cut(
    evidence: Float[np.ndarray, "questions"],
    is_right: Bool[np.ndarray, "questions"],
    groups: Int[np.ndarray, "questions"],
    precision: float,
) -> float | None:
    """The least evidence to answer with. With probability 1 - RISK, it is None or keeps `precision`.

    `groups` numbers each question's paragraph from 0.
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

    # From strict to lenient, a cut-off that passes hands its share of the risk on to the next (Wiens 2003). The
    # strictest have too few answers to pass, so fresh shares enter along the way.
    chosen, allowance = None, 0.0
    for cut, wealth, holds in zip(_CUTS.tolist(), log_wealth, holds_pooled, strict=True):
        allowance += RISK / len(_STARTS) if cut in _STARTS else 0
        if allowance and wealth >= -np.log(allowance):
            chosen = cut if holds else chosen
        else:
            allowance = 0.0
    return chosen
