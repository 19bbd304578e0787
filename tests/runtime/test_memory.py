import os
import platform
import subprocess
import sys

import pytest

PROGRAM = """
import os, sys
from pathlib import Path
from qajax.runtime import memory

def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * memory.mmap.PAGESIZE // 2**20

memory.keep_freed_memory()
scratch = b"x" * 300 * 2**20
del scratch
assert 0 < memory._available_memory() < os.sysconf("SC_PHYS_PAGES") * memory.mmap.PAGESIZE
memory._memory_limit = memory._available_memory = lambda: 2**40
for size in (2**40, int(sys.argv[2])):
    setattr(memory, sys.argv[1], lambda: size)
    memory.release_if_crowded()
    print(resident_megabytes())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator settings are glibc's")
@pytest.mark.parametrize(("measure", "size"), [("_memory_limit", 2**29), ("_available_memory", 2**28)])
def test_freed_memory_is_kept_until_the_machine_is_crowded(measure, size):
    command = [sys.executable, "-c", PROGRAM, measure, str(size)]
    roomy, crowded = map(int, subprocess.check_output(command, env=os.environ | {"JAX_PLATFORMS": "cpu"}).split())
    assert crowded < 100 < 300 < roomy
