"""Parses GloVe's text format, plain, gzipped or zipped. Each line holds a token and then its vector.

The text files of word2vec and fastText differ only by a header line, so they are accepted too.
"""

import gzip
import logging
import re
import statistics
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from io import TextIOWrapper
from itertools import chain, islice, takewhile
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from qajax.errors import QajaxError, first_few, first_line, quoted
from qajax.files.reading import GZIP_MAGIC, ZIP_MAGIC, encoding_of

log = logging.getLogger(__name__)

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_UNDECODABLE = re.compile("[\udc80-\udcff]")
_ROWS_THAT_SET_THE_WIDTH, _LONGEST_LINE = 100, 10**6


class _Line(NamedTuple):
    number: int
    fields: list[str]


def parse_vectors(path: Path, member: str, name: str) -> tuple[list[str], Float[np.ndarray, "words width"]]:
    """Returns the words in a vector file and their vectors.

    `member` selects a file inside a zip archive, and `name` identifies the source in messages.
    """
    try:
        with ExitStack() as opened:
            return _parse(_lines(_open(path, member, name, opened), name), name)
    except (OSError, EOFError, RuntimeError, UnicodeError, zlib.error, zipfile.BadZipFile) as error:
        raise QajaxError(f"{name}: cannot be read, or is damaged or cut short: {first_line(error)}.") from error


def _open(path: Path, member: str, name: str, opened: ExitStack) -> TextIOWrapper:
    stream: Any = opened.enter_context(path.open("rb"))
    if stream.peek(4).startswith(ZIP_MAGIC):
        archive = opened.enter_context(zipfile.ZipFile(stream))
        stream = opened.enter_context(archive.open(_choose_member(archive, member, name)))
    elif member:
        raise QajaxError(f"{name}: only a zip file has members to choose with #, and this is not one.")
    if stream.peek(2).startswith(GZIP_MAGIC):
        stream = opened.enter_context(gzip.open(stream))  # noqa: SIM115
    return opened.enter_context(TextIOWrapper(stream, encoding_of(stream.peek(4)), errors="surrogateescape"))


def _choose_member(archive: zipfile.ZipFile, member: str, name: str) -> str:
    # Hidden files are ignored, because macOS adds them to the archives that it makes.
    files = [each for each in archive.namelist() if not each.endswith("/") and PurePosixPath(each).name[0] != "."]
    matches = [each for each in files if member in ("", each, PurePosixPath(each).name)]
    if len(matches) != 1:
        raise QajaxError(f"{name}: choose one of its files, as in FILE.zip#MEMBER. It holds {first_few(files, 10)}.")
    return matches[0]


def _lines(text: TextIOWrapper, name: str) -> Iterator[_Line]:
    for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), start=1):
        if len(line) == _LONGEST_LINE:
            raise QajaxError(f"{name}, line {number}: is longer than {_LONGEST_LINE:,} characters, so it is no vector.")
        if not line.isascii() and _UNDECODABLE.search(line):
            raise QajaxError(f"{name}, line {number}: is not UTF-8 text. Binary vector files cannot be read.")
        # A bare str.split() would also split at no-break spaces, which some real tokens contain.
        unpadded = (line.removeprefix("\ufeff") if number == 1 else line).replace("\t", " ").strip(" \n")
        if unpadded:
            yield _Line(number, list(filter(None, unpadded.split(" "))))


def _parse(lines: Iterator[_Line], name: str) -> tuple[list[str], np.ndarray]:
    head = list(islice(lines, _ROWS_THAT_SET_THE_WIDTH))
    header = head.pop(0).fields if head and _is_header(head[0].fields) else None
    if not head:
        raise QajaxError(f"{name}: holds no word vectors.")
    width = int(header[1]) if header else statistics.mode(_count_numbers(line.fields) for line in head)
    if not width:
        raise QajaxError(f"{name}, line {head[0].number}: expected a token and then its vector, parted by spaces.")

    words: dict[str, None] = {}
    values, repeated = bytearray(), []
    with np.errstate(over="ignore"):
        for line in chain(head, lines):
            word, vector = _entry(line, width, name)
            if word in words:
                repeated.append(f"{quoted(word)} on line {line.number}")
            else:
                words[word] = None
                values += vector.tobytes()
    if repeated:
        log.warning(f"{name}: {len(repeated):,} repeated tokens keep their first vector ({first_few(repeated)}).")
    if header and int(header[0]) != (found := len(words) + len(repeated)):
        log.warning(f"{name}: its header promises {int(header[0]):,} vectors, but it holds {found:,}.")
    return list(words), np.frombuffer(values, np.float32).reshape(-1, width)


def _is_header(fields: list[str]) -> bool:
    return len(fields) == 2 and all(field.isdecimal() for field in fields)


def _count_numbers(fields: list[str]) -> int:
    """Counts the numbers at the end of a line. The first field belongs to the token, even if it is a number."""
    return len(list(takewhile(_NUMBER.fullmatch, reversed(fields[1:]))))


def _entry(line: _Line, width: int, name: str) -> tuple[str, np.ndarray]:
    """Returns the token and the vector on one line."""
    token, numbers = line.fields[:-width], line.fields[-width:]
    # A token may contain spaces, as in "route 66 0.1 0.2". A number after a space belongs to the token only if it is an
    # integer and all the vector's numbers have decimal points. Otherwise the vector has too many numbers.
    is_too_wide = any(
        _NUMBER.fullmatch(field) and not (field.isdecimal() and all("." in number for number in numbers))
        for field in token[1:]
    )
    try:
        vector = np.array(numbers, np.float32)
    except ValueError:
        vector = None
    if not token or is_too_wide or vector is None:
        count = sum(bool(_NUMBER.fullmatch(field)) for field in line.fields[1:])
        raise QajaxError(f"{name}, line {line.number}: has {count} numbers, but the file's vectors are {width} wide.")
    if not np.isfinite(vector).all():
        raise QajaxError(f"{name}, line {line.number}: holds a number that is not finite.")
    return " ".join(token), vector
