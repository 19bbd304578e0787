"""Estimates the difference in score between two variants that ran with the same seeds on the same questions."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from jaxtyping import Float, Int

CONFIDENCE, POWER = 0.95, 0.8


@dataclass(frozen=True)
class Difference:
    """The mean difference in score between two variants, with its confidence interval."""

    mean: float
    seeds: int
    articles: int
    low: float | None = None
    high: float | None = None
    """`low` and `high` bound the 95% interval. Both are None with one seed, which cannot show how seeds differ."""
    detectable: float | None = None
    """The smallest true difference that such an interval would detect (by excluding 0) with 80% power."""


def paired_difference(
    totals: Float[np.ndarray, "seeds articles"], questions: Int[np.ndarray, "articles"]
) -> Difference:
    """Returns the mean difference in score per question, with an interval over both seeds and articles.

    `totals` sums the differences over each article's questions, and `questions` counts those questions.

    Seeds and articles are crossed random effects: a new study would draw both anew. The variance of the mean is the
    variance between seeds plus that between articles, less their interaction, which both include. Each part is widened
    by Student's t for its own degrees of freedom, because pooling them gives too little coverage with two or three
    seeds. With one article, this is the paired t interval over seeds.
    """
    seeds, articles = totals.shape
    by_seed = totals.sum(axis=1) / questions.sum()
    mean = float(by_seed.mean())
    if seeds < 2:
        return Difference(mean, seeds, articles)

    parts = [(by_seed.var(ddof=1) / seeds, seeds - 1)]
    if articles > 1:
        shares = questions / questions.sum()
        # A large article pulls the mean towards itself, which shrinks its residual. The square root corrects that.
        deviations = (totals / questions.sum() - np.outer(by_seed, shares)) / np.sqrt(1 - shares)
        between_articles = np.square(deviations.mean(axis=0)).sum()
        interaction = deviations.var(axis=0, ddof=1).sum() / seeds
        # Articles of unequal size carry less information, so their effective number sets the degrees of freedom.
        parts.append((max(between_articles - interaction, 0), max(1 / np.square(shares).sum() - 1, 1)))

    variances, freedoms = np.array(parts).T
    critical = scipy.special.stdtrit(freedoms, (1 + CONFIDENCE) / 2)
    half_width = math.sqrt(variances @ critical**2)
    detectable = math.sqrt(variances @ scipy.special.nctdtrinc(freedoms, 1 - POWER, critical) ** 2)
    return Difference(mean, seeds, articles, mean - half_width, mean + half_width, detectable)
