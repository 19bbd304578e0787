"""Extracts the text that a browser shows of an HTML page. The chapters of e-books are read here too."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from qajax.documents.formats.styles import hides, sheet_declarations, style_of
from qajax.documents.formats.tables import Cell, table_text
from qajax.documents.formats.typography import FORMULAS, formula, plain, shifted, spelled

_UNSEEN = {
    *("annotation", "annotation-xml", "audio", "canvas", "datalist", "desc", "iframe", "metadata", "noembed"),
    *("noframes", "noscript", "rp", "rt", "script", "style", "template", "video"),
}
_STRUCK_OUT = {"del", "s", "strike"}
_LINES = {"dd", "dt", "legend", "li", "option", "text"}
_BLOCKS = {
    *("address", "article", "aside", "blockquote", "caption", "center", "details", "dialog", "div", "dl", "fieldset"),
    *("figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hr", "main", "menu"),
    *("nav", "ol", "p", "pre", "section", "summary", "textarea", "title", "ul"),
}
_SPACED = {"button", "label", "select"}
_TYPED_INPUTS = {"text", "number", "date", "time", "email", "tel", "url"}
_CLICKED = {"a", "button", "dt", "h1", "h2", "h3", "h4", "h5", "h6", "label"}
_SHIFTS = {"super": "sup", "sub": "sub"}
_OWN_LINE = {"block", "flex", "grid", "list-item", "table", "table-row"}
_OPENS_ON_A_CLICK = re.compile(r"collaps|accordion|spoiler|toggle|faq|\btab-?(?:pane|content)", re.IGNORECASE)
_SPACE = re.compile(r"[ \t\r\n\f]+")
_XHTML = b"http://www.w3.org/1999/xhtml"
_SELF_CLOSED = re.compile(rb"<(?!br\b)([a-z]\w*+)([^<>]*)/>")
_END_OF_LINE = "\0"
"""Ends a line unless it has just ended. The parser lets no null character through, so none is in the text itself."""
_END_OF_PART = "\ufdd5"


def html_text(markup: bytes | str, encoding: str | None = None) -> str:
    """Returns a page's visible text, with a blank line between blocks.

    The parser follows the HTML standard, which settles the encoding of bytes and the nesting of faulty tags.
    `encoding` is what a mail's header says, and outranks the page's own declaration.
    """
    import turbohtml  # Only markup needs this import.

    if isinstance(markup, bytes) and _XHTML in markup[:4096]:
        # XHTML may close any element in its start tag. To an HTML parser the rest of the page would be inside it.
        markup = _SELF_CLOSED.sub(rb"<\1\2></\1>", markup)
    page = turbohtml.parse(markup, encoding=encoding, detect_encoding=True, positions=False, scripting=True)
    return _tidy(_Walk(page).text())


def _tidy(text: str) -> str:
    text = re.sub(r"[ \t]+", " ", spelled(plain(text)))
    text = re.sub(r"[ \n\0]{2,}|\0", _one_gap, text)
    return text.strip()


def _one_gap(gap: re.Match[str]) -> str:
    return "\n\n" if gap[0].count("\n") > 1 else "\n" if gap[0].strip(" ") else " "


class _Walk:
    """Collects the text under a node. It keeps its own stack, since a page can nest deeper than Python can recurse."""

    def __init__(self, page: Any) -> None:
        import turbohtml

        self._text_type, self._element_type = turbohtml.Text, turbohtml.Element
        self._waiting: list[Any] = [*reversed(page.children)]
        self._outputs: list[list[str]] = [[]]
        self._tables: list[list[list[Cell]]] = []
        self._preformatted = 0
        self._declarations = sheet_declarations(page)
        self._controlled = {
            name for each in page.select("[aria-controls]") for name in (each.attr("aria-controls") or "").split()
        }

    def text(self) -> str:
        while self._waiting:
            node = self._waiting.pop()
            if isinstance(node, str):
                self._outputs[-1].append(node)
            elif isinstance(node, self._text_type):
                self._outputs[-1].append(node.text if self._preformatted else _SPACE.sub(" ", node.text))
            elif isinstance(node, self._element_type):
                self._enter(node)
            elif callable(node):
                node()
        return "".join(self._outputs[0])

    def _enter(self, element: Any) -> None:
        tag, style = element.tag, style_of(element, self._declarations)
        if tag in _UNSEEN or self._is_hidden(element, style):
            return
        is_cell = tag in ("td", "th") and bool(self._tables and self._tables[-1])
        if tag in _STRUCK_OUT or "line-through" in style.get("text-decoration", ""):
            if is_cell:  # The cell still takes up its column.
                self._add_cell(element, "")
            return
        shift = _SHIFTS.get(style.get("vertical-align", ""), tag)
        if is_cell:
            self._collect(element.children, partial(self._add_cell, element))
        elif shift in ("sup", "sub"):
            self._collect(element.children, partial(self._add_shifted, element, shift))
        elif tag == "table":
            self._tables.append([])
            self._collect(element.children, partial(self._add_table, element))
        elif tag == "tr" and self._tables:
            self._tables[-1].append([])
            self._waiting += reversed(element.children)
        elif tag in FORMULAS:
            parts = [each for child in element.children if self._is_element(child) for each in (child, _END_OF_PART)]
            self._collect(parts, lambda text: self._outputs[-1].append(formula(tag, text.split(_END_OF_PART))))
        elif tag == "br":
            self._outputs[-1].append("\n")
        elif tag == "input":
            self._outputs[-1].append(_input_text(element))
        else:
            display = style.get("display", "")
            is_spaced = tag in _SPACED or display == "table-cell"
            edge = (
                "\n\n" if tag in _BLOCKS else _END_OF_LINE if tag in _LINES or display in _OWN_LINE else " " * is_spaced
            )
            if tag in ("pre", "textarea"):
                self._preformatted += 1
                self._waiting.append(self._leave_preformatted)
            children = (element.select("option[selected]") if tag == "select" else ()) or element.children
            if display.endswith(("flex", "grid")):  # Each child is a box of its own.
                children = [each for child in children for each in (" " * (not self._is_shifted(child)), child)]
            self._waiting += [edge, *reversed(children), edge] if edge else reversed(children)

    def _is_element(self, node: Any) -> bool:
        return isinstance(node, self._element_type)

    def _is_shifted(self, node: Any) -> bool:
        return self._is_element(node) and node.tag in ("sup", "sub")

    def _element_before(self, element: Any) -> Any:
        return next(filter(self._is_element, element.previous_siblings), None)

    def _is_hidden(self, element: Any, style: dict[str, str]) -> bool:
        """Says whether an element is out of sight for good. A section that opens on a click or a search is not."""
        if element.tag == "title":
            return element.closest("svg") is not None
        if element.tag == "dialog" and "open" not in element.attrs:
            return True
        before = self._element_before(element) if element.attr("aria-hidden") == "true" else None
        if before is not None and (before.tag == "math" or before.select_one(":scope > math") is not None):
            return True  # KaTeX draws each formula a second time, after its MathML.
        has_attribute = "hidden" in element.attrs and (element.attr("hidden") or "").lower() != "until-found"
        if not (has_attribute or hides(style)) or element.tag in ("html", "body"):
            return False
        before = self._element_before(element)
        is_opened = before is not None and any(map(_is_opener, [before, *before.select(":scope > :only-child")]))
        return not (is_opened or element.attr("id") in self._controlled or _is_named_as_opening(element))

    def _leave_preformatted(self) -> None:
        self._preformatted -= 1

    def _collect(self, nodes: Any, use: Callable[[str], None]) -> None:
        """Walks `nodes`, and then passes their text to `use` instead of adding it to the output."""
        self._outputs.append([])
        self._waiting += [lambda: use("".join(self._outputs.pop())), *reversed(nodes)]

    def _add_shifted(self, element: Any, shift: str, text: str) -> None:
        is_link = element.select_one("a[href]") is not None or (
            element.parent.tag == "a" and not element.previous_sibling
        )
        self._outputs[-1].append(shifted("note" if is_link and shift == "sup" else shift, plain(text)))

    def _add_cell(self, element: Any, text: str) -> None:
        text = _tidy(text)
        is_heading = element.tag == "th" or element.parent.parent.tag == "thead"
        bold = "".join(each.text for each in element.select("b, strong"))
        is_bold = bool(text) and "".join(plain(bold).split()) == "".join(text.split())
        self._tables[-1][-1].append(
            Cell(text, is_heading, is_bold, _span(element, "colspan"), _span(element, "rowspan"))
        )

    def _add_table(self, element: Any, caption: str) -> None:
        is_layout = element.attr("role") in ("presentation", "none") or (
            element.select_one("td h1, td h2, td h3, td table") is not None
            and element.select_one(":scope > * > tr > th") is None
        )
        self._outputs[-1].append(f"\n\n{caption}\n\n{table_text(self._tables.pop(), is_layout)}\n\n")


def _is_named_as_opening(element: Any) -> bool:
    return bool(_OPENS_ON_A_CLICK.search(" ".join(element.attr(name) or "" for name in ("class", "id", "role"))))


def _is_opener(element: Any) -> bool:
    """Says whether a click on an element is likely to open the hidden one after it."""
    has_action = "onclick" in element.attrs or "aria-expanded" in element.attrs
    return has_action or (element.tag in _CLICKED and _is_named_as_opening(element))


def _span(cell: Any, name: str) -> int:
    digits = re.match(r"\s*(\d{1,6})", cell.attr(name) or "")
    span = int(digits[1]) if digits else 1
    return span or (10**6 if name == "rowspan" else 1)  # A rowspan of 0 reaches to the last row.


def _input_text(element: Any) -> str:
    kind = (element.attr("type") or "text").lower()
    if kind in ("checkbox", "radio"):
        return " [x] " if "checked" in element.attrs else " "
    return f" {element.attr('value') or ''} " if kind in _TYPED_INPUTS else " "
