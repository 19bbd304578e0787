"""Measures `qajax serve` on loopback against the library: one client's latency, many clients' rate, and its memory.

The server and the library take turns. The clients run on the same cores as the server.

The ratio of latencies is the median of each question's own ratio. The ratio of rates is noisy, and depends on the
machine.
"""

import argparse
import json
import mmap
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import qajax
from benchmarks.speed.server_process import running_server
from benchmarks.speed.timing import median_seconds
from qajax.data.qa.questions import Question
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.inference.reader import DEFAULT_MODEL
from qajax.pipelines.arguments import PipelineParameters
from qajax.pipelines.question_answering import Pipeline
from qajax.runtime.memory import keep_freed_memory

_LATENCY_QUESTIONS, _MEMORY_READINGS = 60, 5


class Client:
    """Posts questions, over one lasting connection for each thread."""

    def __init__(self, port: int) -> None:
        self._port, self._own = port, threading.local()

    def post(self, path: str, question: Question) -> Any:
        pair = {"question": question.text, "context": question.context}
        # The server closes a connection that has been idle for five seconds.
        if time.monotonic() - getattr(self._own, "used", -1e9) > 2:
            self._own.connection = HTTPConnection("127.0.0.1", self._port)
        self._own.connection.request("POST", path, json.dumps({"inputs": pair} if path == "/" else pair).encode())
        response = self._own.connection.getresponse()
        body, self._own.used = response.read(), time.monotonic()
        if response.status != 200:
            raise RuntimeError(f"{response.status}: {body}")
        return json.loads(body)

    def post_all(self, path: str, questions: Sequence[Question], clients: int) -> list[Any]:
        with ThreadPoolExecutor(clients) as threads:
            return list(threads.map(partial(self.post, path), questions))


def latencies(rivals: dict[str, Callable[[Question], Any]], questions: Sequence[Question]) -> dict[str, float]:
    """Returns each rival's median milliseconds, and the median of the second's time over the first's."""
    times: dict[str, list[float]] = {name: [] for name in rivals}
    for number, question in enumerate(questions):
        for name in list(rivals)[:: 1 if number % 2 else -1]:
            started = time.perf_counter()
            rivals[name](question)
            times[name].append(1e3 * (time.perf_counter() - started))
    ratio = statistics.median(second / first for first, second in zip(*times.values(), strict=True))
    return {name: statistics.median(each) for name, each in times.items()} | {"ratio": ratio}


def resident_megabytes(process: int) -> int:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * mmap.PAGESIZE // 10**6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--questions", type=int, default=160, help="in each round of many clients")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=2000, help="over which memory is watched")
    options = parser.parse_args()
    keep_freed_memory()
    data, qa = read_questions(options.data), Pipeline(qajax.Reader.load(options.model), PipelineParameters())
    asked, reader, started = sample(data, options.questions, seed=0), qa.reader, time.perf_counter()
    report: dict[str, Any] = {}
    with running_server(options.model) as (server, port):
        client, process = Client(port), server.pid
        report["seconds_until_ready"] = time.perf_counter() - started
        reader.warm_up(batches=False)
        library: dict[str, Callable[[Question], Any]] = {
            "/ask": lambda each: reader.ask(each.text, each.context),
            "/": lambda each: qa(question=each.text, context=each.context),
        }
        for path, call in library.items():
            rivals: dict[str, Callable[[Question], Any]] = {"library": call, "server": partial(client.post, path)}
            report[f"milliseconds of {path}"] = latencies(rivals, asked.questions[:_LATENCY_QUESTIONS])

        reader.predict(asked)
        served: list[Any] = []

        def predict() -> None:
            reader.predict(asked)

        def serve() -> None:
            served[:] = client.post_all("/ask", asked.questions, options.clients)

        seconds = median_seconds({"predict": predict, "server": serve}, options.rounds)
        rates = {name: len(asked.questions) / each for name, each in seconds.items()}
        report["questions_per_second"] = rates | {"ratio": rates["server"] / rates["predict"]}
        alone = client.post_all("/ask", asked.questions, clients=1)
        report["answers_that_differ_alone"] = sum(
            a["answer"] != b["answer"] for a, b in zip(served, alone, strict=True)
        )

        many = sample(data, options.requests, seed=1).questions
        report["requests"], report["megabytes"] = len(many), [resident_megabytes(process)]
        for part in range(_MEMORY_READINGS):
            client.post_all([*library][part % 2], many[part::_MEMORY_READINGS], options.clients)
            report["megabytes"].append(resident_megabytes(process))
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
