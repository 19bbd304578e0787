"""Simulates small holdouts on real predictions, to choose the rules for the threshold and for the best checkpoint.

    python -m benchmarks.quality.holdout_rules --out runs/rules --squad-train TRAIN --policy POLICYQA

It trains a few models, well and badly, and reads two pools of questions with them. Neither pool has a dev question.
Each trial draws a holdout from half of a pool, applies each rule to it, and scores the outcome on the other half.
Finished runs and predictions are reused.

The pools are 800 SQuAD questions, and 450 PolicyQA questions of which a third are on unrelated paragraphs. The default
threshold of 0 counts as right for a model if it is within 2 F1 of that model's best. The default checkpoint, the
latest, is right if training helped; one run has a learning rate of 1e-4 so that it does harm.

qajax leaves a default only for a lead of one standard error, the smallest that a single question cannot produce.
Shrinking the best threshold towards the default repairs a bad one better, but moves it on the evidence of two
questions.
"""

import argparse
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

import qajax
from benchmarks.quality.finetune import policy_job, saved
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.metrics import squad
from qajax.metrics.selection import is_clearly_better
from qajax.metrics.threshold import adjust_threshold, tune_threshold
from qajax.terminal.text import columns

SIZES = (2, 5, 15, 50, 150, 400)
Questions = Int[np.ndarray, "questions"]


class Predictions(NamedTuple):
    no_answer_scores: Float[np.ndarray, "questions"]
    f1_if_answered: Float[np.ndarray, "questions"]
    is_answerable: Bool[np.ndarray, "questions"]

    def on(self, questions: Questions) -> "Predictions":
        return Predictions(*(column[questions] for column in self))

    def f1(self, threshold: float = 0.0) -> Float[np.ndarray, "questions"]:
        return 100 * np.where(self.no_answer_scores <= threshold, self.f1_if_answered, ~self.is_answerable)


def shrunk(holdout: Predictions, half_way: int) -> float:
    """Returns the best threshold shrunk towards 0. It is halved on a holdout of `half_way` questions."""
    best, size = tune_threshold(*holdout).threshold, len(holdout.is_answerable)
    return 0.0 if best == math.inf else best * size / (size + half_way)


def cautious(holdout: Predictions, caution: float) -> float:
    return adjust_threshold(0.0, *holdout, caution=caution)


THRESHOLD_RULES: dict[str, Callable[[Predictions], float]] = {
    "keep the start's": lambda _: 0.0,
    "best on the holdout": lambda holdout: tune_threshold(*holdout).threshold,
    **{f"shrunk, half way at {size}": partial(shrunk, half_way=size) for size in (10, 50)},
    **{f"less {caution} standard errors": partial(cautious, caution=caution) for caution in (0.5, 1, 1.25, 1.5, 2)},
}
CLEAR_LEADS = (0, 0.5, 1, 1.25, 1.5, 2, math.inf)


def predictions(model: Any, pool: QuestionSet, cache: Path) -> Predictions:
    if not cache.exists():
        answers, golds = qajax.Reader.load(model, threshold=math.inf).predict(pool), pool.golds()
        f1 = [squad.score_answer(each.answer or "", golds[key]).f1 * bool(golds[key]) for key, each in answers.items()]
        scores = [each.no_answer_score for each in answers.values()]
        np.save(cache, np.array([scores, f1, [*map(bool, golds.values())]]))
    no_answer_scores, f1_if_answered, is_answerable = np.load(cache)
    return Predictions(no_answer_scores, f1_if_answered, is_answerable.astype(bool))


def real_predictions(out: Path, start: str, train: QuestionSet, policy: QuestionSet) -> dict[str, Predictions]:
    policy_train, _, scored, moved = policy_job(policy, train, tuning=True)
    moved_questions = [replace(q, id=f"{q.id} moved") for q in moved.questions[:150]]
    pools = {
        "squad": sample(train, 800, seed=0),
        "policy": scored.with_questions([*scored.questions, *moved_questions]),
    }
    unscored = train.without_paragraphs(pools["squad"].contexts())
    sources = {"squad": unscored.with_questions([q for q in unscored.questions if q.answers]), "policy": policy_train}
    trained = {
        "squad, 30 rows": ("squad", 30, {}),
        "squad, 30 rows at 1e-4": ("squad", 30, {"optimizer": {"learning_rate": 1e-4, "full_rate_steps": None}}),
        "policy, 30 rows": ("policy", 30, {}),
        "policy, 100 rows": ("policy", 100, {}),
    }
    out.mkdir(parents=True, exist_ok=True)
    found = {f"{name}, start": predictions(start, pool, out / f"{name}.npy") for name, pool in pools.items()}
    for number, (name, (pool, rows, changes)) in enumerate(trained.items()):
        labels = saved(sample(sources[pool], rows, seed=0), out / f"{number}.json")
        overrides = {"model.pretrained": start, "data.train": labels, "data.holdout": None, "train.evaluations": 1}
        if not (cache := out / f"{number}.npy").exists():
            qajax.train(qajax.load_config("finetune", overrides | changes), out / str(number))
        found[name] = predictions(out / str(number), pools[pool], cache)
    return found


