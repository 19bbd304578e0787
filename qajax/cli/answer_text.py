"""Words an answer, a decline and what could not be read, for a person."""

from collections.abc import Mapping, Sequence
from typing import Any

from qajax.documents.document import Skipped, pages_by_cause, place_in_words
from qajax.errors import first_few, shortened
from qajax.terminal.text import columns

Row = dict[str, Any]
"""The fields of an `Answer`, as JSON has them, after its question's `id` and `question`."""

_DECLINED = "The documents do not answer this."
_DECLINED_BY_ONE = "The document does not answer this."
_DECLINED_IN_PART = "No answer was found in what could be read."
_MOST_SKIPPED, _LONGEST_NAME, _LONGEST_CAUSE = 5, 200, 300


def answer_text(answer: Row) -> str:
    if answer["answer"] is None:
        declined = _DECLINED_IN_PART if answer["skipped"] else _DECLINED_BY_ONE if answer["source"] else _DECLINED
        lines = [_one_line(answer["reason"] or declined)]
        if answer["skipped"]:
            lines += ["Not read:", *(f"  {line}" for line in skipped_lines(answer["skipped"], _MOST_SKIPPED))]
    else:
        meaning = "the chance that it is right" if answer["calibrated"] else "uncalibrated, so not a probability"
        lines = [_one_line(answer["answer"]), "", f"  {_one_line(answer['sentence'])}", f"  {_place(answer)}"]
        lines.append(f"  confidence {answer['confidence']:.2f} ({meaning})")
    if candidates := answer.get("candidates"):
        rows = [(f"{span['confidence']:.2f}", _one_line(span["text"]), _place(span)) for span in candidates]
        lines += ["", columns([("confidence", "answer", "place"), *rows], numeric=(0,))]
    return "\n".join(lines)


def listed_text(answer: Row, names_document: bool, names_question: bool) -> str:
    """Returns the text of one answer among several, under a line that says which it is."""
    heading = [f"{_name(answer['source'])}:"] if names_document else []
    heading += [f"{answer['id']}. {answer['question']}"] if names_question else []
    return f"{' '.join(heading)}\n{answer_text(answer)}"


def skipped_lines(skipped: Sequence[Mapping[str, Any]], limit: int) -> list[str]:
    """Returns a short line for each of the first `limit` files and causes, and then one that counts the rest."""
    pages = pages_by_cause(Skipped(**each) for each in skipped)
    lines = []
    for (source, cause), numbers in list(pages.items())[:limit]:
        where = f", page{'s' if numbers[1:] else ''} {first_few(numbers, 10)}" if numbers else ""
        lines.append(_one_line(f"{shortened(source, _LONGEST_NAME)}{where}: {shortened(cause, _LONGEST_CAUSE)}"))
    return lines if len(pages) <= limit else [*lines, f"and {len(pages) - limit:,} more"]


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _place(span: Mapping[str, Any]) -> str:
    place = _one_line(place_in_words(span["part"], span["ocr"]))
    return f"{_name(span['source'])}{place and ', '}{place}, characters {span['start']} to {span['end']}"


def _name(source: str) -> str:
    return source.replace("\n", "\\n")  # A file's name must not be able to start a line of its own.
