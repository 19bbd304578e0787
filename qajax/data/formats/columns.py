"""Matches column names as people type them, and reports what is wrong with a row."""

import re
from typing import Any

from qajax.errors import quoted


class RowError(Exception):
    """What is wrong with one row, in words that follow its place."""


def ambiguity(first: Any, second: Any, meaning: str) -> RowError:
    return RowError(f"both {quoted(first)} and {quoted(second)} could be the {meaning}. Rename or remove one")


def plain_name(key: Any) -> str:
    return re.sub(r"[\W_]", "", str(key)).casefold()
