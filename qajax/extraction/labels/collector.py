"""Gathers labels of any layout into one `Labelled` for each document, and reports what could not be used."""

import logging
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from qajax.data.formats.columns import RowError, located
from qajax.data.qa.same_text import comparable, text_hash
from qajax.documents.document import Document, Span
from qajax.documents.passages import as_printed
from qajax.documents.reading import read_document, warn_of
from qajax.errors import QajaxError, StoreError, did_you_mean, fault_list, first_few, quoted, shortened
from qajax.extraction.fields import Field
from qajax.extraction.labelled import Labelled
from qajax.extraction.quotes import place_quote
from qajax.files.buckets.client import url_of
from qajax.files.reading import is_file

log = logging.getLogger(__name__)

_NO_NAME = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_LONGEST_URL = 1024


def find_document(written: str, named_in: str) -> Path | str | None:
    """Returns the file at a URL, or at a path relative to the file `named_in` or else to the working directory."""
    # Windows writes backslashes, and its "Copy as path" adds quotation marks.
    for spelled in (written, written.strip().strip("\"'").replace("\\", "/")):
        for folder in (Path(),) if "://" in spelled else (Path(named_in).parent, Path()):
            path = folder / os.path.expanduser(spelled)  # noqa: PTH111  (Path.expanduser raises on an unknown ~user)
            if found := _in_bucket(path):
                return found
            if os.path.isfile(path):  # noqa: PTH113  (Path.is_file raises on a name that is too long)
                return path
    return None


def _in_bucket(path: Path) -> str | None:
    """Returns the URL of the file in a bucket that `path` names, if there is one. It may be any text from a cell."""
    try:
        url = url_of(posixpath.normpath(path.as_posix()))
    except QajaxError:
        return None
    return url if url and not _NO_NAME.search(url) and len(url.encode()) <= _LONGEST_URL and is_file(url) else None


class Collector:
    """The labels of one source so far. Documents that read the same are one document, whatever their names."""

    def __init__(self, source: str, fields: Sequence[Field]) -> None:
        self.source, self.fields = source, fields
        self.faults: list[str] = []
        self._named = {comparable(field.name): [field] for field in fields}
        self._asked: dict[str, list[Field]] = defaultdict(list)
        for field in fields:
            self._asked[_as_asked(field.question)].append(field)
        self._unknown = Counter[str]()
        self._is_any_known = False
        self._files: dict[str, Document | None] = {}
        self._firsts: dict[str, Document] = {}
        self._first_of: dict[Document, Document] = {}
        self._cells: dict[Document, dict[str, tuple[list[Span], str]]] = {}
        """The spans of each document's fields, with the place in the source that first gave them."""
        self._spoiled: set[tuple[Document, str]] = set()

    def fields_called(self, called: str, question: str = "") -> list[Field]:
        """Returns the field with this name, or those with this question. What matches none is noted for a warning."""
        fields = self._named.get(comparable(called)) or self._asked.get(_as_asked(question or called), [])
        self._unknown.update([] if fields else [called])
        self._is_any_known |= bool(fields)
        return fields

    def document_at(self, written: str, place: str, advice: str = "") -> Document | None:
        """Returns the document that a row names. If it cannot be read, that is one fault however many rows name it."""
        if written not in self._files:
            self._files[written] = None
            try:
                if not (path := find_document(written, self.source)):
                    where = "beside this file or in the working directory"
                    raise RowError(f"there is no file {quoted(written)}, {where}{advice}")
                self._files[written] = document = as_printed(read_document(path))
                warn_of(document.skipped, [document])
            except StoreError:
                raise
            except (RowError, QajaxError) as error:
                self.fault(place, error)
        return self._files[written]

    def add(self, document: Document, field: Field, spans: Iterable[Span], place: str) -> None:
        """Adds quotes to a cell. No spans say that the field is absent."""
        first = self._first(document)
        spans = [span for each in spans if (span := _moved(each, document, first))]
        earlier, earlier_place = self._cells[first].setdefault(field.name, (spans, place))
        if bool(earlier) != bool(spans):
            copy = "" if first is document else f" (a copy of {first.source})"
            says = f"{quoted(field.name)} is {'present in' if spans else 'absent from'} {document.source}{copy}"
            self.spoil(document, field, place, f"it says that {says}, and {earlier_place} says the opposite")
        elif earlier is not spans:
            earlier += spans

    def spoil(self, document: Document, field: Field, place: str, cause: object) -> None:
        """Notes a fault in a cell. All of the cell is then no label, or the lost quote would count as a wrong one."""
        self._spoiled.add((self._first(document), field.name))
        self.fault(place, cause)

    def fault(self, place: str, cause: object) -> None:
        self.faults.append(f"{located(place)}: {str(cause).removesuffix('.')}.")

    def finish(self, skip_bad: bool, if_empty: str) -> list[Labelled]:
        """Returns the labels, or raises one error for all faults. `if_empty` says how to give a label."""
        labelled = [each for each in map(self._labelled, self._cells) if each.spans]
        if self.faults and not (skip_bad and labelled):
            raise QajaxError(fault_list(self.source, self.faults))
        unknown = first_few([quoted(called) for called, _ in self._unknown.most_common()], 3)
        if self._unknown and not self._is_any_known:
            raise QajaxError(f"{self.source}: nothing matches a field's name or question: {unknown}. {self._nearest()}")
        if not labelled:
            raise QajaxError(f"{self.source}: holds no labels. {if_empty}")
        if self.faults:
            log.warning(fault_list(f"{self.source}: skipped {len(self.faults):,}", self.faults))
        if self._unknown:
            log.warning(f"{self.source}: left out labels that match no field ({self._unknown.total():,}): {unknown}.")
        if copies := [
            f"{each.source} of {first.source}" for each, first in self._first_of.items() if each.source != first.source
        ]:
            log.warning(f"{self.source}: copies count as one document: {first_few(copies, 3)}.")
        return labelled

    def _first(self, document: Document) -> Document:
        if document not in self._first_of:
            self._first_of[document] = first = self._firsts.setdefault(text_hash(document.text), document)
            self._cells.setdefault(first, {})
        return self._first_of[document]

    def _labelled(self, document: Document) -> Labelled:
        spans, whole = {}, (0, len(document.text))
        for name, (found, _) in self._cells[document].items():
            if (document, name) not in self._spoiled:
                # A quote says more than a bare "yes" does.
                spans[name] = tuple(dict.fromkeys([span for span in found if span != whole] or found))
        return Labelled(document, spans)

    def _nearest(self) -> str:
        """Returns a sentence on the pair of a label's question and a field's that are most alike."""
        known = [text for field in self.fields for text in (field.name, field.question)]
        for called, _ in self._unknown.most_common(100):
            if hint := did_you_mean(shortened(called, 300), known):
                return f"The nearest is {quoted(called)}.{hint}"
        return f"The fields are {first_few([f'{quoted(each.name)} ({each.question})' for each in self.fields], 3)}."


def _as_asked(question: str) -> str:
    return comparable(question).rstrip("?.:")


def _moved(span: Span, copy: Document, first: Document) -> Span | None:
    """Returns the span in `first` of a quote from a copy, whose spacing or letter case may differ."""
    if copy.text == first.text:
        return span
    if span == (0, len(copy.text)):
        return 0, len(first.text)
    return place_quote(first.text, copy.text[slice(*span)], near=span[0])
