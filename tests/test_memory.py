import os
import platform
import subprocess
import sys

import pytest

PROGRAM = """
from pathlib import Path
from qajax.runtime import memory

def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * memory.mmap.PAGESIZE // 2**20

memory.keep_freed_memory()
scratch = b"x" * 300 * 2**20
del scratch
for limit in (2**40, 2**29):
    memory._memory_limit = lambda: limit
    memory.release_if_crowded()
    print(resident_megabytes())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator settings are glibc's")
def test_freed_memory_is_kept_until_the_machine_is_crowded():
    roomy, crowded = map(
        int, subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | {"JAX_PLATFORMS": "cpu"}).split()
    )
    assert crowded < 100 < 300 < roomy
