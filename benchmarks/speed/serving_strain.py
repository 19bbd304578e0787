"""Measures how `qajax serve` bears one heavy request, a client that leaves, oversized bodies and stalled clients.

It imports nothing of qajax, so `--code` can name another checkout for the server to run.
"""

import argparse
import gzip
import json
import os
import re
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.speed.server_process import running_server

_QUESTION = "Who built the mill?"
_SHORT = {"question": _QUESTION, "context": "The mill was built in 1841 by Ada Byrne."}
_HEAVY_SECONDS, _SETTLING_SECONDS, _EXIT_SECONDS = 10, 8, 15


class Server:
    """A running server, which is asked over loopback and watched through /proc."""

    def __init__(self, process: int, port: int) -> None:
        self._folder, self.address = Path(f"/proc/{process}"), ("127.0.0.1", port)

    def cpu_seconds(self) -> float:
        fields = (self._folder / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> int:
        """Returns the most memory that was resident since the last call."""
        peak = re.findall(r"VmHWM:\s*(\d+)", (self._folder / "status").read_text())[0]
        (self._folder / "clear_refs").write_text("5")
        return int(peak) * 1024 // 10**6

    def begin(self, path: str, body: Any = None) -> HTTPConnection:
        connection = HTTPConnection(*self.address, timeout=60)
        connection.request("POST" if body else "GET", path, body and json.dumps(body, ensure_ascii=False).encode())
        return connection

    def timed(self, path: str, body: Any = None) -> tuple[int, float]:
        """Returns the status of a request, and its seconds."""
        started = time.perf_counter()
        with self.begin(path, body).getresponse() as response:
            response.read()
        return response.status, time.perf_counter() - started

    def longest_wait(self, seconds: float, path: str, body: Any = None) -> float:
        end, waits = time.monotonic() + seconds, []
        while time.monotonic() < end:
            waits.append(self.timed(path, body)[1])
            time.sleep(0.2)
        return max(waits)


def beside(server: Server, path: str, body: Any) -> dict[str, float]:
    """Returns the longest waits of other requests beside a heavy one."""
    heavy = server.begin(path, body)
    with ThreadPoolExecutor(2) as threads:
        short = threads.submit(server.longest_wait, _HEAVY_SECONDS, "/ask", _SHORT)
        health = threads.submit(server.longest_wait, _HEAVY_SECONDS, "/health")
    heavy.close()
    return {"short request": short.result(), "/health": health.result()}


def cpu_after_leaving(server: Server, path: str, body: Any) -> float:
    heavy = server.begin(path, body)
    time.sleep(1)
    heavy.close()
    before = server.cpu_seconds()
    time.sleep(_SETTLING_SECONDS)
    return server.cpu_seconds() - before


def refusal(server: Server, path: str, body: Any) -> dict[str, float]:
    server.peak_megabytes()
    megabytes, cpu_seconds = server.peak_megabytes(), server.cpu_seconds()
    status, seconds = server.timed(path, body)
    used = {"cpu_seconds": server.cpu_seconds() - cpu_seconds, "more_megabytes": server.peak_megabytes() - megabytes}
    return {"status": status, "seconds": seconds} | used


def oversized(book: str) -> dict[str, tuple[str, Any]]:
    def inference(context: str, **parameters: Any) -> tuple[str, Any]:
        return "/", {"inputs": {"question": _QUESTION, "context": context}, "parameters": parameters}

    return {
        "a token for each byte": inference("a1" * 495_000),
        "the same with a stride of one": inference("a1" * 495_000, doc_stride=374),
        "a book with a stride of one": inference(book, doc_stride=374),
        "a book as the question": ("/ask", {"question": book[:240_000]}),
        "70,000 unknown keys": inference("", **{f"k{number}": 0 for number in range(70_000)}),
        "50 MB": inference(" " * 50_000_000),
    }


def seconds_to_exit(server: Server, process: subprocess.Popen[str]) -> float | None:
    """Returns None if the server does not exit, beside a client that never reads and one that stops sending."""
    with socket.create_connection(server.address, 5) as deaf, socket.create_connection(server.address, 5) as mute:
        deaf.sendall(b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1500)
        mute.sendall(b"POST /ask HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        time.sleep(2)
        started = time.perf_counter()
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_SECONDS)
            return time.perf_counter() - started
    return None


def measure(server: Server, process: subprocess.Popen[str], book: str) -> dict[str, Any]:
    ranked = {"question": "Who was the first to come into the room?", "passages": 100}
    long = {"inputs": {"question": _QUESTION, "context": book}, "parameters": {"top_k": 100, "max_answer_len": 300}}
    return {
        "seconds of a short request alone": server.longest_wait(1, "/ask", _SHORT),
        "refusals": {name: refusal(server, *request) for name, request in oversized(book).items()},
        "cpu seconds after a client with passages=100 has left": cpu_after_leaving(server, "/ask", ranked),
        "longest waits beside passages=100": beside(server, "/ask", ranked),
        "longest waits beside a whole book": beside(server, "/", long),
        "seconds from SIGTERM to the exit": seconds_to_exit(server, process),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("book", type=Path, help="a long English text, gzipped")
    parser.add_argument("--model", default="deepset/roberta-base-squad2")
    parser.add_argument("--code", default=".", help="the folder that holds the qajax package to run")
    options = parser.parse_args()
    book = gzip.decompress(options.book.read_bytes()).decode()[:900_000]
    with TemporaryDirectory() as folder:
        Path(folder, "book.txt").write_text(book, encoding="utf-8")
        with running_server(options.model, folder, code=options.code) as (process, port):
            print(json.dumps(measure(Server(process.pid, port), process, book), indent=2))


if __name__ == "__main__":
    main()
