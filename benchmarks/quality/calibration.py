"""Measures how often a precision certified on half of a data set holds on all of it, and how many answers it costs.

The model reads DATA once. Each trial then calibrates on a random half of the paragraphs, or of the articles.

Halving by article tests the promise under a shift of topic, which its assumptions do not cover. The possible answers
are the most that any cut-off with that precision gives on all of DATA.
"""

import argparse

import numpy as np

import qajax
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.inference.predictors import make_predictor
from qajax.inference.reader import DEFAULT_MODEL
from qajax.metrics import squad
from qajax.metrics.calibration import ConfidenceCurve, calibration_error
from qajax.metrics.precision_bound import certified_cut
from qajax.runtime.memory import keep_freed_memory
from qajax.tasks.span_qa import scoring
from qajax.tasks.span_qa.evidence import evidence
from qajax.terminal.text import columns

PRECISIONS = (0.8, 0.9)


def numbered(keys: list[str]) -> np.ndarray:
    return np.unique(np.array(keys, object), return_inverse=True)[1]


def trials(
    scores: np.ndarray, is_right: np.ndarray, paragraphs: np.ndarray, split_by: np.ndarray, count: int
) -> list[list[str]]:
    """Calibrates on `count` random halves of the units in `split_by`, and returns a table row for each precision."""
    rng, units = np.random.default_rng(0), split_by.max() + 1
    halves = [rng.permutation(units)[split_by] < units // 2 for _ in range(count)]
    has_span = np.isfinite(scores)
    errors = [
        calibration_error(
            ConfidenceCurve.fit(scores[half & has_span], is_right[half & has_span])(scores[~half]), is_right[~half]
        )
        for half in halves
    ]
    running = np.cumsum(is_right[np.argsort(-scores)]) / np.arange(1, len(scores) + 1)
    rows = []
    for precision in PRECISIONS:
        cuts = [certified_cut(scores[half], is_right[half], paragraphs[half], precision) for half in halves]
        # With no cut-off nothing is promised and nothing answered.
        answered = [is_right[scores >= (np.inf if cut is None else cut)] for cut in cuts]
        kept = sum(each.sum() >= precision * len(each) for each in answered)
        hindsight = max(np.nonzero(running >= precision)[0] + 1, default=0)
        found, mean = sum(cut is not None for cut in cuts), np.mean([len(each) for each in answered])
        rows.append([f"{precision}", f"{found}", f"{kept}", f"{mean:.0f}", f"{hindsight}", f"{np.mean(errors):.3f}"])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--limit", type=int, help="a sample of this many questions")
    options = parser.parse_args()
    keep_freed_memory()
    data, model = sample(read_questions(options.data).require_labels(), options.limit, 0), qajax.load(options.model)
    predictions = make_predictor(model, "auto").predict(data.questions, data.source)
    figures = scoring.squad_metrics(data, predictions, model.threshold)
    print(f"EM {figures['exact']:.2f}, F1 {figures['f1']:.2f} on {figures['total']:,} questions")

    scores = np.array([evidence([each], model.config.reader.abstains) for each in predictions])
    texts = (each.text_at(np.inf) for each in predictions)
    pairs = zip(texts, data.golds().values(), strict=True)
    is_right = np.array([bool(golds and squad.score_answer(text, golds, data.version).exact) for text, golds in pairs])
    paragraphs = numbered([question.context for question in data.questions])
    rows = [["split by", "precision", "cut-off found", "not broken", "answered", "in hindsight", "calibration error"]]
    for name, units in (("paragraph", paragraphs), ("article", numbered([q.article for q in data.questions]))):
        rows += [[name, *row] for row in trials(scores, is_right, paragraphs, units, options.trials)]
    print(columns(rows, numeric=range(1, 7)))


if __name__ == "__main__":
    main()
