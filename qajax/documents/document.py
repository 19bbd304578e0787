"""A document's text, and where a span lies in it."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class Document:
    text: str = field(repr=False)
    """What offsets count in: a text or Markdown file as it is, and what was extracted from any other."""
    source: str | None = None
    page_starts: Sequence[int] = field(default=(), repr=False)
    is_markdown: bool = False

    def page_at(self, offset: int) -> int | None:
        """Counted from 1."""
        return bisect_right(self.page_starts, offset) or None
