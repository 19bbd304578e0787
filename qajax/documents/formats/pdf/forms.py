"""Reads what was filled in or struck out on a PDF's page after it was made, and puts values beside their labels."""

import ctypes
import re
from collections.abc import Iterator, Sequence
from typing import Any

from qajax.documents.formats.pdf.lines import SENTENCE_END, Box, Fragment

BLANK_TO_FILL = re.compile(r"_{3,}|\.{5,}|[\u2610\u25a1]")
# A model tells these apart after a label far better than it does [x] and [ ] before one.
_TICKED, _UNTICKED = "(selected)", "(not selected)"
_PASSWORD_FLAG = 1 << 13
_FAR = 1000.0


def annotations(page: Any) -> tuple[list[tuple[str, Box]], list[Box]]:
    """Returns the text and corners of each visible field or typed text, and the corners of what is struck out."""
    from pypdfium2 import raw

    values, struck = list[tuple[str, Box]](), list[Box]()
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation, box = raw.FPDFPage_GetAnnot(page, index), raw.FS_RECTF()
        try:
            kind, value = raw.FPDFAnnot_GetSubtype(annotation), ""
            if raw.FPDFAnnot_GetFlags(annotation) & (raw.FPDF_ANNOT_FLAG_HIDDEN | raw.FPDF_ANNOT_FLAG_NOVIEW):
                continue
            if kind == raw.FPDF_ANNOT_FREETEXT:
                value = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
            elif kind == raw.FPDF_ANNOT_WIDGET:
                value = _field_value(page.formenv, annotation)
            if not raw.FPDFAnnot_GetRect(annotation, box):
                continue
            corners = box.left, box.bottom, box.right, box.top
            if kind == raw.FPDF_ANNOT_STRIKEOUT:
                struck += [*_marked_lines(annotation)] or [corners]
            elif value.strip():
                values.append((" ".join(value.split()), corners))
        finally:
            raw.FPDFPage_CloseAnnot(annotation)
    return values, struck


def _marked_lines(annotation: Any) -> Iterator[Box]:
    from pypdfium2 import raw

    quad = raw.FS_QUADPOINTSF()
    for index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
        if raw.FPDFAnnot_GetAttachmentPoints(annotation, index, quad):
            xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
            yield min(xs), min(ys), max(xs), max(ys)


def _field_value(form: Any, field: Any) -> str:
    from pypdfium2 import raw

    kind = raw.FPDFAnnot_GetFormFieldType(form, field) if form else -1
    if kind < 0:  # The field belongs to no form that PDFium knows, but a viewer still draws it.
        if state := _string(raw.FPDFAnnot_GetStringValue, field, b"AS"):
            return _UNTICKED if state == "Off" else _TICKED
        return _string(raw.FPDFAnnot_GetStringValue, field, b"V")
    if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON):
        state = _string(raw.FPDFAnnot_GetStringValue, field, b"AS") or _string(
            raw.FPDFAnnot_GetFormFieldValue, form, field
        )
        return _UNTICKED if state in ("", "Off") else _TICKED
    if kind in (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX):
        # The stored value of a choice may be a code, where the page shows the option's label.
        options = range(raw.FPDFAnnot_GetOptionCount(form, field))
        if chosen := [index for index in options if raw.FPDFAnnot_IsOptionSelected(form, field, index)]:
            return ", ".join(_string(raw.FPDFAnnot_GetOptionLabel, form, field, index) for index in chosen)
    elif kind != raw.FPDF_FORMFIELD_TEXTFIELD or raw.FPDFAnnot_GetFormFieldFlags(form, field) & _PASSWORD_FLAG:
        return ""
    return _string(raw.FPDFAnnot_GetFormFieldValue, form, field)


def _string(function: Any, *arguments: Any) -> str:
    """Calls a function of PDFium that fills a buffer with UTF-16, first for the length and then for the text."""
    buffer = ctypes.create_string_buffer(function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), len(buffer))
    return buffer.raw.decode("utf-16-le", "replace").rstrip("\0")


def with_fields(fragments: list[Fragment], fields: Sequence[tuple[str, Box]]) -> list[Fragment]:
    """Returns a page's fragments with each field's value joined to its label. A box is left, top, right and bottom."""
    ticks = [box for value, box in fields if value in (_TICKED, _UNTICKED)]
    leads = {box: _lead_of_label_before(fragments, box) for box in ticks}
    free, alone = list(fragments), []
    for value, box in sorted(fields, key=lambda field: field[1][0]):
        left, top, right, bottom = box
        is_tick = value in (_TICKED, _UNTICKED)
        before, after = _neighbours(free, box, reach=2 if is_tick else 6)
        # The boxes of one line all have their labels on the same side, which is the right unless the left is nearer.
        is_label_after = (
            is_tick and sum(leads[each] - 1 for each in ticks if top < (each[1] + each[3]) / 2 < bottom) < 0
        )
        label = (after if is_label_after else None) or before or _label_above(free, box)
        if label is None:
            alone.append(Fragment(value, left, right, min(bottom - 3, top + 12), 10.0))
            continue
        free.remove(label)
        if is_tick:
            label.text = f"{label.text.removesuffix(':')} {value}"
        elif label is before and after and (after.text[0].islower() or after.text[0] in ",.;"):
            label.text += f" {value}"  # The field is a gap in a sentence.
            right = after.left - after.size / 3 * after.text[0].islower()
        else:
            # Without the full stop, a model reads on into the next label.
            label.text += ":" * label.text[-1].isalnum() + f" {value}" + "." * (not SENTENCE_END.search(value))
        if label is before:
            label.right = max(label.right, right)
    return [*fragments, *alone]


def _neighbours(fragments: Sequence[Fragment], box: Box, reach: float) -> tuple[Fragment | None, Fragment | None]:
    """Returns the fragment before a field on its line, and the one that starts within `reach` font sizes after it."""
    left, top, right, bottom = box
    beside = [each for each in fragments if top - 2 <= each.baseline - each.size / 3 <= bottom + 2]
    before = [each for each in beside if each.left < left]
    after = [each for each in beside if left < each.left < right + reach * each.size]
    return (
        max(before, key=lambda each: (each.left // 20, -each.baseline), default=None),
        min(after, key=lambda each: each.left, default=None),
    )


def _lead_of_label_before(fragments: Sequence[Fragment], box: Box) -> float:
    """Returns how much nearer a tick box is to the text before it than to the text after it, in points."""
    before, after = _neighbours(fragments, box, reach=2)
    return (after.left - box[2] if after else _FAR) - (box[0] - before.right if before else _FAR)


def _label_above(fragments: Sequence[Fragment], box: Box) -> Fragment | None:
    """Returns the nearest fragment just above a field, or else just below it."""
    left, top, right, bottom = box
    in_line = [each for each in fragments if each.left < right and each.right > left]
    above = [each for each in in_line if -2 <= top - each.baseline < 1.5 * each.size]
    below = [each for each in in_line if 0 < each.baseline - bottom < 1.5 * each.size]
    return min(above or below, key=lambda each: abs(each.baseline - top), default=None)
