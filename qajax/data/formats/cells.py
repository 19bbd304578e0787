"""Reads a table cell as text, a boolean or a list, however a tool has written it. No cell is run as code."""

import ast
import math
import re
import warnings
from typing import Any

from qajax.files.reading import parse_json

NO_VALUE = ("", "nan", "none", "null", "na", "n/a", "-")

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)
_LONGEST_NUMBER = 1000  # In bits. Python refuses to convert a much longer integer to a string.
_ITEM = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++\.?+\d*+)"""
_LIST_WITHOUT_COMMAS = re.compile(rf"\s*\[\s*{_ITEM}(?:\s+{_ITEM})++\s*\]\s*")


def as_text(value: Any) -> str | None:
    """Returns a string or a finite number as text, and None for anything else.

    Numbers are accepted because spreadsheets turn text such as "1984" into a number.
    """
    if type(value) is float and not math.isfinite(value):
        return None
    if type(value) is int and value.bit_length() > _LONGEST_NUMBER:
        return None
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (str, int, float) else None


def as_flag(value: Any) -> bool | None:
    """Returns the boolean that a cell spells, such as "yes", "F" or 1, or None if it spells neither."""
    return (
        value if isinstance(value, bool) else _FLAGS.get((as_text(value) or "").strip().casefold().removesuffix(".0"))
    )


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def by_item(value: Any) -> Any:
    """Returns an object of equally long lists as a list of objects, and any other value unchanged.

    A table may be saved by column in this way, and `datasets` stores every list of objects so.
    """
    are_lists = isinstance(value, dict) and all(isinstance(each, list) for each in value.values())
    if not are_lists or len(set(map(len, value.values()))) > 1:
        return value
    return [dict(zip(value, item, strict=True)) for item in zip(*value.values(), strict=True)]


def is_missing(value: Any) -> bool:
    return value is None or (type(value) is float and math.isnan(value))


def is_blank(value: Any) -> bool:
    """Says whether a cell is empty, or holds a placeholder for a missing value, such as "NA", "nan" or "-"."""
    return is_missing(value) or (isinstance(value, str) and value.strip().casefold() in NO_VALUE)


def parsed_cell(cell: Any) -> Any:
    """Returns the list or dict that a cell spells as JSON or as a Python literal, or else the cell unchanged."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
        return cell
    try:
        return parse_json(cell)
    except ValueError:
        pass
    spelled = cell.strip()
    # NumPy prints an array without commas, and Python would concatenate the adjacent strings.
    if _LIST_WITHOUT_COMMAS.fullmatch(cell):
        spelled = f"[{', '.join(re.findall(_ITEM, cell))}]"
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of unknown escape sequences.
            value = ast.literal_eval(_WithoutArrays().visit(ast.parse(spelled, mode="eval")))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return cell
    return value if isinstance(value, list | dict) else cell


class _WithoutArrays(ast.NodeTransformer):
    """Replaces calls to NumPy constructors in a parsed cell with their first argument.

    pandas writes the Hub's lists as `array([5], dtype=int32)`, and a number in a list as `np.int64(5)`.
    """

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_wrapper = ast.unparse(node.func).removeprefix("np.") in ("array", "int32", "int64", "float64", "str_")
        return node.args[0] if is_wrapper and node.args else node