def halves(total: int, size: int, rng: np.random.Generator) -> tuple[Questions, Questions]:
    """Returns a holdout of `size` indices drawn with replacement from a random half, and the other half."""
    order = rng.permutation(total)
    return rng.choice(order[: total // 2], size), order[total // 2 :]


def threshold_losses(model: Predictions, size: int, trials: int) -> dict[str, float]:
    """Returns how much F1 each rule gives up, on average, against the best threshold for the whole pool."""
    rng, best = np.random.default_rng(0), tune_threshold(*model).threshold
    losses = dict.fromkeys(THRESHOLD_RULES, 0.0)
    for _ in range(trials):
        holdout, rest = map(model.on, halves(len(model.is_answerable), size, rng))
        for name, rule in THRESHOLD_RULES.items():
            losses[name] += (rest.f1(best).mean() - rest.f1(rule(holdout)).mean()) / trials
    return losses


def checkpoint_losses(pair: tuple[Predictions, Predictions], size: int, trials: int) -> dict[str, float]:
    """Returns how much F1 each rule gives up, on average, against the better model of the pair."""
    rng, (earlier, later) = np.random.default_rng(0), (model.f1() for model in pair)
    best = max(earlier, later, key=np.mean)
    losses = dict.fromkeys(CLEAR_LEADS, 0.0)
    for _ in range(trials):
        holdout, rest = halves(len(best), size, rng)
        for lead in CLEAR_LEADS:
            is_earlier = lead < math.inf and is_clearly_better(earlier[holdout], later[holdout], lead)
            losses[lead] += (best - (earlier if is_earlier else later))[rest].mean() / trials
    return {
        "always the latest" if lead == math.inf else f"a lead of {lead} standard errors": x
        for lead, x in losses.items()
    }


def table(title: str, cases: Mapping[str, Any], losses_of: Callable[..., dict[str, float]], trials: int) -> str:
    losses = [[losses_of(case, size, trials) for case in cases.values()] for size in SIZES]
    rows = [
        [rule, *(f"{np.mean([case[rule] for case in by_case]):.1f}" for by_case in losses)] for rule in losses[0][0]
    ]
    return columns([[title, *map(str, SIZES)], *rows], numeric=range(1, len(SIZES) + 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--squad-train", required=True)
    parser.add_argument("--policy", required=True)
    parser.add_argument("--model", default="deepset/tinyroberta-squad2")
    parser.add_argument("--trials", type=int, default=400)
    options = parser.parse_args()

    models = real_predictions(options.out, options.model, *map(read_questions, (options.squad_train, options.policy)))
    summary = [(name, f"{each.f1().mean():.1f}", f"{tune_threshold(*each).f1:.1f}") for name, each in models.items()]
    print(columns([("model", "F1 at 0", "at its best threshold"), *summary], numeric=(1, 2)), end="\n\n")
    print("F1 given up, by the number of questions in the holdout.\n")
    is_placed = {name: tune_threshold(*each).f1 - each.f1().mean() < 2 for name, each in models.items()}
    for title, wanted in (("Threshold, 0 is about right", True), ("Threshold, 0 is wrong", False)):
        if cases := {name: each for name, each in models.items() if is_placed[name] == wanted}:
            print(table(title, cases, threshold_losses, options.trials), end="\n\n")
    pairs = {
        name: (models[f"{name.partition(',')[0]}, start"], each) for name, each in models.items() if "start" not in name
    }
    for title, wanted in (("Checkpoint, training helped", True), ("Checkpoint, training harmed", False)):
        if chosen := {
            name: pair for name, pair in pairs.items() if (pair[1].f1().mean() > pair[0].f1().mean()) == wanted
        }:
            print(table(title, chosen, checkpoint_losses, options.trials), end="\n\n")


if __name__ == "__main__":
    main()
