"""Measures the waits for a first answer: `qajax ask` from the command to its exit, and a reader's new lengths.

The command runs with qajax's caches empty, and then full. The model's download is not timed.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HOME

import qajax
from qajax.huggingface.hub import fetch
from qajax.inference.reader import DEFAULT_MODEL

_QUESTION, _SENTENCE = "Who built the mill?", "The mill was built in 1841 by Ada Byrne. "
# With RoBERTa's tokenizer, each of these paragraphs is padded to another length.
_SENTENCES = (7, 10, 14, 17, 20, 23, 28)


def seconds(work: Callable[[], Any]) -> float:
    return timeit.timeit(work, "gc.enable()", number=1)


def stalls(model: str, warms_up: bool) -> str:
    """Describes how much longer the first question of each length takes than the second."""
    reader = qajax.Reader.load(model)
    start = seconds(partial(reader.warm_up, batches=False) if warms_up else partial(reader.ask, _QUESTION, _SENTENCE))
    asks = [partial(reader.ask, _QUESTION, _SENTENCE * count) for count in _SENTENCES]
    found = [seconds(ask) - seconds(ask) for ask in asks]
    first = "warm_up(batches=False)" if warms_up else "the first answer"
    median = statistics.median(found)
    return f"after {first} in {start:.2f} s, a new length stalls for {median:.2f} s, and at most {max(found):.2f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    if not Path(options.model).is_dir():
        fetch(options.model)

    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"XDG_CACHE_HOME": scratch, "HF_HOME": HF_HOME}
        (text := Path(scratch, "mill.txt")).write_text(_SENTENCE)
        command = [sys.executable, "-m", "qajax", "ask", _QUESTION, str(text), "--model", options.model]
        cold, *warm = (seconds(partial(subprocess.check_output, command)) for _ in range(1 + options.rounds))
        print(
            f"qajax ask: {cold:.1f} s with empty caches, and {statistics.median(warm):.1f} s with full ones", flush=True
        )
        for caches, warms_up in (("empty", False), ("full", False), ("full", True)):
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                print(f"{caches} cache: {process.submit(stalls, options.model, warms_up).result()}", flush=True)


if __name__ == "__main__":
    main()
