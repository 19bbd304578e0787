"""Checks the device that JAX finds against the CPU, and times each model's training step on it beside PyTorch.

It needs no network and no data: the models have their published sizes with random weights, and read random tokens.
Each result goes to standard error as soon as it is known, and the whole report to standard output at the end. Checks
that the time limit cuts off are listed under `not_run`. It exits with status 1 if qajax fails one.

PyTorch runs both eagerly and under `torch.compile` with CUDA graphs, and `train_ratio` is qajax's lead over the faster.
Parity is checked against float32 on the CPU, with two blocks of any transformer other than ALBERT.
"""

import argparse
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import jax

# This script is often copied to a machine where the checkout is not installed.
sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.device_checks import NoPeerError, check_parity, time_pytorch, time_qajax
from benchmarks.random_models import BASE_DEPTH, full_size_models
from qajax.errors import first_line
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.hardware import describe_hardware
from qajax.runtime.memory import keep_freed_memory

_PEERS = ("pytorch", "pytorch_compiled")
_START_AND_EXIT_SECONDS, _LONGEST_CHECK_SECONDS = 15, 200
# Blocks with their own weights are slow to compile, and two show any fault that twelve would.
_PARITY_DEPTH = 2


class OutOfTimeError(Exception):
    """Says that the whole run's time limit came before a check could finish."""


class Worker:
    """A process that holds the device, so that a check which hangs or crashes costs no other result."""

    def __init__(self, deadline: float) -> None:
        self._deadline = deadline
        self._pool: ProcessPoolExecutor | None = None

    def run(self, check: Callable[[], Any]) -> Any:
        if time.monotonic() >= self._deadline:
            raise OutOfTimeError("out of time")
        if self._pool is None:
            self._pool = ProcessPoolExecutor(1, get_context("spawn"), _set_up_process)
            self._pid = self._pool.submit(os.getpid).result()
        left = self._deadline - time.monotonic()
        try:
            return self._pool.submit(check).result(min(left, _LONGEST_CHECK_SECONDS))
        except NoPeerError:
            raise
        except Exception as error:
            self.close()  # A CUDA error can spoil everything that the same process does afterwards.
            if not isinstance(error, TimeoutError):
                raise
            if left < _LONGEST_CHECK_SECONDS:
                raise OutOfTimeError("out of time") from None
            raise TimeoutError(f"it did not finish in {_LONGEST_CHECK_SECONDS} seconds") from None

    def close(self) -> None:
        if self._pool:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
            self._pool.shutdown()
        self._pool = None


def _set_up_process() -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs some of the GPU too.
    os.dup2(2, 1)  # Peers print to standard output, which is reserved for the report.
    keep_freed_memory()
    enable_compilation_cache()


def planned_checks(options: argparse.Namespace) -> list[tuple[str, str, Callable[[], Any]]]:
    """Returns each model's checks, by model and name. `torch.compile` takes longest, so it waits but for the first."""
    models, shallow = full_size_models(options.depth), full_size_models(min(options.depth, _PARITY_DEPTH))
    names, checks = options.models or list(models), []
    for name in names:
        sizes = models[name], options.rows, options.length
        checks += [
            (name, "parity", partial(check_parity, (models if name == "albert" else shallow)[name])),
            (name, "qajax", partial(time_qajax, *sizes)),
            (name, "pytorch", partial(time_pytorch, *sizes, compiled=False)),
        ]
        if not options.no_compile:
            checks.append((name, "pytorch_compiled", partial(time_pytorch, *sizes, compiled=True)))
    return sorted(checks, key=lambda check: check[1] == "pytorch_compiled" and check[0] != names[0])


def add_result(figures: dict[str, Any], check: str, result: dict[str, Any]) -> None:
    """Adds a check's result to its model's `figures`. `train_ratio` is the lead over the fastest peer so far."""
    if check == "parity":
        figures["parity"] = result
        return
    speed = figures.setdefault("speed", {"tokens_per_second": {}})
    rates = speed["tokens_per_second"]
    rates[check] = result.pop("rate")
    speed |= result
    if "qajax" in rates and (peers := [peer for peer in _PEERS if peer in rates]):
        speed["best_peer"] = max(peers, key=rates.get)
        speed["train_ratio"] = rates["qajax"] / rates[speed["best_peer"]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="per device; by default, each model's micro-batch size")
    parser.add_argument("--length", type=int, default=192)
    parser.add_argument("--depth", type=int, default=BASE_DEPTH, help="a transformer's")
    parser.add_argument("--models", nargs="+", choices=full_size_models(depth=1), help="by default, all")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--minutes", type=float, default=8, help="the time limit")
    parser.add_argument("--out", type=Path, metavar="FILE", help="also write the report there after every check")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    worker, has_failed = Worker(time.monotonic() + 60 * options.minutes - _START_AND_EXIT_SECONDS), False
    try:
        report: dict[str, Any] = {"hardware": worker.run(describe_hardware), "jax": jax.__version__}
        for model, check, work in planned_checks(options):
            figures = report.setdefault(model, {})
            try:
                result = worker.run(work)
                has_failed |= check == "parity" and not all(each["passed"] for each in result.values())
                add_result(figures, check, dict(result))
            except Exception as error:  # A peer's failure must not cost the other results.
                has_failed |= check not in _PEERS and not isinstance(error, OutOfTimeError)
                result = figures.setdefault("not_run", {})[check] = first_line(error)
            print(json.dumps({"model": model, check: result}), file=sys.stderr, flush=True)
            if options.out:
                options.out.write_text(json.dumps(report, indent=2))
    finally:
        worker.close()
    print(json.dumps(report, indent=2))
    sys.exit(int(has_failed))


if __name__ == "__main__":
    main()
