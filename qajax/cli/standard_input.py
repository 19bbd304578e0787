"""Reads standard input for the commands that take `-` in place of a file."""

import sys

from qajax.errors import QajaxError
from qajax.files.reading import size_limit

NAME = "standard input"


def read_standard_input() -> bytes:
    """Returns what it holds, up to one byte past the size limit, which is enough for `unpacked` to refuse it."""
    if sys.stdin is None:
        raise QajaxError(f"{NAME}: is closed.")
    return sys.stdin.buffer.read(size_limit() + 1)
