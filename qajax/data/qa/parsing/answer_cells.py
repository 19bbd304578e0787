"""Parses a row's answers from any of the shapes that they are saved in. `offsets.py` then finds them in the context."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from qajax.data.formats.cells import as_list, as_text, is_blank, is_missing, parsed_cell
from qajax.data.formats.columns import RowError
from qajax.data.qa.parsing.annotations import AnnotationConventions, read_flag
from qajax.data.qa.parsing.field_names import named_fields
from qajax.data.qa.sentinels import is_sentinel
from qajax.errors import first_few, quoted

_GROUPED_DIGITS = re.compile(r"(?!\d+\.000$)[1-9]\d{0,2}(?:[,.' \u00a0\u202f]\d{3})+")

BLANK = (
    "the answer is blank, which can mean that there is none or that nobody has reached the row, so the question is "
    "unlabelled. Where there is no answer, write CANNOTANSWER in the cell, and leave the unreached rows blank"
)


class RawAnswer(NamedTuple):
    """An answer's text and start offset as the file gives them, not yet checked against the context."""

    text: str
    start: int | None
    fault: str = ""
    """Why the answer cannot be a span, whatever the context holds, or "". Its text still counts in scoring."""


class Label(NamedTuple):
    """A question's gold answers as the file gives them."""

    raw_answers: list[RawAnswer] | None
    """The answers. The list is empty for an unanswerable question, and None for an unlabelled one."""
    has_sentinel: bool = False
    """Whether the file gave a sentinel such as CANNOTANSWER as an answer. Sentinels are left out of `raw_answers`."""
    doubt: str = ""
    """Why it is uncertain whether the question has no answer or no label, or ""."""
    fault: str = ""
    """The message for a label that could not be read, or "". Its question is unlabelled."""


def read_label(fields: Mapping[str, Any], context: str, conventions: AnnotationConventions) -> Label:
    flag, is_unmarked = read_flag(fields), False
    if fields.get("detected_answers") is not None:
        raw_answers = _detected(fields["detected_answers"], context)
        raw_answers += _undetected(fields.get("answers"), raw_answers)
    elif "answer" in fields or fields.get("answers") is not None:
        starts = parsed_cell(fields.get("answer_start"))
        cell = _answer_cell(fields.get("answer", fields.get("answers")), starts, context)
        raw_answers, is_unmarked = _raw_answers(cell, starts), not isinstance(cell, list | dict)
    else:
        has_none = not flag.is_answerable if flag else conventions.found_no_answer(fields)
        return Label([] if has_none else None)

    # Some tools give an unanswerable question a single answer with empty text, at offset 0 or with no offset.
    match raw_answers:
        case [RawAnswer(text, start=None | 0, fault="")] if not text.strip():
            raw_answers = []
    if not raw_answers and flag is None:
        if conventions.is_unfinished(fields):
            return Label(None)
        if is_unmarked and not conventions.is_finished(fields):
            return Label(None, doubt=BLANK)
    real = [raw_answer for raw_answer in raw_answers if not is_sentinel(raw_answer.text, context)]
    if flag and not flag.is_answerable and real:
        raise RowError(f"{flag}, yet it has an answer")
    # A sentinel counts as an answer here, because a converter that mistakes it for a span flags the row as answerable.
    if flag and flag.is_answerable and not raw_answers:
        raise RowError(f"{flag}, yet it has no answer")
    return Label(real, has_sentinel=len(real) < len(raw_answers))


