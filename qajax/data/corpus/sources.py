"""Reads plain text for language modelling from files or table rows. Files are read in pieces, never whole."""

import codecs
import hashlib
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from qajax.config import Config
from qajax.data.formats.in_memory import DataSource, LoadedRows, open_table, source_name
from qajax.data.splits import DataConfig, Splits, holdout_count
from qajax.errors import QajaxError, first_few, quoted
from qajax.files.buckets.copies import local_copy
from qajax.files.reading import encoding_of, existing, files_under, head_of, is_binary, pieces_of, undecodable

log = logging.getLogger(__name__)

TextPieces = Iterable[str]
"""A document's text as consecutive pieces, cut before white space where possible so that no token changes."""

_PIECE = 2**15
_UP_TO_LAST_SPACE = re.compile(r".*\S(?=\s)", re.DOTALL)


class CorpusConfig(Config):
    sequence_length: int | None = Field(default=None, ge=2)
    """Tokens per pre-training sequence. Unset, the decoder's `max_positions`."""
    column: str = "text"
    """The column of a Hub data set that holds the text."""


@dataclass(frozen=True)
class Corpus:
    """A set of documents that are read on demand: `read(number)` returns the text of each one in `numbers`."""

    source: str
    read: Callable[[int], TextPieces]
    numbers: range

    def documents(self) -> Iterator[TextPieces]:
        return map(self.read, self.numbers)

    def pieces(self) -> Iterator[str]:
        return (piece for document in self.documents() for piece in document)

    def summary(self) -> dict[str, Any]:
        return self._summary

    @cached_property
    def _summary(self) -> dict[str, Any]:
        digest, size, documents, has_text = hashlib.sha256(), 0, 0, False
        for document in self.documents():
            before = size
            for piece in document:
                content = piece.encode("utf-8", "surrogatepass")
                digest.update(content)
                size, has_text = size + len(content), has_text or not piece.isspace()
            documents += size > before
            digest.update(b"\xff")  # This byte never occurs in UTF-8, so it can separate documents.
        if not has_text:
            raise QajaxError(f"{self.source}: the corpus is empty: it has no text.")
        return {"source": self.source, "documents": documents, "bytes": size, "sha256": digest.hexdigest()}

    def hold_out(self, fraction: float) -> tuple[Self, Self]:
        """Returns (train, holdout). The holdout is the last documents, or the end of the text if there is only one."""
        read, numbers = self.read, self.numbers
        if len(numbers) == 1:
            whole = partial(read, numbers[0])
            cut = int((1 - fraction) * sum(map(len, whole())))
            read, numbers = partial(_side_of_cut, whole, cut), range(2)
        held = holdout_count(fraction, len(numbers))
        parts = (
            replace(self, read=read, numbers=numbers[:-held]),
            replace(self, source=f"{self.source} (its end)", read=read, numbers=numbers[-held:]),
        )
        if sum(any(piece.strip() for piece in part.pieces()) for part in parts) == 1:
            raise QajaxError(
                f"{self.source}: data.holdout={fraction} leaves no text on one side. Add text, or change data.holdout."
            )
        return parts


def load_corpora(data: DataConfig, config: CorpusConfig) -> Splits[Corpus]:
    train, holdout = open_corpus(data.train, config.column), None
    if isinstance(data.holdout, str):
        holdout = open_corpus(data.holdout, config.column)
    elif data.holdout:
        train, holdout = train.hold_out(data.holdout)
    splits = Splits(train, holdout, open_corpus(data.eval, config.column) if data.eval else None)
    splits.summary()  # This reads all the text, so that a decoding error is found before training starts.
    return splits


def open_corpus(source: DataSource, column: str) -> Corpus:
    """Opens a file, a folder or a table as a corpus. Each file, in order of name, or each row is one document."""
    name = source_name(source)
    if (table := open_table(source)) is not None:
        return _from_table(name, table, column)
    root, paths = existing(name), []
    for path in files_under(root, set()):
        if not is_binary(head_of(path)):
            paths.append(local_copy(path))  # A corpus is read several times.
        elif path == root:
            raise QajaxError(f"{path}: is a binary file. A corpus is plain text, which may be gzipped.")
        else:
            log.warning(f"Skipped {path}: is a binary file.")
    if not paths:
        raise QajaxError(f"{source}: the corpus is empty: it has no text files.")
    return Corpus(name, lambda number: _cut_at_spaces(_decoded(paths[number])), range(len(paths)))


def _from_table(spec: str, table: LoadedRows, column: str) -> Corpus:
    if isinstance(table.rows, dict):
        raise QajaxError(f"{spec}: a corpus needs a list with a dict for each document, and this is one dict.")
    if not len(table.rows):
        raise QajaxError(f"{spec}: the corpus is empty: it has no rows.")
    if column not in (columns := table.columns()):
        listed = first_few([*map(str, columns)], limit=12)
        raise QajaxError(f"{spec}: has no column {quoted(column)}. Set corpus.column to one of {listed}.")
    texts = table.only(column)

    def read(number: int) -> TextPieces:
        text = row[column] if isinstance(row := texts[number], dict) and column in row else False
        if not isinstance(text, str | None):
            raise QajaxError(f"{spec}, row {number}: the column {quoted(column)} does not hold text.")
        return _cut_at_spaces(text[start : start + _PIECE] for start in range(0, len(text), _PIECE)) if text else ()

    return Corpus(spec, read, range(len(texts)))


def _decoded(path: Path) -> Iterator[str]:
    line, encoding = 1, encoding_of(head_of(path))
    try:
        for text in codecs.iterdecode(pieces_of(path, _PIECE), "utf-8-sig" if encoding == "utf-8" else encoding):
            yield text
            line += text.count("\n")
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise undecodable(path, line, error.object[error.start], encoding) from None


def _cut_at_spaces(pieces: Iterable[str]) -> Iterator[str]:
    """Yields the same text in pieces that end at the end of a word, unless a piece has no white space to cut at.

    Both kinds of BPE start a new token at a space that follows a word, so such a cut changes no token.
    """
    rest = ""
    for piece in pieces:
        if len(rest) >= _PIECE // 2:
            found = _UP_TO_LAST_SPACE.match(rest)
            cut = found.end() if found else len(rest)
            yield rest[:cut]
            rest = rest[cut:]
        rest += piece
    if rest:
        yield rest


def _side_of_cut(whole: Callable[[], TextPieces], cut: int, side: int) -> Iterator[str]:
    """Yields the text before the character offset `cut` if `side` is 0, and the rest of the text if it is 1."""
    for piece in whole():
        if part := piece[max(cut, 0) :] if side else piece[: max(cut, 0)]:
            yield part
        cut -= len(piece)
