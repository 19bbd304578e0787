"""Measures the training and prediction speed of qajax and its peers, in turn, on the same real questions.

Each contender has a process of its own, and uses bf16 if the hardware has it, unless its settings say otherwise.
Latency is the median time of one question on its own paragraph. Loading and compiling are not timed.
F1 means something only for a trained --model.

A speed is the median of its rounds, and a lead comes only from the rounds that alternate qajax with that one peer. In
prediction, the peers use qajax's windows and decoder. PyTorch runs its recurrent layers on padded rows, which on a CPU
is faster than packed sequences.

The figures in `docs/results.md` come from these options, on SQuAD 2.0's dev set unless stated. Training ALBERT: `--only
train --batches 4`, 2 to 4 rounds, with `--no-compile` or with `--precision float32`. BiDAF and DocQA, on 1.1's dev
set: `--model NAME --glove glove.6B.50d.txt --batches 6`. Prediction: `--only predict --all-peers --questions 96`. One
question: `--model deepset/roberta-base-squad2 --only latency --precision float32`.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

import qajax
from benchmarks.memory.peak_memory import peak_gigabytes
from benchmarks.speed.contenders import LATENCY, PREDICTION, TRAINING, Contender, Contest, training_batches
from benchmarks.speed.timing import forward_flops, median_seconds, product_rate
from qajax.data.batching.windows import cut_windows
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.errors import first_line
from qajax.kinds import kind_of
from qajax.runs.start import starting_model
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.hardware import describe_hardware, on_cpu, set_cpu_device_count
from qajax.runtime.memory import keep_freed_memory
from qajax.tasks.span_qa import scoring
from qajax.terminal.text import columns

RECURRENT_RECIPES = {"bidaf": "bidaf-squad1", "docqa": "docqa-squad1"}
COLUMNS = {"questions_per_second": ".2f", "ratio": ".2f", "peak_gb": ".1f", "share_of_product_rate": ".0%", "f1": ".2f"}

_work: list[Callable[[], Any]] = []
"""The function that `prepare` made, kept in a contender's own process for `work` to call."""


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="SQuAD JSON or hf:NAME:SPLIT")
    parser.add_argument("--model", default="albert/albert-base-v2", help="a checkpoint, a run, bidaf or docqa")
    parser.add_argument("--glove", default=qajax.Recipe().data.glove, help="for bidaf and docqa")
    parser.add_argument("--precision", default="auto", choices=["auto", "bfloat16", "float32"])
    parser.add_argument("--batch-size", type=int, help="8 for ALBERT, and the recipe's for the others")
    parser.add_argument("--batches", type=int, default=6, help="to train on")
    parser.add_argument("--questions", type=int, default=160, help="to answer")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["train", "predict", "latency"])
    parser.add_argument("--all-peers", action="store_true", help="also PyTorch's usual settings")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes")
    parser.add_argument("--json", action="store_true")
    return parser.parse_args()


def set_up_process(cpu_devices: int, as_command: bool = True) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if as_command:
        keep_freed_memory()  # This tunes the allocator, so the peers gain from it too.
    enable_compilation_cache()
    set_cpu_device_count(cpu_devices)


def prepare(contender: Contender, contest: Contest) -> None:
    os.dup2(2, 1)  # Peers print to standard output, which is reserved for the results.
    _work.append(contender.prepare(contest))


def work() -> tuple[Any, float]:
    return _work[0](), peak_gigabytes()


@contextmanager
def prepared(contender: Contender, contest: Contest, figures: dict[str, Any]) -> Iterator[Callable[[], float | None]]:
    """Yields a function that runs the contender once in its own process, and records its memory and F1 in `figures`."""

    def take_turn() -> float | None:
        result, figures["peak_gb"] = process.submit(work).result()
        if isinstance(result, list):
            figures["f1"] = scoring.squad_metrics(contest.asked, result, contest.model.threshold)["f1"]
        return result if isinstance(result, float) else None

    # Single questions come from a user's own program, whose allocator the library leaves alone.
    setting = kind_of(contest.model.config).cpu_devices, contender not in LATENCY.values()
    with ProcessPoolExecutor(1, get_context("spawn"), set_up_process, setting) as process:
        process.submit(prepare, contender, contest).result()
        yield take_turn


