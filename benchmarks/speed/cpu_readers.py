"""Measures the F1 and the speed of each way to run a reader on a CPU: qajax's, PyTorch's and ONNX Runtime's own int8.

    python -m benchmarks.speed.cpu_readers dev-v2.0.json WORK --plot speed.svg

WORK keeps the exports and the figures for the next run. Each contender has a process of its own, and they take turns on
equal parts of the same questions, so that drift in the machine's speed affects all alike. Tokenizing and decoding are
timed, and loading and compiling are not. JAX and PyTorch use bf16 if the hardware has it.

The peer is PyTorch's ONNX export after `quantize_dynamic`, by channel and with `reduce_range`. It and PyTorch use
qajax's windows and decoder, and whichever of a few batch sizes is quickest in a trial. The peer also runs a window on
each core, as qajax does.
"""

import argparse
import json
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import qajax
from benchmarks.plots import save_plot
from benchmarks.speed.contenders import PeerLogits, peer_answers, pytorch_logits
from qajax.data.qa.questions import Question
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.inference.reader import DEFAULT_MODEL
from qajax.runtime.hardware import compute_dtype, describe_hardware
from qajax.runtime.machine import usable_cores
from qajax.runtime.memory import keep_freed_memory
from qajax.runtime.onnx_runtime import import_runtime
from qajax.tasks.span_qa.prediction import Prediction
from qajax.tasks.span_qa.scoring import squad_metrics
from qajax.terminal.text import columns

JAX, PEER = "qajax in JAX", "ONNX Runtime's int8"
_PEER_ROWS, _TRIAL_QUESTIONS = (1, 4, 16), 48

Answering = Callable[[Sequence[Question]], list[Prediction]]

_answering: list[Answering] = []
"""A contender's function, kept in its own process."""


def write_exports(options: argparse.Namespace) -> None:
    exports: dict[str, tuple[str, dict[str, Any]]] = {
        "hf": (options.model, {"format": "hf"}),
        "int8": (options.model, {"int8": True}),
        "fast": (options.model, {"fast": True}),
    }
    if options.small:
        exports["small"] = options.small, {"int8": True}
    for name, (model, how) in exports.items():
        if not (options.work / name).exists():
            qajax.export(model, options.work / name, **how)
    if not (peer := options.work / "peer.onnx").exists():
        _write_peer(options.work / "hf", peer)


def _write_peer(export: Path, path: Path) -> None:
    import_runtime()
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from transformers import AutoModelForQuestionAnswering

    network, whole = AutoModelForQuestionAnswering.from_pretrained(export).eval(), path.with_name("float32.onnx")
    names = ["input_ids", "attention_mask", "token_type_ids"]
    inputs = tuple(torch.full((2, 8), value) for value in (5, 1, 0))
    axes = {name: {0: "batch", 1: "length"} for name in names}
    torch.onnx.export(network, inputs, whole, input_names=names, dynamic_axes=axes, dynamo=False)
    quantize_dynamic(whole, path, per_channel=True, reduce_range=True)
    whole.unlink()


def _ours(name: str | Path, trial: Sequence[Question]) -> Answering:
    predictor = qajax.Reader.load(name, ranker=None).predictor
    predictor.warm_up(batches=True)
    return lambda questions: predictor.predict(questions, "benchmark")


def _quickest(model: qajax.Model, logits: PeerLogits, trial: Sequence[Question], threads: int = 1) -> Answering:
    ways = {rows: partial(peer_answers, model, logits, rows=rows, threads=threads) for rows in _PEER_ROWS}
    seconds = {rows: min(_timed(way, trial)[1] for _ in range(2)) for rows, way in ways.items()}
    print(f"seconds by batch size: {seconds}", file=sys.stderr)
    return ways[min(seconds, key=seconds.__getitem__)]


def _pytorch(work: Path, trial: Sequence[Question]) -> Answering:
    return _quickest(qajax.load(work / "hf"), pytorch_logits(work / "hf", compute_dtype("auto")), trial)


