"""Matches column names as people type them, and reports what is wrong with a row."""

import re
from typing import Any

from qajax.errors import quoted


class RowError(Exception):
    """An error in one row. The caller puts the row's location in front of the message."""


def located(place: str, row_id: Any = None) -> str:
    """Returns where a row is, for a message. The empty `place` is that of a file's outermost JSON value."""
    return (place or "the top level") + ("" if row_id is None else f" (id {quoted(row_id)})")


def ambiguity(first: Any, second: Any, meaning: str) -> RowError:
    """Returns the error for two columns that could both be the field that `meaning` describes."""
    return RowError(f"both {quoted(first)} and {quoted(second)} could be the {meaning}. Rename or remove one")


def plain_name(key: Any) -> str:
    """Returns a column name case-folded and with only its letters and digits, for loose matching."""
    return re.sub(r"[\W_]", "", str(key)).casefold()
