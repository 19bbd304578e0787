"""Edits the parts of an office file: XML in a zip, or the streams of the container that Office used before it."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

LOCKED = "is locked. Save a copy without its password."
TOO_COMPLEX = (
    "is past the limits on an office file's size and nesting, in which the empty cells between a sheet's far corners "
    "count too. Split it, or save it as CSV or PDF."
)
SHIFTS = {"superscript": "sup", "subscript": "sub"}
LINK = "{http://schemas.openxmlformats.org/officeDocument/2006/relationships}id"

# These are the converter's own limits. Checking them first saves parsing a part that it would refuse.
_LARGEST_PART, _MOST_ELEMENTS = 2**27, 2_000_000
_STRICT = re.compile(rb"""(?<==["'])http://purl\.oclc\.org/ooxml/(\w+)/""")
_MEDIA = re.compile(r"(?:\A|/)(?:media|embeddings|Pictures)/")


class Refusal(Exception):  # noqa: N818
    """The cause for which a file is not read, to follow its name."""


class Package:
    def __init__(self, content: bytes) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(content))
        self._edited: dict[str, bytes] = {}
        self._links: dict[str, Element] = {}
        self.names = dict.fromkeys(self._archive.namelist()).keys()

    def read(self, part: str) -> bytes:
        if part not in self.names:
            raise ValueError(f"its part {part} is missing")
        if (member := self._archive.getinfo(part)).flag_bits & 1:
            raise Refusal(LOCKED)
        if member.file_size > _LARGEST_PART:
            raise Refusal(TOO_COMPLEX)
        return self._archive.read(member)

    def tree(self, part: str) -> Element:
        """Parses a part, or raises an error. The converter would pass over a faulty one without a word."""
        xml = _STRICT.sub(rb"http://schemas.openxmlformats.org/\1/2006/", self.read(part))
        if xml.count(b"</") + xml.count(b"/>") > _MOST_ELEMENTS:
            raise Refusal(TOO_COMPLEX)
        try:
            root = ElementTree.fromstring(xml)
        except ElementTree.ParseError as error:
            raise ValueError(f"its part {part} is not valid XML: {error}") from None
        if b"Requires=" in xml:
            # The attribute names a prefix, which is not written out again. Without it, the first choice is taken.
            for choice in root.iterfind(".//{*}Choice"):
                choice.attrib.clear()
        return root

    def put(self, part: str, root: Element) -> None:
        self._edited[part] = ElementTree.tostring(root, "unicode").encode()

    @contextmanager
    def edited(self, part: str) -> Iterator[Element]:
        yield (root := self.tree(part))
        self.put(part, root)

    def linked(self, part: str, *kinds: str) -> dict[str | None, str]:
        """Returns the parts of these kinds to which a part of an Office file links, by the links' ids.

        Programs leave links to parts that they did not write, so such a link is passed over.
        """
        folder, file = posixpath.split(part)
        if (links := posixpath.join(folder, "_rels", f"{file}.rels")) not in self.names:
            return {}
        if links not in self._links:
            self._links[links] = self.tree(links)
        return {
            link.get("Id"): target
            for link in self._links[links]
            if link.get("Type", "").rpartition("/")[2] in kinds
            and (target := resolved(part, link.get("Target", ""))) in self.names
        }

    def main_part(self, usual: str) -> str:
        return next(iter(self.linked("", "officeDocument").values()), usual)

    def packed(self) -> bytes:
        """Returns the file for the converter. Pictures and films are empty, or they would count towards its limit."""
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            for part in self.names:
                archive.writestr(part, b"" if _MEDIA.search(part) else self._edited.get(part) or self.read(part))
        return content.getvalue()


@contextmanager
def edited_stream(file: io.BytesIO, *names: str) -> Iterator[bytearray]:
    """Yields the first of the named streams that an old Office file has, and writes it back at the same length."""
    import olefile  # Only these files need this import.

    container = olefile.OleFileIO(file, raise_defects=olefile.DEFECT_INCORRECT)
    name = next(filter(container.exists, names), names[0])
    yield (stream := bytearray(container.openstream(name).read()))
    container.write_stream(name, bytes(stream))


def resolved(part: str, link: str) -> str:
    """Returns the name of the part that a link in `part` leads to."""
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(part), unquote(link))).lstrip("/")


def local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def blank(element: Element) -> None:
    """Makes an element one that holds nothing and means nothing. The text that follows it stays."""
    tail = element.tail
    element.clear()
    element.tag, element.tail = "blank", tail


def is_on(value: str | None) -> bool:
    return value not in (None, "0", "false", "off")
