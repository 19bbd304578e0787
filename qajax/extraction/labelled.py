"""Defines `Labelled`, a document with what people have said of its fields."""

from collections.abc import Mapping
from typing import NamedTuple

from qajax.documents.document import Document, Span

FEWEST_DOCUMENTS = 3
"""A field is learned only if so many documents have it: one to leave out, and two that can share a feature."""


class Labelled(NamedTuple):
    document: Document
    """The document as `qajax text` prints it, which the spans refer to."""
    spans: Mapping[str, tuple[Span, ...]]
    """The quotes of each reviewed field, by its name. An absent field has none, and an unreviewed one has no entry.

    A field that is said to be present, with no quote, has one span: the whole document.
    """
