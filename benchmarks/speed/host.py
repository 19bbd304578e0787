"""Measures the host's own work, which an accelerator must not have to wait for: the training loop, and scoring.

The recipe's data, batches, decoding and metrics are real. In the loop, a loss that takes no time stands in for the
model, with one number for each of its arrays. In scoring, logits that favour the gold answer stand in for it.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from unittest import mock

import jax
import numpy as np

import qajax
from qajax.config import parse_overrides
from qajax.data.batching.buckets import prediction_lengths, sorted_batches
from qajax.data.batching.windows import Windows, cut_windows
from qajax.data.qa.sources import read_questions
from qajax.data.tokenizers.tokens import NULL_POSITION
from qajax.params import Params
from qajax.runs.plan import Plan, make_plan
from qajax.runtime.compilation import enable_compilation_cache
from qajax.tasks.span_qa import scoring
from qajax.tasks.span_qa.decoding import WindowLogits, decode
from qajax.training import loop
from qajax.training.task import Batch, LossSum, Validation

_ROWS, _CALLS_AHEAD = 32, 2  # These are an accelerator's.


class Trivial:
    """A task with the batches of a real one and almost no arithmetic. It notes when each batch is asked for."""

    validate_start = None

    def __init__(self, plan: Plan) -> None:
        task = self._task = plan.task
        self.unit, self.units_per_epoch, self.steps_per_epoch = task.unit, task.units_per_epoch, task.steps_per_epoch
        self.times: list[float] = []

    def batch(self, step: int) -> Batch:
        self.times.append(time.perf_counter())
        return self._task.batch(step)

    def loss(self, params: Params, batch: Batch, key: jax.Array) -> LossSum:
        # Every array is read, so that it is sent to the device.
        corners = sum(leaf.ravel()[0].astype(float) for leaf in jax.tree.leaves(batch))
        return LossSum(jax.tree.leaves(params)[0].sum() * corners, batch.weight.sum())

    def validate(self, params: Params) -> Validation:
        return Validation(None, {})

    def symptoms(self, params: Params, recent_loss: float | None) -> list[str]:
        return []


def time_loop(plan: Plan, steps: int) -> None:
    config, task = plan.model.config, Trivial(plan)
    params = jax.tree.map(lambda _: np.zeros(1, np.float32), plan.model.params)
    settings = {
        "max_steps": steps,
        "eval_every": steps,
        "evaluations": None,
        "micro_batch_size": config.train.batch_size,
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        qajax.show_progress(),
        mock.patch.object(loop, "calls_ahead", partial(int, _CALLS_AHEAD)),
    ):
        loop.fit(task, params, config.train.model_copy(update=settings), config.optimizer, 0, Path(folder))
    # By the second half, every shape has been compiled.
    milliseconds = 1000 * np.diff(task.times)[steps // 2 :]
    print(
        f"loop: {milliseconds.mean():.2f} ms a step with a save every {config.train.checkpoint_every}; "
        f"the median is {np.median(milliseconds):.2f}, and the longest {milliseconds.max():.0f}"
    )


def time_save(plan: Plan) -> None:
    """Prints how long training waits at a save of the model's real state, while the checkpoint is handed over."""
    config, task, ends = plan.model.config, Trivial(plan), []
    settings = {"max_steps": 2, "checkpoint_every": 1, "eval_every": 2, "evaluations": None}
    with tempfile.TemporaryDirectory() as folder, qajax.on_progress(lambda _: ends.append(time.perf_counter())):
        loop.fit(task, plan.model.params, config.train.model_copy(update=settings), config.optimizer, 0, Path(folder))
    print(f"save: training waits {1000 * (task.times[1] - ends[1]):.0f} ms at full size")


def plausible_logits(windows: Windows) -> list[WindowLogits]:
    rng, found = np.random.default_rng(0), []
    for index, (window, length) in enumerate(zip(windows.windows, windows.lengths(), strict=True)):
        logits = 2 * rng.standard_normal((2, length), np.float32)
        logits[(0, 1), window.answer or NULL_POSITION] += 8
        found.append(WindowLogits(index, logits[0], logits[1], 0.0))
    return found


def time_scoring(model: qajax.Model) -> str:
    assert model.config.data.eval, "the recipe needs a data.eval"
    data, seconds = read_questions(model.config.data.eval), {}

    @contextmanager
    def timed(stage: str) -> Iterator[None]:
        started = time.process_time()
        yield
        seconds[stage] = time.process_time() - started

    with timed("windows"):
        windows = cut_windows(data.questions, model.tokenizer, model.config.windows)
    with timed("batches"):
        for indices, length in sorted_batches(windows.lengths(), prediction_lengths(windows.config.max_length), _ROWS):
            windows.batch(indices, _ROWS, length)
    logits = plausible_logits(windows)
    with timed("decoding"):
        predictions = decode(windows, logits, model.config.decoding)
    with timed("metrics"):
        scoring.squad_metrics(data, predictions, 0.0)
    with timed("per-question rows"):
        scoring.per_question(data, predictions, 0.0, abstains=True)
    stages = ", ".join(f"{stage} {each:.2f}" for stage, each in seconds.items())
    return f"{sum(seconds.values()):.2f} CPU seconds for {len(data.questions):,} questions ({stages})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", help="of a reader")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--only", choices=["loop", "scoring"])
    options = parser.parse_args()
    enable_compilation_cache()
    plan = make_plan(qajax.load_config(options.recipe, parse_overrides(options.overrides)))
    if options.only != "loop":
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, XDG_CACHE_HOME=cache):
            for tokens in ("new", "cached"):
                print(f"scoring, with {tokens} tokens: {time_scoring(plan.model)}")
    if options.only != "scoring":
        time_loop(plan, options.steps)
        time_save(plan)


if __name__ == "__main__":
    main()
