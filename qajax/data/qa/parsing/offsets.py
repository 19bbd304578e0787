"""Finds answers in their contexts, whatever unit their offsets were counted in. Contexts are never changed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import regex
from jaxtyping import Int

from qajax.data.formats.columns import RowError
from qajax.data.qa.parsing.answer_cells import RawAnswer
from qajax.data.qa.questions import Gold
from qajax.data.qa.word_edges import is_whole
from qajax.errors import quoted

_LINE_BREAK = re.compile("[\r\n]")
# An answer may start or end beside any uncased letter, because Arabic and Hebrew join articles and prepositions to a
# word, and an answer leaves them out.
_BESIDE_UNCASED = regex.compile(r"(?<=\p{Lo}[\p{M}\p{Lm}\p{Cf}]{0,8})|(?=\p{Lo})")
_NUMBER_MEETS_LETTER = regex.compile(r"(?<=\d)(?=\p{L})|(?<=\p{L})(?=\d)")


class OffsetUnit(NamedTuple):
    """The way a tool counts offsets: its unit for characters, and its treatment of line ends."""

    characters: str = "code points"
    line_end: str = ""
    """The line end, "LF" or "CRLF", that the tool counts for every line, or "" if it counts them as they are."""

    def __str__(self) -> str:
        return f"offset counted in {self.characters}" + (f", with {self.line_end} line ends" if self.line_end else "")

    def offsets(self, context: str) -> Int[np.ndarray, "characters"]:
        """Returns the offset of each character of `context`, counted in this unit."""
        points = np.frombuffer(context.encode("utf-32-le", "surrogatepass"), np.uint32)
        wider_from = {"code points": [], "UTF-16 units": [0x10000], "UTF-8 bytes": [0x80, 0x800, 0x10000]}
        widths = 1 + np.searchsorted(wider_from[self.characters], points, side="right")
        is_crlf = (points == ord("\n")) & (np.concatenate([[0], points[:-1]]) == ord("\r"))
        if self.line_end == "LF":
            widths -= is_crlf
        elif self.line_end == "CRLF":
            widths += (points == ord("\n")) & ~is_crlf
        return np.cumsum(widths) - widths


# The simplest unit comes first, because the earliest unit wins a tie.
_UNITS = [
    OffsetUnit(each, end) for end in ("", "LF", "CRLF") for each in ("code points", "UTF-16 units", "UTF-8 bytes")
]


class AlignedAnswer(NamedTuple):
    """An answer as a span of its context, with a description of each repair that it needed."""

    gold: Gold
    repairs: Sequence[str] = ()


class SpanAligner:
    """Finds the span of each answer in a file, and repairs offsets that are wrong or missing.

    A wrong offset can land on another occurrence of the answer's text, so answers are considered together. Each context
    gets the offset unit that fits most of its answers, and the counts over the whole file break a tie.
    """

    def __init__(self, raw_answers: Mapping[str, Sequence[RawAnswer]]) -> None:
        """Infers offset units and shifts from `raw_answers`, which has every answer of the file, by context."""
        raw_answers = {context: [c for c in unaligned if c.text.strip()] for context, unaligned in raw_answers.items()}
        self._units: dict[str, tuple[OffsetUnit, np.ndarray]] = {}
        misplaced = {
            context: wrong
            for context, unaligned in raw_answers.items()
            if (wrong := [c for c in unaligned if c.start is not None and not context.startswith(c.text, c.start)])
        }
        if misplaced:
            self._infer_units(raw_answers)
        self._shifts = {context: _shifts(context, wrong) for context, wrong in misplaced.items()}
        self._file_shifts = Counter(shift for shifts in self._shifts.values() for shift in shifts.elements())

    def place(self, raw_answer: RawAnswer, context: str) -> AlignedAnswer:
        """Returns the answer as a span of `context`, or raises `RowError` if it cannot be one."""
        text = raw_answer.text.strip()
        if not text:
            raise RowError('an answer is blank; an unanswerable question has "answers": []')
        if raw_answer.fault:
            raise RowError(raw_answer.fault)
        is_plain = text == raw_answer.text and context not in self._units
        if is_plain and raw_answer.start is not None and context.startswith(text, raw_answer.start):
            return AlignedAnswer(Gold(text, raw_answer.start))
        found = _occurrences(text, context)
        if not found:
            hint = ", except in another letter case" if text.casefold() in context.casefold() else ""
            raise RowError(f"the answer {quoted(raw_answer.text)} does not occur in the context{hint}")
        start, how = self._choose(raw_answer, context, list(found))
        changes = {how: bool(how), "spaces trimmed": text != raw_answer.text, "text respelled": found[start] != text}
        return AlignedAnswer(Gold(found[start], start), [change for change, is_made in changes.items() if is_made])

    def _infer_units(self, raw_answers: Mapping[str, Sequence[RawAnswer]]) -> None:
        votes: dict[str, Counter[OffsetUnit]] = {}
        for context, unaligned in raw_answers.items():
            has_lines = bool(_LINE_BREAK.search(context))
            if context.isascii() and not has_lines:
                continue  # Every unit gives the same offsets in this context.
            answers = [
                (c.start, _lead(c), _occurrences(c.text.strip(), context)) for c in unaligned if c.start is not None
            ]
            explained = votes[context] = Counter[OffsetUnit]()
            for unit in _UNITS:
                if unit.line_end and not has_lines:
                    explained[unit] = explained[OffsetUnit(unit.characters)]
                else:
                    offsets = unit.offsets(context)
                    explained[unit] = sum(_position(offsets, start) + lead in found for start, lead, found in answers)
        totals = {unit: sum(each[unit] for each in votes.values()) for unit in _UNITS}
        for context, own in votes.items():
            unit = max(_UNITS, key=lambda unit: (own[unit], totals[unit]))
            if unit != OffsetUnit():
                self._units[context] = unit, unit.offsets(context)

    def _choose(self, raw_answer: RawAnswer, context: str, starts: Sequence[int]) -> tuple[int, str]:
        """Returns which of the occurrences at `starts` the answer means, and a description of the repair or ""."""
        if raw_answer.start is None:
            if not (words := whole_occurrences(raw_answer.text.strip(), context)):
                raise _inside_a_word(raw_answer)
            return words[0], "no offset: found" if len(words) == 1 else "no offset: first of several occurrences taken"
        stated = converted = raw_answer.start + _lead(raw_answer)
        if context in self._units:
            unit, offsets = self._units[context]
            converted = _position(offsets, raw_answer.start) + _lead(raw_answer)
            if converted != stated and converted in starts:
                return converted, str(unit)
        if stated in starts:
            return stated, ""
        words = whole_occurrences(raw_answer.text.strip(), context)
        # A shift that several answers share, as when a heading was removed, is better evidence than nearness.
        for shifts in (self._shifts.get(context, Counter()), self._file_shifts):
            for shift, count in shifts.most_common(1) if len(starts) > 1 or not words else ():
                if count > 1 and 2 * count > shifts.total() and stated + shift in starts:
                    return stated + shift, "offset shifted"
        # An occurrence inside a word counts only if the offset is off by at most one, as when a tool counts from 1.
        if not (starts := sorted({*words, *(start for start in starts if abs(start - converted) <= 1)})):
            raise _inside_a_word(raw_answer)
        nearest = min(starts, key=lambda start: abs(start - converted))
        is_tie = 2 * converted - nearest in starts and nearest != converted
        return nearest, "offset shifted: first of two equally near occurrences taken" if is_tie else "offset shifted"


def _inside_a_word(raw_answer: RawAnswer) -> RowError:
    return RowError(
        f"the answer {quoted(raw_answer.text)} occurs only inside a word or a number, and no offset confirms that"
    )


def _lead(raw_answer: RawAnswer) -> int:
    """Returns the number of white-space characters at the start of the answer's text."""
    return len(raw_answer.text) - len(raw_answer.text.lstrip())


