"""Tunes glibc's allocator for JAX on a CPU, and explains out-of-memory errors.

The tuning speeds up training, because on a CPU each step allocates gigabytes of scratch memory.
"""

import ctypes
import gc
import mmap
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from qajax.errors import QajaxError, first_line
from qajax.runtime.machine import expects_accelerator, group_limits

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h
_MADV_HUGEPAGE = 14  # Not every build of Python's mmap module has it.
_MOST_HUGE_BYTES, _MOST_KEPT_BYTES = 2**35, 3 * 2**30
_EXHAUSTED = re.compile("RESOURCE_EXHAUSTED|out of memory|bad_alloc", re.IGNORECASE)

_libc: ctypes.CDLL | None = None
"""The C library, once `keep_freed_memory` has changed its settings. None until then."""


def keep_freed_memory() -> None:
    """Stops glibc from unmapping a step's scratch memory, only to fault it in again at the next step.

    Only entry points should call it: it affects the whole process, and works best before any thread starts.
    """
    global _libc
    # An accelerator's host gains nothing from these settings, and its many threads need many malloc arenas.
    if _libc or platform.libc_ver()[0] != "glibc" or expects_accelerator():
        return
    _libc = ctypes.CDLL(None)
    _libc.mallopt(_M_MMAP_MAX, 0)
    _libc.mallopt(_M_ARENA_MAX, 1)
    _libc.mallopt(_M_TRIM_THRESHOLD, -1)
    _ask_for_huge_pages(_libc)


def is_crowded() -> bool:
    """Says whether a process that keeps its freed memory holds over 3 GiB, half its limit, or what is left."""
    if _libc is None:
        return False
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    return resident > min(_MOST_KEPT_BYTES, _memory_limit() // 2, _available_memory())


def release_if_crowded() -> None:
    """Releases freed memory to the system if the process `is_crowded`.

    Scratch buffers of several sizes leave holes in a heap that never shrinks, until it holds several times
    what any one step needs.
    """
    if _libc and is_crowded():
        _libc.malloc_trim(0)
        _ask_for_huge_pages(_libc)


@contextmanager
def without_cycle_collection() -> Iterator[None]:
    """Pauses Python's cyclic garbage collector.

    Importing JAX and loading a large data set create millions of lasting objects, which it would scan repeatedly.
    """
    # Only the thread that pauses it may restart it. Another could otherwise pause it again just after that, for good.
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def explaining_exhaustion(remedy: str) -> Iterator[None]:
    """Turns an out-of-memory error from Python or XLA into a `QajaxError` that ends with `remedy`."""
    try:
        yield
    except (MemoryError, RuntimeError, ValueError) as error:  # XLA raises either of the last two.
        if not isinstance(error, MemoryError) and not _EXHAUSTED.search(str(error)):
            raise
        raise QajaxError(f"Out of memory ({first_line(error)[:200].rstrip('.')}). {remedy}") from None


def _ask_for_huge_pages(libc: ctypes.CDLL) -> None:
    """Grows the heap in advance and marks it for transparent huge pages. Untouched addresses use no memory."""
    import resource  # Windows lacks this module, but never calls this function.

    if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
        return  # Under `ulimit -v`, even untouched addresses count against the limit.
    size = ctypes.c_size_t(min(_memory_limit() * 3 // 4, _MOST_HUGE_BYTES))
    libc.malloc.restype = ctypes.c_void_p
    if block := libc.malloc(size):
        libc.madvise(ctypes.c_void_p(block - block % mmap.PAGESIZE), size, _MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))


def _available_memory() -> int:
    """Returns the bytes of memory still available on the machine, after what other jobs are using too."""
    stated = re.search(r"MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text())
    return int(stated[1]) * 1024 if stated else _memory_limit()


@cache
def _memory_limit() -> int:
    """Returns the machine's memory in bytes, or the lower limit that a container or a job scheduler sets."""
    stated = group_limits("memory.max") + group_limits("memory.limit_in_bytes", "memory")
    return min([os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, *(int(limit) for limit in stated if limit.isdigit())])