def race(
    contenders: dict[str, Contender], contest: Contest, questions: int, rounds: int, rates: list[float]
) -> dict[str, dict[str, Any]]:
    """Times qajax against each peer, and returns every contender's figures.

    Only one peer is loaded at a time, because all of them together would fill the machine's memory. The machine's
    matmul rate drifts, so it is measured again after each peer and appended to `rates`.
    """
    figures: dict[str, dict[str, Any]] = {name: {"settings": each.settings} for name, each in contenders.items()}
    own_seconds = []
    with prepared(contenders["qajax"], contest, figures["qajax"]) as own_turn:
        for name in [name for name in contenders if name != "qajax"]:
            try:
                with prepared(contenders[name], contest, figures[name]) as peer_turn:
                    seconds = median_seconds({"qajax": own_turn, name: peer_turn}, rounds)
            except Exception as error:  # torch.compile needs a C++ compiler.
                if name == "pytorch":
                    raise
                figures[name] = {"settings": f"not run: {first_line(error)}"}
                continue
            rates.append(product_rate(contest.dtype))
            own_seconds.append(seconds["qajax"])
            figures[name] |= {"questions_per_second": questions / seconds[name]}
            figures[name] |= {"ratio": seconds[name] / seconds["qajax"]}
    figures["qajax"] |= {"questions_per_second": questions / statistics.median(own_seconds), "ratio": 1.0}
    return figures


def add_shares(figures: dict[str, dict[str, Any]], contest: Contest, passes: int, rate: float) -> None:
    """Adds each contender's FLOP rate to `figures` as a share of `rate`. Only real tokens count, not padding."""
    if sizes := getattr(contest.model.config.model, "encoder", None):
        model, questions = contest.model, contest.asked.questions
        lengths = cut_windows(questions, model.tokenizer, model.config.windows).lengths().tolist()
        flops = passes * sum(n * forward_flops(sizes, len(sizes.blocks), n) for n in lengths) / len(questions)
        for each in figures.values():
            if "questions_per_second" in each:
                each["share_of_product_rate"] = flops * each["questions_per_second"] / rate


def table(phase: str, figures: dict[str, dict[str, Any]]) -> str:
    header = [phase, "questions/s", "qajax's lead", "peak GB", "of the product rate", "F1", "settings"]
    rows = [
        [name, *(format(each[key], spec) if key in each else "" for key, spec in COLUMNS.items()), each["settings"]]
        for name, each in figures.items()
    ]
    return columns([header, *rows], numeric=range(1, 6))


def main() -> None:
    options = parse_options()
    recipe = options.model in RECURRENT_RECIPES and qajax.load_config(
        RECURRENT_RECIPES[options.model], {"data.glove": options.glove}
    )
    set_up_process(kind_of(recipe).cpu_devices if recipe else 1)
    if jax.device_count() > 1 and not on_cpu():
        sys.exit("PyTorch runs on one device here, so leave JAX one too: set CUDA_VISIBLE_DEVICES=0.")
    data = read_questions(options.data)
    model = starting_model(recipe, train=data) if recipe else qajax.load(options.model)
    size = options.batch_size or (recipe.train.batch_size if recipe else 8)

    names = {*TRAINING, *PREDICTION} if options.all_peers else {"qajax", "pytorch", "pytorch compiled"}
    names -= {"pytorch compiled"} if options.no_compile or recipe else set()
    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder) if recipe else qajax.export(model, folder, format="hf")
        batches = training_batches(model, data, size, options.batches)
        contest = Contest(model, export, options.precision, batches, sample(data, options.questions, seed=0))
        names -= {"qajax float32"} if contest.dtype == jnp.float32 else set()
        phases = {"train": (TRAINING, size * options.batches)}
        phases |= {} if recipe else {"predict": (PREDICTION, len(contest.asked.questions)), "latency": (LATENCY, 1)}
        rates, report = [product_rate(contest.dtype)], {}
        for phase, (contenders, questions) in phases.items():
            if options.only not in (None, phase):
                continue
            chosen = {name: each for name, each in contenders.items() if name in names}
            report[phase] = race(chosen, contest, questions, options.rounds, rates)
        rate = max(rates)
        for phase in report.keys() - {"latency"}:
            add_shares(report[phase], contest, 3 if phase == "train" else 1, rate)

    ratios = {  # Each ratio is against the fastest PyTorch setting.
        f"{phase}_ratio": min(each["ratio"] for name, each in figures.items() if "pytorch" in name and "ratio" in each)
        for phase, figures in report.items()
    }
    setting = {"precision": jnp.dtype(contest.dtype).name, "product_gflops": rate / 1e9, **describe_hardware()}
    if options.json:
        print(json.dumps(ratios | report | {"setting": setting}))
        return
    print(f"{model.config.model.name}: {setting}", *(table(*each) for each in report.items()), sep="\n\n")


if __name__ == "__main__":
    main()
