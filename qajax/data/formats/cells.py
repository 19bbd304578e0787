"""The text, flag or list that one cell holds, however a tool has spelled it. Nothing is evaluated."""

import ast
import math
import re
import warnings
from typing import Any

from qajax.files import parse_json

NO_VALUE = ("", "nan", "none", "null", "na", "n/a", "-")

_FLAGS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)
_LONGEST_NUMBER = 1000  # In bits. Python refuses to spell out a much longer one.
_ITEM = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++\.?+\d*+)"""
_LIST_WITHOUT_COMMAS = re.compile(rf"\s*\[\s*{_ITEM}(?:\s+{_ITEM})++\s*\]\s*")


def as_text(value: Any) -> str | None:
    """Text, or a number that a spreadsheet made of text. None for anything else."""
    if type(value) is float and not math.isfinite(value):
        return None
    if type(value) is int and value.bit_length() > _LONGEST_NUMBER:
        return None
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (str, int, float) else None


def as_flag(value: Any) -> bool | None:
    """Returns None for anything that is not a way to write true or false."""
    return (
        value if isinstance(value, bool) else _FLAGS.get((as_text(value) or "").strip().casefold().removesuffix(".0"))
    )


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def is_missing(value: Any) -> bool:
    return value is None or (type(value) is float and math.isnan(value))


def is_blank(value: Any) -> bool:
    """Says whether a cell is empty, or holds what R, pandas or a person writes for nothing."""
    return is_missing(value) or (isinstance(value, str) and value.strip().casefold() in NO_VALUE)


def parsed_cell(cell: Any) -> Any:
    """The list or dict that a cell spells in JSON or Python, or else the cell itself. Nothing is evaluated."""
    if not isinstance(cell, str) or not cell.lstrip().startswith(("[", "{")):
        return cell
    try:
        return parse_json(cell)
    except ValueError:
        pass
    spelled = cell.strip()
    if _LIST_WITHOUT_COMMAS.fullmatch(cell):  # As NumPy prints a list. Python would join its strings into one.
        spelled = f"[{', '.join(re.findall(_ITEM, cell))}]"
    try:
        with warnings.catch_warnings(action="ignore"):  # Of escapes that Python does not know.
            value = ast.literal_eval(_WithoutArrays().visit(ast.parse(spelled, mode="eval")))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return cell
    return value if isinstance(value, list | dict) else cell


class _WithoutArrays(ast.NodeTransformer):
    """pandas writes the Hub's lists as `array([5], dtype=int32)`, and a number in a list as `np.int64(5)`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_wrapper = ast.unparse(node.func).removeprefix("np.") in ("array", "int32", "int64", "float64", "str_")
        return node.args[0] if is_wrapper and node.args else node
