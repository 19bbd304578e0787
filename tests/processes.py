"""Starts the command line in real processes, alone or as two hosts, and compares the runs that they leave."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import jax
import pytest

import qajax
from qajax.files.store import open_store

_MAIN = "from qajax.cli import main; main()"


@contextmanager
def started(*arguments, devices=1, prelude="", environment=os.environ, pipesize=-1):
    """Yields the running command, and ends it with SIGKILL if it outlives the block."""
    command = [sys.executable, "-c", prelude + _MAIN, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "pipesize": pipesize}
    with subprocess.Popen(command, env=environment | {"JAX_NUM_CPU_DEVICES": str(devices)}, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def two_hosts(*arguments, folder, second=(), devices=1, ranks=(0, 1), environments=(os.environ, os.environ)):
    """Yields two processes that train together. Only the first is given `folder`, and only the other `second`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        command = ["train", *arguments, "--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", 2]
    # The second has a folder of its own, as a host with no shared disk would. A bucket is the same for both.
    other = folder if isinstance(folder, str) else folder.with_name("untouched")
    hosts = zip([("--out", folder), ("--out", other, *second)], ranks, environments, strict=True)
    with ExitStack() as stack:
        yield [
            stack.enter_context(started(*command, *own, "--process-id", rank, devices=devices, environment=environment))
            for own, rank, environment in hosts
        ]


def ended(process):
    out, err = process.communicate(timeout=600)
    return process.returncode, out, err


def wait_for(process, start):
    """Reads standard error up to the first line that begins with `start`, and leaves the rest in the pipe."""
    seen = []
    for line in map(bytes.decode, process.stderr.buffer.raw):
        if line.startswith(start):
            return line
        seen.append(line)
    pytest.fail("".join(seen))


def assert_identical(folder, other):
    assert _logged(folder) == _logged(other)
    for checkpoint in ("best", "latest"):
        assert _bits(folder, checkpoint) == _bits(other, checkpoint)
    assert _text(folder, "predictions.jsonl") == _text(other, "predictions.jsonl")


def _text(folder, name):
    return (open_store(folder) / name).read().read_text()


def _logged(folder):
    rows = map(json.loads, _text(folder, "metrics.jsonl").splitlines())
    return [(row["step"], row["split"], row.get("loss", row.get("score"))) for row in rows]


def _bits(folder, checkpoint):
    return jax.tree.map(lambda leaf: (leaf.dtype, leaf.shape, leaf.tobytes()), qajax.load(folder, checkpoint).params)
