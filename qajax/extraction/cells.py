"""Defines `Cell`, which is what one document says of one field, and the `Value`s that it quotes."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["found", "absent", "unreadable"]


@dataclass(frozen=True)
class Value:
    """A quote, which is the slice `[start:end]` of the text that `qajax text` prints."""

    text: str
    start: int | None
    end: int | None
    """Both are None only for words that a person typed, and that have not been found in the document."""
    page: int | None
    """The page or slide on which the quote starts, counted from 1, if the document has pages or slides."""
    confidence: float
    """The confidence that the quote is right, from 0 to 1."""
    value: str | float | None = None
    """The ISO date or the number that the quote states, if its field is a date or an amount and it is unambiguous."""
    part: str | None = None
    """The name of the part in which the quote starts, such as "page 3", "sheet Prices" or "chapter Winter"."""
    ocr: bool = False
    """Whether the quote is from a page that was read by OCR, and so may be misread."""

    @property
    def span(self) -> tuple[int, int] | None:
        return None if self.start is None or self.end is None else (self.start, self.end)


@dataclass(frozen=True, kw_only=True)
class Cell:
    """What one document says of one field. It is one line of a `.jsonl` table."""

    source: str | None
    field: str
    status: Status
    values: tuple[Value, ...] = ()
    """The quotes, best first. Only a cell that is "found" has any."""
    confidence: float | None = None
    """The confidence that the first quote is right, or that the field is indeed absent."""
    calibrated: bool = False
    """Whether the confidences are probabilities, fitted to labels of this field. If not, they only rank the cells."""
    needs_review: bool = True
    """Whether the cell is doubtful. With a `precision`, the other cells are right at least that often."""
    reviewed: bool = False
    """Whether a person has confirmed or corrected the cell. Only then is it a label."""
    cause: str | None = None
    """Why the document, or a part of it, could not be read."""
    candidates: tuple[Value, ...] = ()
    """The next best quotes, which were not confident enough to be values."""
