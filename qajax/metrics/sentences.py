"""Computes the usual classification and regression metrics, with confidence intervals."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from qajax.metrics.jackknife import Jackknife, grouped_jackknife
from qajax.metrics.names import METRICS

Values = Float[np.ndarray, "examples"]


def accuracy(gold: Values, predicted: Values) -> float:
    return float(np.mean(gold == predicted))


def matthews(gold: Values, predicted: Values) -> float:
    """Returns the Matthews correlation coefficient, or 0 if either array is constant."""
    from sklearn.metrics import matthews_corrcoef  # Imported here since it takes a second, like scipy.stats.

    return float(matthews_corrcoef(gold, predicted)) if np.ptp(gold) and np.ptp(predicted) else 0.0


def macro_f1(gold: Values, predicted: Values) -> float:
    from sklearn.metrics import f1_score

    return float(f1_score(gold, predicted, average="macro"))


def pearson(gold: Values, predicted: Values) -> float:
    """Returns the Pearson correlation, or 0 if either array is constant."""
    return float(np.corrcoef(gold, predicted)[0, 1]) if np.ptp(gold) and np.ptp(predicted) else 0.0


def spearman(gold: Values, predicted: Values) -> float:
    from scipy.stats import rankdata

    return pearson(rankdata(gold), rankdata(predicted))


SCORERS: dict[str, Callable[[Values, Values], float]] = {
    scorer.__name__: scorer for scorer in (accuracy, matthews, macro_f1, pearson, spearman)
}


def spread_of(metric: str, gold: Values, predicted: Values) -> Jackknife:
    """Returns the jackknife estimate of how `metric` varies with the sample of examples."""
    return grouped_jackknife(lambda kept: SCORERS[metric](gold[kept], predicted[kept]), len(gold), contiguous=False)


def interval(metric: str, gold: Values, predicted: Values) -> list[float] | None:
    """Returns the 95% confidence interval of `metric`, which reflects only the sampling of examples.

    Accuracy gets Wilson's interval, which stays valid near 0 and 1. Other metrics get a jackknife interval.
    """
    if metric == "accuracy":
        from scipy.stats import binomtest

        return [*map(float, binomtest(int(np.sum(gold == predicted)), len(gold)).proportion_ci(method="wilson"))]
    return spread_of(metric, gold, predicted).interval(METRICS[metric].lowest, METRICS[metric].highest, len(gold))
