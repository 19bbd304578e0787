"""Runs `qajax` with this script's arguments, and then prints its CPU time and peak memory."""

import re
import sys
import time
from pathlib import Path


def peak_gigabytes(process: int | str = "self") -> float:
    """Returns a process's peak resident memory, on Linux only. `getrusage` would count the parent's memory too."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0]) * 1024 / 1e9


if __name__ == "__main__":
    from qajax.cli import main

    try:
        main(sys.argv[1:])
    finally:
        print(f"{time.process_time():.1f} s of CPU, peak {peak_gigabytes():.2f} GB")
