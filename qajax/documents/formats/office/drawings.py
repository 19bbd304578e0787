"""Restates the charts and SmartArt that a Word file or a slide shows."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement

from qajax.documents.formats.office.dates import displayed_date
from qajax.documents.formats.office.package import Package, blank

_C = "{http://schemas.openxmlformats.org/drawingml/2006/chart}"
_MOST_POINTS = 100_000


def restate_drawings(package: Package, part: str) -> Iterator[str]:
    """Restates the drawings of `part`, and yields the cause for each that is not read."""
    for diagram in package.linked(part, "diagramData").values():
        with package.edited(diagram) as root:
            for line in [*root.iterfind(".//{*}p"), *root.iterfind(".//{*}br")]:
                line.tail = " "  # The converter joins a shape's lines with nothing between them.
    for chart in package.linked(part, "chart", "chartEx").values():
        with package.edited(chart) as root:
            for level in root.findall(f".//{_C}lvl")[1:]:
                blank(level)  # The converter would take the names of groups for more categories.
            series = [*root.iterfind(f".//{_C}cat"), *root.iterfind(f".//{_C}val")]
            for points in series:
                _restate_points(points)
        if root.find(f".//{_C}cat") is None:
            yield "A chart in it is of a kind that is not read. Save it as PDF."


def _restate_points(points: Element) -> None:
    """Spells a series' values as they are displayed, with an empty one for each gap, so that they stay in line."""
    code = points.findtext(f".//{_C}formatCode")
    values = {int(each.get("idx", 0)): each.findtext(f"{_C}v", "") for each in points.iter(f"{_C}pt")}
    points.clear()
    for index in range(min(max(values, default=-1) + 1, _MOST_POINTS + len(values))):
        text = values.get(index, "")
        if code and text.lstrip("-")[:1].isdecimal():
            number = f"{100 * float(text):.12g}%" if code.endswith("%") else f"{float(text):.15g}"
            text = displayed_date(float(text), code) or number
        SubElement(points, f"{_C}v").text = text