def _raw_answers(answers: Any, starts: Any) -> list[RawAnswer]:
    """Returns the answers in a text, a dict, or a list of either, each paired with its start offset."""
    if isinstance(answers, list) and all(isinstance(answer, dict) for answer in answers) and starts is None:
        return [raw_answer for answer in answers for raw_answer in _raw_answers(answer, None)]
    if isinstance(answers, dict):
        fields = named_fields(answers)
        if not fields.keys() & {"answer", "answers"}:
            raise RowError(f'an answer has no "text"; its keys are {first_few([*map(quoted, answers)]) or "none"}')
        answers, starts = fields.get("answer", fields.get("answers")), fields.get("answer_start")
    if isinstance(answers, str) and type(starts) is int:
        return [RawAnswer(answers, _offset(starts))]
    answers, starts = as_list(answers), as_list(starts)
    mismatch = ""
    if len(answers) != len(starts):
        if not all(_raw_answer("", start) == RawAnswer("", None) for start in starts):
            mismatch = f'it has {len(answers)} answers, but {len(starts)} values of "answer_start"'
        if mismatch and not answers:
            raise RowError(mismatch)
        starts = [None] * len(answers)
    raw_answers = []
    for answer, start in zip(answers, starts, strict=True):
        if isinstance(answer, dict):
            raw_answers += _raw_answers(answer, None)
        elif (text := "" if is_missing(answer) else as_text(answer)) is None:
            raise RowError(f"an answer is not text, but {type(answer).__name__}")
        else:
            raw_answers.append(RawAnswer(text, None, mismatch) if mismatch else _raw_answer(text, start))
    return raw_answers


def _raw_answer(text: str, start: Any) -> RawAnswer:
    try:
        return RawAnswer(text, _offset(start))
    except RowError as fault:
        return RawAnswer(text, None, str(fault))


def _detected(answers: Any, context: str) -> list[RawAnswer]:
    """Returns the answers in MRQA's `detected_answers` field, each at the first of its spans.

    MRQA's end offsets are inclusive, and its texts may differ in case from the characters that they span.
    """
    match parsed_cell(answers):
        case {"text": list(texts), "char_spans": list(spans)} if len(texts) == len(spans):  # The Hub's layout.
            pairs = list(zip(texts, spans, strict=True))
        case list(entries) if all(isinstance(entry, dict) for entry in entries):
            pairs = [(entry.get("text"), entry.get("char_spans")) for entry in entries]
        case _:
            raise RowError('"detected_answers" must list answers with "text" and "char_spans"')
    raw_answers = []
    for text, spans in pairs:
        match text, spans:
            case str(), [[int(start), int(last)], *_] | {"start": [int(start), *_], "end": [int(last), *_]}:
                spanned = context[start : last + 1]
                is_same = "".join(spanned.casefold().split()) == "".join(text.casefold().split())
                raw_answers.append(RawAnswer(spanned if is_same else text, _offset(start)))
            case _:
                raise RowError('each of "detected_answers" needs "text", and "char_spans" like [[4, 9]]')
    return raw_answers


def _undetected(accepted: Any, detected: list[RawAnswer]) -> list[RawAnswer]:
    """Returns the answers that MRQA accepts but gives no span for, each marked with a fault."""
    texts, listed = {raw_answer.text for raw_answer in detected}, parsed_cell(accepted) or []
    return [
        RawAnswer(text, None, 'it has "answers", but none of them is among its "detected_answers"')
        for text in map(as_text, as_list(listed))
        if text and text not in texts
    ]


def _answer_cell(cell: Any, starts: Any, context: str) -> Any:
    """Returns the answer cell, parsed if it spells a list or a dict.

    An answer can look like a list, as the footnote mark [1] does, so a cell that occurs in the context stays text.
    """
    if not isinstance(cell, str) or isinstance(starts, list):
        return parsed_cell(cell)
    if is_blank(cell) and is_blank(starts):
        # A placeholder such as NA or a dash is an empty cell, but "None" can also be a word of the context.
        is_word = re.search(rf"\b{re.escape(cell.strip())}\b", context, re.IGNORECASE) and cell.strip() not in ("", "-")
        return cell if is_word and cell != starts else ""
    is_empty_list = cell.strip() == "[]" and _offset(starts) is None
    return cell if cell.strip() in context and not is_empty_list else parsed_cell(cell)


def _offset(value: Any) -> int | None:
    """Parses an `answer_start` value. Returns None if it is blank or negative, since some tools write -1 for none."""
    if type(value) is not int:
        if is_blank(value):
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
