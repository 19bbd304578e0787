"""A row's answers, from any of the shapes that they are saved in. Nothing here is checked against the context."""

import ast
import math
import re
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from qajax.data.field_names import RowError, named_fields
from qajax.errors import first_few, quoted
from qajax.files import parse_json

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NO_VALUE = ("", "nan", "none", "null", "na", "n/a", "-")
_LONGEST_NUMBER = 1000  # In bits. Python refuses to spell out a much longer one.
_GROUPED_DIGITS = re.compile(r"(?!\d+\.000$)[1-9]\d{0,2}(?:[,.' \u00a0\u202f]\d{3})+")
_ITEM = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++\.?+\d*+)"""
_LIST_WITHOUT_COMMAS = re.compile(rf"\s*\[\s*{_ITEM}(?:\s+{_ITEM})++\s*\]\s*")


class Claim(NamedTuple):
    """An answer as the file has it."""

    text: str
    start: int | None


def read_claims(fields: Mapping[str, Any], context: str) -> list[Claim] | None:
    """Empty for an unanswerable question, and None for an unlabelled one."""
    is_impossible = _flag(fields.get("is_impossible"))
    if fields.get("detected_answers") is not None:
        claims = _detected(fields["detected_answers"], context)
        if not claims and fields.get("answers"):
            raise RowError('it has "answers", but none of them is among its "detected_answers"')
    elif "answer" in fields or fields.get("answers") is not None:
        starts = parsed_cell(fields.get("answer_start"))
        claims = _claims(_answer_cell(fields.get("answer", fields.get("answers")), starts, context), starts)
    else:
        return [] if is_impossible else None

    # Tools fill an unanswerable question's one slot with no text, at 0 or at no offset.
    if len(claims) == 1 and not claims[0].text.strip() and not claims[0].start:
        claims = []
    if any(not claim.text.strip() for claim in claims):
        raise RowError('an answer is blank; an unanswerable question has "answers": []')
    if is_impossible and claims:
        raise RowError('"is_impossible" is true, yet it has an answer')
    if is_impossible is False and not claims:
        raise RowError('"is_impossible" is false, yet it has no answer')
    return claims


def as_text(value: Any) -> str | None:
    """Text, or a number that a spreadsheet made of text. None for anything else."""
    if type(value) is float and not math.isfinite(value):
        return None
    if type(value) is int and value.bit_length() > _LONGEST_NUMBER:
        return None
    if type(value) is float and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (str, int, float) else None


def _claims(answers: Any, starts: Any) -> list[Claim]:
    if isinstance(answers, list) and all(isinstance(answer, dict) for answer in answers) and starts is None:
        return [claim for answer in answers for claim in _claims(answer, None)]
    if isinstance(answers, dict):
        fields = named_fields(answers)
        if not fields.keys() & {"answer", "answers"}:
            raise RowError(f'an answer has no "text"; its keys are {first_few([*map(quoted, answers)]) or "none"}')
        answers, starts = fields.get("answer", fields.get("answers")), fields.get("answer_start")
    if isinstance(answers, str) and type(starts) is int:
        return [Claim(answers, _offset(starts))]
    answers = answers if isinstance(answers, list) else [answers]
    starts = starts if isinstance(starts, list) else [starts]
    if all(_offset(start) is None for start in starts):
        starts = [None] * len(answers)
    if len(answers) != len(starts):
        raise RowError(f'it has {len(answers)} answers, but {len(starts)} values of "answer_start"')
    claims = []
    for answer, start in zip(answers, starts, strict=True):
        if isinstance(answer, dict):
            claims += _claims(answer, None)
        elif (text := "" if is_missing(answer) else as_text(answer)) is None:
            raise RowError(f"an answer is not text, but {type(answer).__name__}")
        else:
            claims.append(Claim(text, _offset(start)))
    return claims


def _detected(answers: Any, context: str) -> list[Claim]:
    """MRQA's. Its ends are inclusive, and its texts may differ in case from the characters that they span."""
    match parsed_cell(answers):
        case {"text": list(texts), "char_spans": list(spans)} if len(texts) == len(spans):  # The Hub's copy.
            pairs = list(zip(texts, spans, strict=True))
        case list(entries) if all(isinstance(entry, dict) for entry in entries):
            pairs = [(entry.get("text"), entry.get("char_spans")) for entry in entries]
        case _:
            raise RowError('"detected_answers" must list answers with "text" and "char_spans"')
    claims = []
    for text, spans in pairs:
        match text, spans:
            case str(), [[int(start), int(last)], *_] | {"start": [int(start), *_], "end": [int(last), *_]}:
                spanned = context[start : last + 1]
                is_same = "".join(spanned.casefold().split()) == "".join(text.casefold().split())
                claims.append(Claim(spanned if is_same else text, _offset(start)))
            case _:
                raise RowError('each of "detected_answers" needs "text", and "char_spans" like [[4, 9]]')
    return claims


def _answer_cell(cell: Any, starts: Any, context: str) -> Any:
    """An answer can look like a literal, as the footnote mark [1] does. Then the context has it word for word."""
    if not isinstance(cell, str) or isinstance(starts, list):
        return parsed_cell(cell)
    if cell == starts and cell.strip().casefold() in _NO_VALUE:
        return ""  # R and pandas fill both empty cells with the same mark.
    is_empty_list = cell.strip() == "[]" and _offset(starts) is None
    return cell if cell.strip() in context and not is_empty_list else parsed_cell(cell)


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


def is_missing(value: Any) -> bool:
    return value is None or (type(value) is float and math.isnan(value))


def _offset(value: Any) -> int | None:
    """None where there is none, which some tools write as -1."""
    if type(value) is not int:
        if is_missing(value) or str(value).strip().casefold() in _NO_VALUE:
            return None
        text = (as_text(value) or "").strip()
        if isinstance(value, str) and _GROUPED_DIGITS.fullmatch(text):
            text = re.sub(r"\D", "", text)
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            number = math.nan
        if not number.is_integer():
            raise RowError(f'"answer_start" must be a whole number, not {quoted(value)}')
        value = int(number)
    return value if value >= 0 else None


def _flag(value: Any) -> bool | None:
    if is_missing(value) or isinstance(value, bool):
        return None if is_missing(value) else value
    spelled = (as_text(value) or "?").strip().casefold().removesuffix(".0") if value != "" else ""
    if spelled and spelled not in _FLAGS:
        raise RowError(f'"is_impossible" must be true or false, not {quoted(value)}')
    return _FLAGS.get(spelled)
