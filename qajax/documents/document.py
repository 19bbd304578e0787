"""The `Document` type, which holds a document's text and maps offsets to pages."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, eq=False)
class Document:
    text: str = field(repr=False)
    """The text that offsets refer to: a text or Markdown file's own content, or what was extracted from any other."""
    source: str | None = None
    page_starts: Sequence[int] = field(default=(), repr=False)
    is_markdown: bool = False

    def page_at(self, offset: int) -> int | None:
        """Returns the number, from 1, of the page that holds `offset`, or None if the document has no pages."""
        return bisect_right(self.page_starts, offset) or None
