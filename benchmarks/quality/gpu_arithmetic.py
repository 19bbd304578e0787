"""Runs a GPU's bf16 arithmetic on the CPU, and measures what it costs against float32. Nothing is timed.

The modules are those that a GPU gets, with XLA's attention in place of cuDNN's.

The CPU rounds after every operation, where a GPU's fused kernels round less often. A pretrained model magnifies any
rounding, and some windows far more than others, so the gradient's error depends on the sample.
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

import qajax
from qajax.building import build_module
from qajax.config import parse_overrides
from qajax.data.batching.windows import cut_windows
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.inference.predictors import make_predictor
from qajax.params import Params
from qajax.runtime.hardware import compute_dtype
from qajax.runtime.machine import Precision
from qajax.runtime.memory import keep_freed_memory
from qajax.runtime.target import Target, target_for
from qajax.tasks.span_qa import scoring
from qajax.tasks.span_qa.jax_runner import apply_reader

_ROWS, _LENGTH = 8, 160


@contextmanager
def as_on(platform: str) -> Iterator[None]:
    """Makes qajax build its modules for `platform`, while they go on running here."""

    def emulated(precision: Precision) -> Target:
        target = target_for(platform, compute_dtype(precision), is_present=False)
        return replace(target, fused_attention="xla") if target.fused_attention else target

    with (
        mock.patch("qajax.building.local_target", emulated),
        mock.patch("qajax.kinds.reader.local_target", emulated),
        mock.patch("qajax.runtime.target.local_target", emulated),
    ):
        yield


def compare_answers(model: qajax.Model, asked: QuestionSet) -> None:
    reference = None
    settings: list[tuple[str, Precision]] = [("cpu", "float32"), ("gpu", "bfloat16")]
    for platform, precision in settings:
        with as_on(platform):
            predictions = make_predictor(model, precision).predict(asked.questions, asked.source)
        answers = [each.text_at(model.threshold) for each in predictions]
        reference = reference or answers
        changed = sum(own != other for own, other in zip(answers, reference, strict=True))
        f1 = scoring.squad_metrics(asked, predictions, model.threshold)["f1"]
        print(f"{platform} {precision}: F1 {f1:.2f}, {changed} of {len(answers)} answers differ", flush=True)


def gradient_function(model: qajax.Model, platform: str, precision: Precision) -> Any:
    with as_on(platform):
        module = build_module(model.config.model, precision)

    def loss(params: Params, batch: Any) -> jax.Array:
        return optax.tree.sum(model.config.reader.objective(apply_reader(module, params, batch), batch))

    return jax.jit(lambda *arguments: ravel_pytree(jax.grad(loss)(*arguments))[0])


def compare_gradients(model: qajax.Model, asked: QuestionSet) -> None:
    """Prints the relative error of the gradient of all the short windows, and the median error of its batches."""
    windows = cut_windows(asked.questions, model.tokenizer, model.config.windows)
    (short,) = np.nonzero(windows.lengths() <= _LENGTH)
    batches = [windows.batch(short[first : first + _ROWS], _ROWS, _LENGTH) for first in range(0, len(short), _ROWS)]

    def gradients(function: Any, params: Params) -> np.ndarray:
        return np.array([function(params, batch) for batch in batches])

    in_float32 = gradient_function(model, "cpu", "float32")
    exact = gradients(in_float32, model.params)
    rounded = model.config.model.for_prediction(model.params, Target("cpu", jnp.bfloat16))
    settings = {
        "float32 with only the kernels rounded": (
            in_float32,
            jax.tree.map(lambda leaf: leaf.astype(np.float32), rounded),
        ),
        "cpu bfloat16": (gradient_function(model, "cpu", "bfloat16"), model.params),
        "gpu bfloat16": (gradient_function(model, "gpu", "bfloat16"), model.params),
    }
    for name, setting in settings.items():
        error = gradients(*setting) - exact
        whole = np.linalg.norm(error.sum(axis=0)) / np.linalg.norm(exact.sum(axis=0))
        median = np.median(np.linalg.norm(error, axis=1) / np.linalg.norm(exact, axis=1))
        print(f"{name}: {whole:.1%} over {len(short)} windows, and {median:.1%} in the median batch", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    checks = parser.add_subparsers(dest="check", required=True)
    for name, model, questions in (
        ("answers", "deepset/roberta-base-squad2", 1000),
        ("gradient", "albert/albert-base-v2", 128),
    ):
        check = checks.add_parser(name)
        check.add_argument("data", help="SQuAD JSON or hf:NAME:SPLIT")
        check.add_argument("--model", default=model, help="a checkpoint or a run")
        check.add_argument("--questions", type=int, default=questions)
    check = checks.add_parser("training")
    check.add_argument("recipe")
    check.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    options = parser.parse_args()
    # Otherwise XLA may skip a rounding that lies between two operations, which a GPU does only within one kernel.
    os.environ["XLA_FLAGS"] = f"--xla_allow_excess_precision=false {os.environ.get('XLA_FLAGS', '')}"
    keep_freed_memory()

    if options.check == "training":
        recipe = qajax.load_config(options.recipe, parse_overrides(options.overrides) | {"train.precision": "bfloat16"})
        with as_on("gpu"), qajax.show_progress(), tempfile.TemporaryDirectory() as folder:
            print(json.dumps(qajax.train(recipe, folder).metrics))
        return
    compare = compare_answers if options.check == "answers" else compare_gradients
    compare(qajax.load(options.model), sample(read_questions(options.data), options.questions, seed=0))


if __name__ == "__main__":
    main()
