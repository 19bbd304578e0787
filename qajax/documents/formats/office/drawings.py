"""Restates the text of shapes, and the charts and SmartArt that a Word file or a slide shows."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

from qajax.documents.formats.office.dates import displayed_date
from qajax.documents.formats.office.package import Package
from qajax.documents.formats.office.symbols import drawn
from qajax.documents.formats.typography import shifted

A = "{http://schemas.openxmlformats.org/drawingml/2006/main}"
_C = "{http://schemas.openxmlformats.org/drawingml/2006/chart}"
_MOST_GAPS = 100_000


def restate_runs(root: Element) -> None:
    for run in root.iter(f"{A}r"):
        for look, each in zip(run.iterfind(f"{A}rPr"), run.iterfind(f"{A}t"), strict=False):
            fonts, rise = (
                {font.tag: font.get("typeface") for font in look},
                float(look.get("baseline", "0").rstrip("%")),
            )
            text = (each.text or "") * (look.get("strike", "noStrike") == "noStrike")
            is_symbol = "\uf000" <= max(text or " ") <= "\uf0ff" and f"{A}sym" in fonts
            text = drawn(text, fonts.get(f"{A}sym" if is_symbol else f"{A}latin"))
            each.text = shifted("sup" if rise > 0 else "sub", text) if rise else text


def restate_drawings(package: Package, part: str) -> Iterator[str]:
    """Restates the drawings of `part`, and yields the cause for each that is not read."""
    for diagram in package.linked(part, "diagramData").values():
        with package.edited(diagram) as root:
            restate_runs(root)
            _order_shapes(root)
            for line in [*root.iter(f"{A}p"), *root.iter(f"{A}br")]:
                line.tail = " "  # The converter joins a shape's lines with nothing between them.
    for chart in package.linked(part, "chart", "chartEx").values():
        with package.edited(chart) as root:
            for series in [*root.iter(f"{_C}cat"), *root.iter(f"{_C}val")]:
                _restate_series(series)
        if root.find(f".//{_C}cat") is None:
            yield "A chart in it is of a kind that is not read. Save it as PDF."


def _order_shapes(diagram: Element) -> None:
    """Puts SmartArt's shapes in the order of their outline, which is stored apart from them."""
    below, order = defaultdict[str | None, list[str | None]](list), dict[str | None, int]()
    for link in sorted(diagram.iterfind("{*}cxnLst/*"), key=lambda link: -int(link.get("srcOrd", 0))):
        below[link.get("srcId")] += [link.get("destId")] * (link.get("type", "parOf") == "parOf")
    waiting = [each.get("modelId") for each in diagram.iterfind("{*}ptLst/*[@type='doc']")]
    while waiting:
        order[shape := waiting.pop()] = len(order)
        waiting += below.pop(shape, [])
    for shapes in diagram.iterfind("{*}ptLst"):
        shapes[:] = sorted(shapes, key=lambda each: order.get(each.get("modelId"), len(order)))


def _restate_series(series: Element) -> None:
    """Spells each value as it is displayed and after its groups' names, with an empty one for each gap."""
    code, named = series.findtext(f".//{_C}formatCode"), list[str]()
    values, *groups = (
        {int(each.get("idx", 0)): each.findtext(f"{_C}v", "") for each in level.iter(f"{_C}pt")}
        for level in series.findall(f".//{_C}lvl") or [series]
    )
    series.clear()
    for index in range(min(max(values, default=-1) + 1, _MOST_GAPS + len(values))):
        text = values.get(index, "")
        if code and text.removeprefix("-").replace(".", "", 1).partition("E")[0].isdecimal():
            number = f"{100 * float(text):.12g}%" if code.endswith("%") else f"{float(text):.15g}"
            text = displayed_date(float(text), code) or number
        named = [group.get(index, last) for group, last in zip(groups, named or [""] * len(groups), strict=True)]
        SubElement(series, f"{_C}v").text = " ".join([*reversed(named), text])
