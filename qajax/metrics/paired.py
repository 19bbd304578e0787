"""Estimates the difference in score between two variants that ran with the same seeds on the same questions."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from jaxtyping import Float, Int

CONFIDENCE, POWER = 0.95, 0.8

# A half-width below this is what floating point makes of values that are all equal.
_ROUNDING = 1e-10


@dataclass(frozen=True)
class Difference:
    """The mean difference in score between two variants, with its confidence interval."""

    mean: float
    seeds: int
    articles: int
    low: float | None = None
    high: float | None = None
    """`low` and `high` bound the 95% interval. Both are None where it cannot be estimated.

    That is so with one seed, and where nothing varied and nothing limits how much the score could.
    """
    detectable: float | None = None
    """The smallest true difference that such an interval would detect (by excluding 0) with 80% power.

    It is None without an interval, or if the metric allows no difference as large as it would have to be.
    """
    unit: str = "articles"
    """What `articles` counts. Data with no titles is divided into paragraphs, questions or parts."""


def unseen_margin(count: int | None, span: float) -> float:
    """Returns how far a score could be moved by a kind of example that a sample of `count` happens to lack.

    A kind that makes up more than about 3 / `count` of all examples would turn up in 95% of samples (the rule of
    three). `span` is the width of the metric's range. If that is infinite or the count is unknown, this returns 0.
    """
    return span * (1 - (1 - CONFIDENCE) ** (1 / count)) if count and math.isfinite(span) else 0.0


def widened(half_width: float, count: int | None, span: float) -> float | None:
    """Returns a half-width that allows for how little a few differing examples show, or None if there can be none.

    A t interval shrinks to nothing as the differing examples get fewer. This one ends near the exact Poisson limit
    for up to 20 of them, and is the t interval from there on.
    """
    found = max(half_width, unseen_margin(count, span) + 2 / 3 * half_width)
    return found if found > _ROUNDING else None


def paired_difference(
    totals: Float[np.ndarray, "seeds articles"],
    questions: Int[np.ndarray, "articles"],
    *,
    span: float = math.inf,
    count: int | None = None,
) -> Difference:
    """Returns the mean difference in score per question, with an interval over both seeds and articles.

    `totals` sums the differences over each article's questions, and `questions` counts those questions. `span`
    is the largest difference that the metric allows, such as 100 for F1. With it, the interval stays in range, and
    is never narrower than the number of questions can support. `count` gives that number if `questions` does not.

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
    count = count or int(questions.sum())
    if (margin := widened(half_width, count, span)) is None:
        return Difference(mean, seeds, articles)
    # About 7 changed questions are the fewest that exclude 0, and 80% of samples have them if 9 are expected.
    detectable = max(detectable + margin - half_width, 3 * unseen_margin(count, span))
    low, high = max(mean - margin, -span), min(mean + margin, span)
    return Difference(mean, seeds, articles, low, high, detectable if detectable <= span else None)
