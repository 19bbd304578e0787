"""Scores models alone and as an ensemble, on the same questions, with paired intervals. Each model reads them once.

Every threshold is 0, and nothing is tuned. The intervals are over articles.
"""

import argparse
import time
from collections.abc import Sequence

import numpy as np

import qajax
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.inference.predictors import EnsemblePredictor, make_predictor
from qajax.metrics.paired import paired_difference
from qajax.tasks.span_qa import scoring
from qajax.tasks.span_qa.prediction import Prediction
from qajax.terminal.text import columns


def scores(data: QuestionSet, predictions: Sequence[Prediction], threshold: float) -> dict[str, np.ndarray]:
    rows = scoring.per_question(data, predictions, threshold, abstains=True)
    return {name: 100 * np.array([row[name] for row in rows], float) for name in ("exact", "f1")}


def difference(data: QuestionSet, gains: np.ndarray) -> str:
    """Returns the mean gain with its 95% interval over articles."""
    _, articles = np.unique([question.article or question.context for question in data.questions], return_inverse=True)
    # The models are fixed. Giving their one result as two equal seeds leaves only the variance between articles.
    found = paired_difference(np.tile(np.bincount(articles, gains), (2, 1)), np.bincount(articles), span=100)
    return f"{found.mean:+.2f} ({found.low:+.2f} to {found.high:+.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="SQuAD JSON or hf:NAME:SPLIT")
    parser.add_argument("--models", nargs="+", default=["deepset/roberta-base-squad2", "deepset/tinyroberta-squad2"])
    parser.add_argument("--questions", type=int, default=1000)
    options = parser.parse_args()
    data = sample(read_questions(options.data).require_labels(), options.questions, seed=0)
    ensemble = qajax.Ensemble(tuple(map(qajax.load, options.models)))
    predictor = make_predictor(ensemble, "float32")
    assert isinstance(predictor, EnsemblePredictor)

    readings, seconds = [], []
    for member in predictor.members:
        started = time.process_time()
        readings.append(member.predict(data.questions, data.source, predictor.depth))
        seconds.append(time.process_time() - started)
    combined = [predictor.combine(each, predictor.n_best) for each in zip(*readings, strict=True)]

    together = scores(data, combined, ensemble.threshold)
    table = [["model", "EM", "F1", "HasAns F1", "NoAns F1", "CPU seconds", "ensemble's gain in EM", "in F1"]]
    thresholds = [member.threshold for member in ensemble.members]
    for name, threshold, predictions, spent in (
        *zip(options.models, thresholds, readings, seconds, strict=True),
        ("ensemble", ensemble.threshold, combined, sum(seconds)),
    ):
        metrics, own = scoring.squad_metrics(data, predictions, threshold), scores(data, predictions, threshold)
        figures = [f"{metrics[key]:.2f}" if key in metrics else "" for key in ("exact", "f1", "HasAns_f1", "NoAns_f1")]
        gains = [
            "" if predictions is combined else difference(data, together[key] - own[key]) for key in ("exact", "f1")
        ]
        table.append([name, *figures, f"{spent:.0f}", *gains])
    print(f"{len(data.questions):,} questions from {len({question.article for question in data.questions}):,} articles")
    print(columns(table, numeric=range(1, 6)))


if __name__ == "__main__":
    main()
