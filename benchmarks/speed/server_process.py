"""Runs `qajax serve` for a benchmark."""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile


@contextmanager
def running_server(*arguments: str, code: str | None = None) -> Iterator[tuple[subprocess.Popen[str], int]]:
    """Yields a server that is ready, and its port. `code` is a folder that holds another qajax package to run."""
    command = [sys.executable, "-m", "qajax", "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=code) as server:
        try:
            assert server.stderr
            log = "".join(takewhile(lambda line: line != "Ready.\n", server.stderr))
            if not (address := re.search(r"127.0.0.1:(\d+)", log)):
                raise RuntimeError(log)
            threading.Thread(target=sys.stderr.writelines, args=(server.stderr,), daemon=True).start()
            yield server, int(address[1])
        finally:
            server.kill()
