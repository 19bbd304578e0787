"""Measures what deploying a model costs: the wait for `qajax ask` and for `qajax serve`, and the server's memory.

    python -m benchmarks.speed.deployment dev-v2.0.json MODEL...

`ask` reads one paragraph, and is timed from the command to its exit. The server is timed until it says that it is
ready. Its memory is the peak, once eight clients have asked it about paragraphs and about whole articles.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path

from benchmarks.memory.peak_memory import peak_gigabytes
from benchmarks.speed.first_answer import seconds
from benchmarks.speed.server_process import running_server
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.terminal.text import columns

_CLIENTS, _ROUNDS = 8, 5


def ask_seconds(model: str, data: QuestionSet) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        (text := Path(scratch, "paragraph.txt")).write_text(data.questions[0].context, encoding="utf-8")
        command = [sys.executable, "-m", "qajax", "ask", data.questions[0].text, str(text), "--model", model]
        return statistics.median(seconds(partial(subprocess.check_output, command)) for _ in range(_ROUNDS))


def serving(model: str, data: QuestionSet) -> tuple[float, float]:
    """Returns the seconds until the server is ready, and its peak memory in MB."""
    bodies = [
        {"question": each.text, "context": each.context if at % 4 else "\n\n".join(data.articles[each.article])}
        for at, each in enumerate(data.questions)
    ]
    started = time.perf_counter()
    with running_server(model) as (server, port), ThreadPoolExecutor(_CLIENTS) as clients:
        ready = time.perf_counter() - started

        def status(body: dict[str, str]) -> int:
            (connection := HTTPConnection("127.0.0.1", port)).request("POST", "/ask", json.dumps(body))
            return connection.getresponse().status

        if (statuses := {*clients.map(status, bodies)}) != {200}:
            sys.exit(f"The server replied with {statuses}.")
        return ready, 1000 * peak_gigabytes(server.pid)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", help="SQuAD JSON or hf:NAME:SPLIT")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--questions", type=int, default=160)
    options = parser.parse_args()
    data, rows = sample(read_questions(options.data), options.questions, seed=0), []
    for model in options.models:
        asking, (ready, megabytes) = ask_seconds(model, data), serving(model, data)
        rows.append((model, f"{asking:.2f}", f"{ready:.1f}", f"{megabytes:.0f}"))
    print(columns([("", "ask, s", "serve is ready, s", "peak MB"), *rows], numeric=(1, 2, 3)))


if __name__ == "__main__":
    main()