def _position(offsets: Int[np.ndarray, "characters"], offset: int) -> int:
    """Converts an offset in a tool's unit to the index of the last character at or before it.

    The last is taken because a character that the tool does not count has the same offset as the next one.
    """
    return int(np.searchsorted(offsets, min(offset, 2**62), side="right")) - 1


def _occurrences(text: str, context: str) -> dict[int, str]:
    """Returns the occurrences of `text` in `context`, as a dict from start offset to the matched text.

    If there is no exact match, or `text` has a line break, a match may differ in white space or in Unicode form.
    """
    found, start = {}, context.find(text)
    while start >= 0:
        found[start], start = text, context.find(text, start + 1)
    if found and not _LINE_BREAK.search(text):
        return found
    forms = dict.fromkeys([text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)])
    pattern = "|".join(r"\s+".join(map(re.escape, form.split())) for form in forms)
    return {match.start(): match[1] for match in re.finditer(f"(?=({pattern}))", context)}


def _shifts(context: str, misplaced: Iterable[RawAnswer]) -> Counter[int]:
    """Counts the shifts from stated to actual offset, among the misplaced answers whose text occurs only once."""
    occurrences = ((raw_answer, _occurrences(raw_answer.text.strip(), context)) for raw_answer in misplaced)
    return Counter(
        min(found) - (raw_answer.start or 0) - _lead(raw_answer) for raw_answer, found in occurrences if len(found) == 1
    )


def whole_occurrences(text: str, context: str) -> list[int]:
    """Returns the start of each occurrence of `text` that does not begin or end inside a word or a number.

    If there is none, one edge may fall between a digit and a letter, so that "30" is found in "30km".
    """
    inside = {start: cuts(context, start, start + len(found)) for start, found in _occurrences(text, context).items()}
    return [start for start, edges in inside.items() if not edges] or [
        start for start, edges in inside.items() if len(edges) == 1 and _NUMBER_MEETS_LETTER.match(context, edges[0])
    ]


def cuts(context: str, start: int, end: int) -> list[int]:
    """Returns those of a span's two edges that lie inside a word or a number."""
    edges = ((start, is_whole(context, start, len(context))), (end, is_whole(context, 0, end)))
    return [edge for edge, is_clean in edges if not is_clean and not _BESIDE_UNCASED.match(context, edge)]
