"""Measures the seconds from `qajax train` to its first step, with empty caches and then with full ones.

The time includes any download of the model, so run this twice. The arguments are those of `qajax train`, less --out.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from huggingface_hub.constants import HF_HOME

from benchmarks.memory.peak_memory import peak_gigabytes


def start(arguments: list[str], folder: Path, cache: Path) -> str:
    command = [sys.executable, "-m", "qajax", "train", *arguments, "train.log_every=1", "--out", str(folder)]
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "HF_HOME": HF_HOME, "JAX_LOG_COMPILES": "1"}
    started, lines = time.monotonic(), []
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        for line in run.stdout or ():
            lines.append(line)
            seconds = time.monotonic() - started
            if line.startswith("devices"):
                planned = f"planned after {seconds:.1f} s, in {peak_gigabytes(run.pid):.2f} GB"
            elif "Finished XLA compilation" in line:  # The last compilation before training is the step's.
                began = seconds
            elif line.startswith("training"):
                run.kill()
                return f"{planned}; the first step began after {began:.1f} s, and ended after {seconds:.1f} s"
    sys.exit("".join(lines))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for caches in ("cold", "warm"):
            print(f"{caches}: {start(sys.argv[1:], Path(scratch, caches), Path(scratch, 'cache'))}", flush=True)


if __name__ == "__main__":
    main()
