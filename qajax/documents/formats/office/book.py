"""Extracts the text of an e-book (.epub), whose chapters are HTML pages.

The converter is not used for it, since it reads 10 to the 6th as 106, and passes over a faulty chapter without a word.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from qajax.documents.document import Document, Part
from qajax.documents.formats.html import html_text
from qajax.documents.formats.images import is_image
from qajax.documents.formats.office.package import TOO_COMPLEX, Package, Refusal, resolved
from qajax.documents.formats.office.parts import skipped_in
from qajax.files.reading import decode_text, encoding_of, size_limit

_PICTURES = "Some of its pages are pictures, which are not read."
_START = "\ufdd6"
_MARK = re.compile(rf"{_START}(\d+);")
_TITLE = re.compile(rb"<title\b[^<>]*(?:/>|>[^<]*</title>)")
_STYLE_SHEET = re.compile(rb"""<link\s(?=[^<>]*\brel=["']stylesheet)[^<>]*\bhref=["']([^"'<>]*)[^<>]*>""")
_TARGET = re.compile(rb"""<(?=\w[^<>]*?\s(?:id|name)=["']([^"'<>]*))""")


def epub_document(content: bytes, name: str) -> Document:
    """Returns the title and the pages in reading order, with a part for each entry of the table of contents."""
    package = Package(content)
    main = package.tree("META-INF/container.xml").findall(".//{*}rootfile")[0].attrib["full-path"]
    book = package.tree(main)
    items = {item.get("id"): resolved(main, item.get("href", "")) for item in book.iterfind("{*}manifest/*")}
    pages = dict.fromkeys(
        items[each.get("idref")] for each in book.iterfind("{*}spine/*") if each.get("idref") in items
    )
    if "META-INF/encryption.xml" in package.names:  # It may list fonts alone.
        encrypted = package.tree("META-INF/encryption.xml").iterfind(".//{*}CipherReference")
        if any(resolved("", each.get("URI", "")) in pages for each in encrypted):
            raise Refusal("is locked by its publisher.")
    entries = [*_contents(package, book, items)] or [(str(number), page, "") for number, page in enumerate(pages, 1)]
    starts = defaultdict[str, dict[str, int]](dict)
    for index, (_, page, target) in enumerate(entries):
        starts[page][target] = index
    heading = (book.findtext(f"{{*}}metadata//{{*}}{tag}", "").strip() for tag in ("title", "creator"))
    texts, left = [" by ".join(filter(None, heading))], size_limit()
    pictures = dict.fromkeys(page for page in pages if is_image(package.read(page)))
    for page in (page for page in pages if page not in pictures):
        markup = _marked(package, page, starts[page])
        if (left := left - len(markup)) < 0:
            raise Refusal(TOO_COMPLEX)
        texts.append((f"{_START}{starts[page]['']};" if "" in starts[page] else "") + html_text(markup))
    front, *rest = _MARK.split("\n\n".join(filter(None, texts)))
    titles = (re.sub(r"(?i)\Achapter ", "", entries[int(index)][0]) for index in rest[::2])
    chapters = zip((Part(name=f"chapter {title}") for title in titles), rest[1::2], strict=True)
    return Document.of_parts([(Part(), front), *chapters], name, skipped_in(name, (_PICTURES for _ in pictures)))


def _contents(package: Package, book: Element, items: dict[str | None, str]) -> Iterator[tuple[str, str, str]]:
    """Yields the title of each entry in the table of contents, with its page and the name of its place there."""
    import turbohtml  # Only markup needs this import.

    ids = [each.get("id") for each in book.iterfind("{*}manifest/*") if "nav" in each.get("properties", "").split()]
    ids += [each.get("toc") for each in book.iterfind("{*}spine")]
    if contents := next((items[key] for key in ids if items.get(key) in package.names), None):
        # EPUB 3 has a list of links, and EPUB 2 a format of its own. The HTML parser is lenient with both.
        page = turbohtml.parse(_markup(package, contents), detect_encoding=True)
        navs = page.select(r"nav[epub\:type~=toc]") or page.select("nav")
        links = [(link.text, link.attr("href")) for nav in navs[:1] for link in nav.select("a[href]")]
        labels, places = page.select("navpoint > navlabel:first-of-type"), page.select("navpoint > content")
        links += [(label.text, place.attr("src")) for label, place in zip(labels, places, strict=False)]
        for title, address in links:
            file, _, target = (address or "").partition("#")
            yield " ".join(title.split()), resolved(contents, file), unquote(target)


def _marked(package: Package, page: str, starts: dict[str, int]) -> bytes:
    """Returns a page's markup with its style sheets inside it, and a mark before each place that starts a chapter."""

    def sheet(link: re.Match[bytes]) -> bytes:
        part = resolved(page, link[1].decode(errors="replace"))
        return b"<style>%b</style>" % package.read(part) if part in package.names else b""

    def mark(tag: re.Match[bytes]) -> bytes:
        index = starts.get(tag[1].decode(errors="replace") or "#")
        return b"<" if index is None else f"&#{ord(_START)};{index};<".encode()

    markup = _TARGET.sub(mark, _markup(package, page))
    return _STYLE_SHEET.sub(sheet, markup, count=20)


def _markup(package: Package, page: str) -> bytes:
    """Returns a page without its title, which is not shown, and in UTF-8 if it was in UTF-16."""
    markup = package.read(page)
    markup = markup if encoding_of(markup) == "utf-8" else decode_text(markup, page).encode("utf-8-sig")
    return _TITLE.sub(b"", markup, count=1)
