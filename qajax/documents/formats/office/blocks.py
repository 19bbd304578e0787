"""Converts an office file to the converter's paragraphs, lists and tables, and writes those out as text."""

import re
from collections.abc import Callable, Iterator, Sequence
from html.entities import html5
from operator import attrgetter
from typing import Any

from qajax.documents.formats.office.numbering import numeral
from qajax.documents.formats.office.symbols import EMPTY_BOX, TICKED_BOX
from qajax.documents.formats.tables import Cell, table_text
from qajax.documents.formats.typography import formula, plain, shifted, spelled

# These marks are noncharacters, which Unicode reserves for a program's own use.
SLIDE = "\ufdd6"
"""A paragraph of this alone starts a slide."""
HEADINGS = "\ufdd7"
"""A table's row that holds this is marked in the file as one of headings. The converter's own flag may be a guess."""
BOLD = "\ufdd8"
"""A sheet's cell that holds this is bold, which the converter does not say."""

_BOXES = str.maketrans({EMPTY_BOX: "[ ]", TICKED_BOX: "[x]", "\u2611": "[x]"})
_TEX_GROUP = re.compile(r"\\frac\{([^{}]*)\}\{([^{}]*)\}|(\\sqrt|\^|_|\\[a-z]+|)(?:\[([^]{}]*)\])?\{([^{}]*)\}")
_TEX_NAMES = {"cdot": "\u00b7", "circ": "\u00b0", "infty": "\u221e", "to": "\u2192", "left": "", "right": ""}


def italic_as_raised(run: Any) -> str:
    """Spells a run of an old binary file, whose raised text was made italic. A symbol of an unknown font is lost."""
    text = re.sub("[\uf020-\uf0ff]", "\ufffd", run.text)
    return shifted("sup", text) if run.style.italic else text


class Writer:
    """Converts a file, and writes out its blocks. `spell` undoes what the file's reader did to each run of text."""

    def __init__(self, content: bytes, spell: Callable[[Any], str] = attrgetter("text")) -> None:
        import anydoc  # Only office files need this import.

        # This function has no way to send a file anywhere, unlike those that make Markdown.
        converted = anydoc.to_document(content)
        self.blocks, self._notes, self._spell = converted.blocks, converted.notes, spell
        self._note_numbers: dict[str, int] = {}

    def text(self, blocks: Sequence[Any]) -> str:
        return "\n\n".join(filter(None, map(self._block, blocks)))

    def notes(self) -> str:
        """Returns the notes that the text so far refers to. The note of a deleted sentence is left out."""
        notes = {note.id: note.blocks for note in self._notes}
        cited = [(number, notes[key]) for key, number in self._note_numbers.items() if key in notes]
        return "".join(f"\n\n[{number}] {self.text(blocks)}" for number, blocks in cited)

    def rows(self, table: Any) -> Iterator[list[Cell | None]]:
        """Yields a table's rows, with None in each place that a merged cell reaches into."""
        for slots in table.grid:
            texts = [self.text(slot.cell.blocks) if slot.cell else "" for slot in slots]
            is_heading = any(HEADINGS in text for text in texts)
            yield [slot.cell and _cell(slot.cell, text, is_heading) for slot, text in zip(slots, texts, strict=True)]

    def _block(self, block: Any) -> str:
        match block.kind:
            case "paragraph" | "heading":
                return _tidy("".join(map(self._inline, block.content)))
            case "list":
                return "\n\n".join(self._items(block.list))
            case "table":
                rows = [[*filter(None, row)] for row in self.rows(block.table)]
                inner = (each for row in block.table.grid for slot in row if slot.cell for each in slot.cell.blocks)
                has_headings = any(cell.is_heading for row in rows[:1] for cell in row)
                return table_text(rows, is_layout=not has_headings and any(each.kind == "table" for each in inner))
            case "block_quote":
                return self.text(block.blocks)
            case "math":
                return _formula_text(block.text)
        return _tidy(block.text or "")

    def _items(self, items: Any) -> Iterator[str]:
        for number, item in enumerate(items.items, start=items.start):
            label = item.marker_label or ("-" if items.marker == "bullet" else f"{numeral(number, items.marker)}.")
            label = label if any(map(str.isalnum, label)) else "-"
            if text := self.text(item.blocks):
                # A list that starts at an inner level hangs from an item that the file does not have.
                yield text if item.blocks[0].kind == "list" else f"{label} {text}"

    def _inline(self, inline: Any) -> str:
        match inline.kind:
            case "text" if not inline.style.strike:
                return self._spell(inline)
            case "link":
                return "".join(map(self._inline, inline.content))
            case "note_ref":
                return f" [{self._note_numbers.setdefault(inline.note_id, len(self._note_numbers) + 1)}]"
            case "line_break":
                return "\n"
            case "checkbox":
                return f"{TICKED_BOX if inline.checked else EMPTY_BOX} "
            case "math":
                return _formula_text(inline.text)
        return ""


def _tidy(text: str) -> str:
    if text.isalnum():  # Most cells of a workbook are one word or number.
        return plain(text)
    return "\n".join(" ".join(line.split()) for line in spelled(plain(text)).translate(_BOXES).split("\n")).strip()


def _cell(cell: Any, text: str, is_heading: bool) -> Cell:
    are_bold = [
        block.kind == "heading" or inline.style.bold
        for block in cell.blocks
        for inline in block.content or ()
        if inline.kind == "text" and inline.text.strip()
    ]
    is_bold = BOLD in text or (bool(are_bold) and all(are_bold))
    return Cell(text.replace(HEADINGS, "").replace(BOLD, "").strip(), is_heading, is_bold, cell.col_span, cell.row_span)


def _formula_text(tex: str) -> str:
    """Returns the LaTeX in which the converter gives a formula, spelled as a formula in HTML is."""

    def spell(group: re.Match[str]) -> str:
        top, bottom, command, degree, inside = group.groups()
        if top is not None:
            return formula("mfrac", [top, bottom])
        tag = {"\\sqrt": "mroot", "^": "msup", "_": "msub"}.get(command)
        return formula(tag, [inside, degree or ""] if tag == "mroot" else ["", inside]) if tag else inside

    tex = re.sub(
        r"\\(?!frac|sqrt)([a-zA-Z]+)(?![a-zA-Z{]) ?|\\[,:; ]|\\([%$#&])",
        lambda name: _TEX_NAMES.get(name[1], html5.get(f"{name[1]};", f"{name[1]} ")) if name[1] else name[2] or " ",
        tex.replace("^{\\circ}", "\u00b0"),
    )
    changes = 1
    while changes:
        tex, changes = _TEX_GROUP.subn(spell, tex)
    return tex