def _peer(work: Path, trial: Sequence[Question], by_core: bool = False) -> Answering:
    runtime = import_runtime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1 if by_core else usable_cores()
    session = runtime.InferenceSession(work / "peer.onnx", options, ["CPUExecutionProvider"])
    return _quickest(qajax.load(work / "hf"), partial(session.run, None), trial, usable_cores() if by_core else 1)


def _timed(answering: Answering, questions: Sequence[Question]) -> tuple[list[Prediction], float]:
    started = time.perf_counter()
    return answering(questions), time.perf_counter() - started


def _prepare(make: Callable[[Sequence[Question]], Answering], trial: Sequence[Question]) -> None:
    _answering.append(make(trial))


def _take_turn(questions: Sequence[Question]) -> tuple[list[Prediction], float]:
    return _timed(_answering[0], questions)


def race(options: argparse.Namespace) -> dict[str, dict[str, float]]:
    work, data = options.work, sample(read_questions(options.data), options.questions, seed=0)
    contenders = {
        JAX: partial(_ours, options.model),
        "qajax --int8": partial(_ours, work / "int8"),
        "qajax --fast": partial(_ours, work / "fast"),
        **({"The small reader, --int8": partial(_ours, work / "small")} if options.small else {}),
        "PyTorch": partial(_pytorch, work),
        PEER: partial(_peer, work),
        f"{PEER}, a window a core": partial(_peer, work, by_core=True),
    }
    found, seconds = {name: list[Prediction]() for name in contenders}, dict.fromkeys(contenders, 0.0)
    with ExitStack() as stack:
        # The allocator is tuned as the command line tunes it, so the peers gain from that too.
        pool = partial(ProcessPoolExecutor, 1, get_context("spawn"), keep_freed_memory)
        processes = {name: stack.enter_context(pool()) for name in contenders}
        for name, make in contenders.items():
            processes[name].submit(_prepare, make, sample(data, _TRIAL_QUESTIONS, seed=0).questions).result()
        for part in np.array_split(np.arange(len(data.questions)), options.turns):
            for name, process in processes.items():
                predictions, taken = process.submit(_take_turn, [data.questions[at] for at in part]).result()
                found[name] += predictions
                seconds[name] += taken
                print(f"{name}: {len(part) / taken:.1f} questions/s", file=sys.stderr)
    threshold = qajax.load(work / "int8").threshold
    answers = {name: np.array([each.text_at(threshold) for each in found[name]]) for name in contenders}
    return {
        name: {
            "questions_per_second": len(data.questions) / seconds[name],
            "against_jax": seconds[JAX] / seconds[name],
            "against_peer": seconds[PEER] / seconds[name],
            "f1": squad_metrics(data, found[name], threshold)["f1"],
            "same_answer": 100 * float(np.mean(answers[name] == answers[JAX])),
        }
        for name in contenders
    }


def plot(figures: Mapping[str, Mapping[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure(figsize=(7.2, 3.8), layout="constrained")).subplots()
    for (name, each), marker in zip(figures.items(), "osD^vPX", strict=False):
        is_ours = "PyTorch" not in name and PEER not in name
        colour = "tab:blue" if is_ours else "tab:gray" if "PyTorch" in name else "tab:orange"
        axes.scatter(each["questions_per_second"], each["f1"], 55, colour, marker=marker, label=name)
    axes.axhline(figures[JAX]["f1"] - 1, color="tab:gray", linestyle="--", linewidth=1, label="1 F1 below JAX")
    axes.set(xlabel="Questions a second", ylabel="F1", xlim=(0, None))
    axes.margins(y=0.15)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    save_plot(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="SQuAD JSON or hf:NAME:SPLIT")
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--small", help="a small reader, to measure alone as well")
    parser.add_argument("--questions", type=int, default=3000)
    parser.add_argument("--turns", type=int, default=10)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    if not (saved := options.work / "figures.json").exists():
        write_exports(options)
        saved.write_text(json.dumps(race(options)))
    figures = json.loads(saved.read_text())
    rows = [(name, *(f"{value:.2f}" for value in each.values())) for name, each in figures.items()]
    print(describe_hardware(), columns([("", *figures[JAX]), *rows], numeric=range(1, 6)), sep="\n")
    if options.plot:
        plot(figures, options.plot)


if __name__ == "__main__":
    main()
