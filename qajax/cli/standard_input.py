"""Reads standard input for the commands that take `-` in place of a file."""

import sys

from qajax.errors import QajaxError
from qajax.files import size_limit, too_large

NAME = "standard input"


def read_standard_input() -> bytes:
    if sys.stdin is None:
        raise QajaxError(f"{NAME}: is closed.")
    if len(content := sys.stdin.buffer.read(size_limit() + 1)) > size_limit():
        raise too_large(NAME)
    return content
