"""The difference between two variants that ran with the same seeds and answered the same questions."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int
from scipy import special

CONFIDENCE, POWER = 0.95, 0.8


@dataclass(frozen=True)
class Difference:
    mean: float
    seeds: int
    articles: int
    low: float | None = None
    high: float | None = None
    """One seed gives no interval: it says nothing of how seeds differ."""
    detectable: float | None = None
    """The smallest true effect for which such an interval would exclude 0 four times in five."""


def paired_difference(
    totals: Float[np.ndarray, "seeds articles"], questions: Int[np.ndarray, "articles"]
) -> Difference:
    """`totals` sums the differences in score over each article's questions.

    Seeds and articles are crossed random effects: a new study would draw both anew. The mean's variance is that
    between seeds plus that between articles, less their interaction, which both of those include. Each part is widened
    by Student's t for its own degrees of freedom. Pooling the degrees of freedom instead covers too little with two or
    three seeds. With one article, this is the paired t interval over seeds.
    """
    seeds, articles = totals.shape
    by_seed = totals.sum(axis=1) / questions.sum()
    mean = float(by_seed.mean())
    if seeds < 2:
        return Difference(mean, seeds, articles)

    parts = [(by_seed.var(ddof=1) / seeds, seeds - 1)]
    if articles > 1:
        shares = questions / questions.sum()
        # A large article pulls the mean towards itself, and so hides some of its own deviation.
        deviations = (totals / questions.sum() - np.outer(by_seed, shares)) / np.sqrt(1 - shares)
        between_articles = np.square(deviations.mean(axis=0)).sum()
        interaction = deviations.var(axis=0, ddof=1).sum() / seeds
        # Uneven articles carry the information of fewer even ones.
        parts.append((max(between_articles - interaction, 0), max(1 / np.square(shares).sum() - 1, 1)))

    variances, freedoms = np.array(parts).T
    critical = special.stdtrit(freedoms, (1 + CONFIDENCE) / 2)
    half_width = math.sqrt(variances @ critical**2)
    detectable = math.sqrt(variances @ special.nctdtrinc(freedoms, 1 - POWER, critical) ** 2)
    return Difference(mean, seeds, articles, mean - half_width, mean + half_width, detectable)
