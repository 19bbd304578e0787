"""Parses the spans that annotation tools save, and finds the text of those that are saved as offsets alone."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from qajax.data.formats.cells import as_text
from qajax.data.formats.columns import RowError
from qajax.data.qa.parsing.offsets import OffsetUnit, cuts
from qajax.errors import quoted

_WHOLE_NUMBER = re.compile(r"(-?[0-9]{1,15})(?:\.0)?")


class Span(NamedTuple):
    """A selection in a text, with its offsets in the tool's own unit."""

    start: Any
    end: Any
    text: str | None
    """The selected text, if the tool saved it."""
    labels: tuple[Any, ...]


def as_span(value: Any) -> Span | None:
    """Returns the span that `value` is in any tool's form, or None."""
    match value:
        case [start, end, str(label)]:
            return _textless(start, end, (label,))
        case {"start": start, "text": str(text)}:
            # A selection in HTML has `startOffset`, and its `start` is an XPath instead of an offset.
            return Span(None if "startOffset" in value else start, None, text, _labels(value))
        case {"start": start, "end": end} | {"start_offset": start, "end_offset": end} if "startOffset" not in value:
            return _textless(start, end, _labels(value))
    return None


def _textless(start: Any, end: Any, labels: tuple[Any, ...]) -> Span | None:
    offsets = [_WHOLE_NUMBER.fullmatch(as_text(offset) or "") for offset in (start, end)]
    return Span(int(offsets[0][1]), int(offsets[1][1]), None, labels) if offsets[0] and offsets[1] else None


def _labels(span: dict[str, Any]) -> tuple[Any, ...]:
    labels = span["labels"] if isinstance(span.get("labels"), list) else [span.get("label")]
    return tuple(label for label in labels if isinstance(label, str | int))


class SpanReader:
    """Turns a file's spans into answers.

    A tool's unit depends on its release, and on whether a span was drawn in the browser or imported. With no text to
    check the offsets against, the unit in which most of the file's spans are whole words is taken.
    """

    def __init__(self, spans: Iterable[tuple[Span, str]], usual: str) -> None:
        """Infers the unit from each span and its context. The tool's `usual` characters win a tie."""
        orders = dict.fromkeys([usual, "code points", "UTF-16 units"])
        self._units = [OffsetUnit(characters, line_end) for line_end in ("", "LF") for characters in orders]
        self._offsets: tuple[str, list[np.ndarray]] | None = None
        fits = [self._fits(span, context) for span, context in spans if span.text is None]
        self._best = int(np.argmax(np.sum(fits, axis=0))) if fits else 0

    def answer(self, span: Span, context: str) -> tuple[dict[str, Any], str]:
        """Returns the span's text and start, and a description of the repair or ""."""
        if span.text is not None:
            # Label Studio escapes a line break within a selection.
            text = span.text if span.text in context else span.text.replace("\\n", "\n")
            return {"text": text, "start": span.start}, ""
        readings, fits = self._readings(span, context), self._fits(span, context)
        chosen, place = readings[self._best], f"the span from {quoted(span.start)} to {quoted(span.end)}"
        if any(fits) and not fits[self._best]:
            raise RowError(
                f"{place} is {quoted(context[readings[fits.index(True)]])} with its {self._units[fits.index(True)]}, "
                f'but the file\'s other spans have their {self._units[self._best]}. Give the span its "text"'
            )
        if not context[chosen].strip():
            raise RowError(f"{place} is empty, or is not within the context's {len(context):,} characters")
        if edges := cuts(context, chosen.start, chosen.stop):
            # An annotator may miss one edge of a word. If both edges are wrong, the text has moved under the span.
            if len(edges) > 1 or context[chosen] != context[chosen].strip():
                raise RowError(
                    f"{place} is {quoted(context[chosen])}, which starts and ends in the wrong places. "
                    'Correct it if the context has changed since, or else give the span its "text"'
                )
            return {"text": context[chosen], "start": chosen.start}, "no text: the offsets cut a word"
        is_converted = (chosen.start, chosen.stop) != (span.start, span.end)
        is_uncertain = any(is_fit and reading != chosen for reading, is_fit in zip(readings, fits, strict=True))
        repair = str(self._units[self._best]) if is_converted or is_uncertain else ""
        return {"text": context[chosen], "start": chosen.start}, repair

    def _fits(self, span: Span, context: str) -> list[bool]:
        """Says for each unit whether the span is whole words in it."""
        return [
            bool(context[each].strip()) and not cuts(context, each.start, each.stop)
            for each in self._readings(span, context)
        ]

    def _readings(self, span: Span, context: str) -> list[slice]:
        """Returns the span in each unit. The slice is empty where an offset is out of range or inside a character."""
        if self._offsets is None or self._offsets[0] != context:
            # The added character gives the end of the context an offset.
            self._offsets = context, [unit.offsets(context + " ") for unit in self._units]
        readings = []
        for offsets in self._offsets[1]:
            start, end = (int(np.searchsorted(offsets, edge, "right")) - 1 for edge in span[:2])
            is_exact = start >= 0 and end >= 0 and (int(offsets[start]), int(offsets[end])) == span[:2]
            readings.append(slice(start, end) if is_exact else slice(0, 0))
        return readings
