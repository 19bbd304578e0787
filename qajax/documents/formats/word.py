"""Extracts the text of a Word file (.docx) as it reads once its tracked changes are accepted."""

import html
import io
from collections import Counter
from collections.abc import Iterator
from typing import Any

from qajax.documents.document import Document, Skipped
from qajax.documents.formats.html import html_text
from qajax.documents.formats.typography import SYMBOL_FONT, is_shift
from qajax.errors import QajaxError, first_line

_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
# A `Fallback` repeats a text box for older programs, and `rt` is the pronunciation printed above a word.
_UNSEEN = {"del", "moveFrom", "Fallback", "rt", "pPr", "rPr", "sdtPr"}
_NOT_READ = {
    f"{_W}altChunk": "A document embedded in it is not read. Saving the file again in Word merges it in.",
    "{*}relIds": "The text of its SmartArt is not read. Save it as PDF.",
    "{*}chart": "The text of its charts is not read. Save it as PDF.",
    "{*}OLEObject": "An object embedded in it, such as a spreadsheet, is not read. Save it as PDF.",
}
"""The elements that stand for text which is stored in another part of the file, each with what the user is told."""
_CHARACTERS = {"tab": " ", "ptab": " ", "br": "<br>", "cr": "<br>", "noBreakHyphen": "-"}
_FORMULAS = {
    "f": ("mfrac", "num", "den"),
    "rad": ("mroot", "e", "deg"),
    "sSup": ("msup", "e", "sup"),
    "sSub": ("msub", "e", "sub"),
    "sSubSup": ("msubsup", "e", "sub", "sup"),
}
"""The MathML element for each kind of formula, and then the formula's parts in MathML's order."""
_ROMAN = {100: "c", 90: "xc", 50: "l", 40: "xl", 10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i"}


def word_document(content: bytes, name: str) -> Document:
    """Returns the body, then the footnotes and endnotes, then each distinct header and footer once."""
    from docx.opc.package import OpcPackage  # Only Word files need these imports.
    from docx.oxml import parse_xml

    try:
        main = OpcPackage.open(io.BytesIO(content)).main_document_part

        def parts(*kinds: str) -> list[Any]:
            links = [link for link in main.rels.values() if not link.is_external]
            return [
                parse_xml(link.target_part.blob)
                for kind in kinds
                for link in links
                if link.reltype.endswith(f"/{kind}")
            ]

        body, converter = parse_xml(main.blob), _Converter(parts("styles"), parts("numbering"))
        markup = converter.convert(body) + converter.notes(parts("footnotes", "endnotes"))
        markup += "".join(dict.fromkeys(map(converter.convert, parts("header", "footer"))))
    except Exception as error:  # Zip, XML and python-docx errors share no narrower base.
        raise QajaxError(
            f"{name}: the Word file cannot be read: {first_line(error)}. Save it again as an ordinary .docx."
        ) from None
    skipped = [Skipped(name, None, cause) for tag, cause in _NOT_READ.items() if body.find(f".//{tag}") is not None]
    return Document(html_text(markup), name, skipped=skipped)


def _value(element: Any, path: str) -> str | None:
    """Returns the setting at `path`, such as "rPr/vanish", or None if it is absent. One with no value is "on"."""
    found = element.find("/".join(_W + step for step in path.split("/")))
    return None if found is None else _setting(found)


def _setting(element: Any) -> str | None:
    return element.get(f"{_W}ascii") if element.tag == f"{_W}rFonts" else element.get(f"{_W}val", "on")


def _is_on(value: str | None) -> bool:
    return value not in (None, "0", "false", "off")


class _Converter:
    """Turns the parts of one Word file into HTML. Any element that it does not know gives the text inside it."""

    def __init__(self, styles: list[Any], numbering: list[Any]) -> None:
        def by_id(parts: list[Any], tag: str, key: str) -> dict[str | None, Any]:
            return {each.get(_W + key): each for part in parts for each in part.iter(_W + tag)}

        self._styles, self._lists = by_id(styles, "style", "styleId"), by_id(numbering, "num", "numId")
        self._list_designs = by_id(numbering, "abstractNum", "abstractNumId")
        self._counts: dict[str | None, Counter[int]] = {}
        self._started_lists: set[str | None] = set()
        self._note_numbers: dict[tuple[str, str], int] = {}
        self._inherited: dict[tuple[str | None, str], str | None] = {}

    def convert(self, element: Any, style: str | None = None) -> str:
        """Returns the HTML of an element's children. `style` is that of the paragraph around them."""
        return "".join(self._element(child, style) for child in element if isinstance(child.tag, str))

    def notes(self, parts: list[Any]) -> str:
        """Returns the HTML of the notes that the text refers to. The note of a deleted sentence is left out."""
        notes = {(note.tag.removeprefix(_W), note.get(f"{_W}id")): note for part in parts for note in part}
        return "".join(
            self.convert(notes[key]).replace("<p>", f"<p>[{number}] ", 1)
            for key, number in list(self._note_numbers.items())
            if key in notes
        )

    def _element(self, element: Any, style: str | None) -> str:
        tag = element.tag.rpartition("}")[2]
        if tag in _UNSEEN or (tag == "sdt" and _is_on(_value(element, "sdtPr/showingPlcHdr"))):
            return ""
        if tag == "t":
            return html.escape(element.text or "")
        if tag == "r":
            return self._run(element, style)
        if tag == "p":
            return self._paragraph(element)
        if tag == "tbl":
            return self._table(element)
        if tag in ("footnoteReference", "endnoteReference"):
            key = tag.removesuffix("Reference"), element.get(f"{_W}id")
            return f" [{self._note_numbers.setdefault(key, len(self._note_numbers) + 1)}]"
        if tag == "checkBox":
            return "[x] " if _is_on(_value(element, "checked") or _value(element, "default")) else "[ ] "
        if tag == "sym":
            is_known = element.get(f"{_W}font") == "Symbol"
            return html.escape(SYMBOL_FONT.get(int(element.get(f"{_W}char", "0"), 16), " ")) if is_known else " "
        if tag in _FORMULAS:
            name, *order = _FORMULAS[tag]
            parts = (self.convert(part, style) for each in order for part in element.iterfind(f"{{*}}{each}"))
            return f"<{name}>{''.join(f'<mrow>{part}</mrow>' for part in parts)}</{name}>"
        inside = _CHARACTERS.get(tag) or self.convert(element, style)
        return f"^{inside}" if inside and tag == "sup" else inside

    def _of_style(self, style: str | None, path: str) -> str | None:
        """Returns a setting of a style, or else of the styles that it is based on."""
        if (style, path) not in self._inherited:
            self._inherited[style, path] = None  # This ends a circle of styles that are based on each other.
            if (found := self._styles.get(style)) is not None:
                self._inherited[style, path] = _value(found, path) or self._of_style(_value(found, "basedOn"), path)
        return self._inherited[style, path]

    def _run(self, run: Any, paragraph_style: str | None) -> str:
        own = {each.tag: _setting(each) for each in run.iterfind(f"{_W}rPr/*")}

        def setting(name: str) -> str | None:
            path = f"rPr/{name}"
            return (
                own.get(_W + name)
                or self._of_style(own.get(f"{_W}rStyle"), path)
                or self._of_style(paragraph_style, path)
            )

        if any(_is_on(setting(name)) for name in ("vanish", "strike", "dstrike")):
            return ""
        text = self.convert(run, paragraph_style)
        if setting("rFonts") == "Symbol":
            text = "".join(
                html.escape((each.text or "").translate(SYMBOL_FONT))
                if each.tag == f"{_W}t"
                else self._element(each, None)
                for each in run.iterfind("*")
            )
        shift = {"superscript": "sup", "subscript": "sub"}.get(setting("vertAlign") or "")
        if (
            not shift
            and (rise := setting("position") or "").removeprefix("-").isdecimal()
            and is_shift(int(rise), text)
        ):
            shift = "sup" if int(rise) > 0 else "sub"
        tag = shift or ("b" if _is_on(setting("b")) else None)
        return f"<{tag}>{text}</{tag}>" if tag and text and not text.startswith(" [") else text

    def _paragraph(self, paragraph: Any) -> str:
        style = _value(paragraph, "pPr/pStyle")
        text = self.convert(paragraph, style)
        return text and f"<p>{html.escape(self._list_label(paragraph, style))} {text}</p>"

    def _list_label(self, paragraph: Any, style: str | None) -> str:
        """Returns the number that Word prints before a paragraph, such as "3.2", by which a clause is known."""
        key, depth = (
            _value(paragraph, path) or self._of_style(style, path) for path in ("pPr/numPr/numId", "pPr/numPr/ilvl")
        )
        if (instance := self._lists.get(key)) is None:
            return ""
        design = _value(instance, "abstractNumId")
        levels = {
            int(each.get(f"{_W}ilvl")): each for each in self._list_designs.get(design, instance).iter(f"{_W}lvl")
        }
        if (level := int(depth or 0)) not in levels or _value(levels[level], "numFmt") == "bullet":
            return "-"
        counts = self._counts.setdefault(design, Counter())
        if key not in self._started_lists:
            self._started_lists.add(key)
            for override in instance.iterfind(f"{_W}lvlOverride"):
                if start := _value(override, "startOverride"):
                    counts[int(override.get(f"{_W}ilvl"))] = int(start) - 1
        label = _value(levels[level], "lvlText") or ""
        for index, each in levels.items():
            if index > level:
                del counts[index]
            else:
                counts[index] = counts[index] + (index == level) if index in counts else int(_value(each, "start") or 1)
                label = label.replace(f"%{index + 1}", _numeral(counts[index], _value(each, "numFmt") or ""))
        return label

    def _table(self, table: Any) -> str:
        rows: list[list[dict[str, Any]]] = []
        above: dict[int, dict[str, Any]] = {}
        has_styled_header = self._has_styled_header(table)
        for row in _children(table, "tr"):
            if _value(row, "trPr/del"):
                continue
            column = int(_value(row, "trPr/gridBefore") or 0)
            tag = "th" if _is_on(_value(row, "trPr/tblHeader")) or (has_styled_header and not rows) else "td"
            rows.append([{"tag": tag, "columns": column, "rows": 1, "text": ""}] if column else [])
            for cell in _children(row, "tc"):
                width = int(_value(cell, "tcPr/gridSpan") or 1)
                if _value(cell, "tcPr/vMerge") in ("on", "continue") and column in above:
                    above[column]["rows"] += 1
                else:
                    above[column] = {"tag": tag, "columns": width, "rows": 1, "text": self.convert(cell)}
                    rows[-1].append(above[column])
                column += width
        pattern = "<{tag} colspan={columns} rowspan={rows}>{text}</{tag}>"
        return f"<table>{''.join('<tr>' + ''.join(map(pattern.format_map, row)) for row in rows)}</table>"

    def _has_styled_header(self, table: Any) -> bool:
        """Says whether the table's style makes its first row stand out."""
        style, look = self._styles.get(_value(table, "tblPr/tblStyle")), table.find(f"{_W}tblPr/{_W}tblLook")
        if style is None or look is None or not _is_on(look.get(f"{_W}firstRow")):
            return False
        return style.find(f"{_W}tblStylePr[@{_W}type='firstRow']") is not None


def _children(element: Any, tag: str) -> Iterator[Any]:
    """Yields the rows of a table or the cells of a row, including those that a content control wraps."""
    for child in element:
        if child.tag == _W + tag:
            yield child
        else:
            yield from _children(child, tag)


def _numeral(number: int, form: str) -> str:
    text = str(number)
    if form.endswith("Letter") and 0 < number < 400:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif form.endswith("Roman") and 0 < number < 400:
        text = ""
        for worth, letters in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text
