"""Works out the numbers that Word prints before paragraphs, such as "3.2(a)", by which clauses are known.

The converter counts each list apart. Word counts on through all the lists that share a design, which is how it stores
"restart at (a)" in the middle of a contract, so every later clause would get a wrong number.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from xml.etree.ElementTree import Element

from qajax.documents.formats.office.package import is_on
from qajax.documents.formats.office.symbols import EMPTY_BOX, TICKED_BOX, drawn

W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
_ROMAN = {100: "c", 90: "xc", 50: "l", 40: "xl", 10: "x", 9: "ix", 5: "v", 4: "iv", 1: "i"}


def value_of(element: Element | None, path: str) -> str | None:
    """Returns the setting at `path`, such as "rPr/vanish", or None if it is absent. One with no value is "on"."""
    for step in path.split("/"):
        element = None if element is None else element.find(W + step)
    if element is not None and step == "rFonts":
        return element.get(f"{W}ascii", element.get(f"{W}hAnsi"))
    return None if element is None else element.get(f"{W}dropCap" if step == "framePr" else f"{W}val", "on")


def by_id(parts: Iterable[Element], tag: str, key: str) -> dict[str | None, Element]:
    return {each.get(W + key): each for part in parts for each in part.iter(W + tag)}


class Numbering:
    """Counts a file's numbered paragraphs. `of_style` returns a style's setting, given its name and a path."""

    def __init__(self, parts: list[Element], of_style: Callable[[str | None, str], str | None]) -> None:
        self._lists, self._designs = by_id(parts, "num", "numId"), by_id(parts, "abstractNum", "abstractNumId")
        self._of_style = of_style
        self._counts: dict[Element, dict[int, int]] = defaultdict(dict)
        self._restarted: set[Element] = set()

    def label(self, paragraph: Element) -> str:
        """Counts the next paragraph, and returns its number, its tick, a dash for any other bullet, or nothing."""
        style = value_of(paragraph, "pPr/pStyle")
        key, depth = (
            value_of(paragraph, path) or self._of_style(style, path) for path in ("pPr/numPr/numId", "pPr/numPr/ilvl")
        )
        if (instance := self._lists.get(key)) is None:
            return ""
        design = self._designs.get(value_of(instance, "abstractNumId"), instance)
        if link := value_of(design, "numStyleLink"):  # The design is that of a list style's own list.
            shared = self._lists.get(self._of_style(link, "pPr/numPr/numId"))
            design = self._designs.get(value_of(shared, "abstractNumId"), design)
        levels = {int(each.get(f"{W}ilvl", 0)): each for part in (design, instance) for each in part.iter(f"{W}lvl")}
        of_own_style = (index for index, each in levels.items() if style and value_of(each, "pStyle") == style)
        if (level := int(depth or next(of_own_style, 0))) not in levels:
            return ""
        counts = self._counts[design]
        for override in instance.iterfind(f"{W}lvlOverride[@{W}ilvl='{level}']"):
            if override not in self._restarted and (start := value_of(override, "startOverride")):
                self._restarted.add(override)
                counts[level] = int(start) - 1
        label, is_legal = value_of(levels[level], "lvlText") or "", is_on(value_of(levels[level], "isLgl"))
        for index, each in levels.items():
            if index <= level:
                counts[index] = (
                    counts[index] + (index == level) if index in counts else int(value_of(each, "start") or 0)
                )
                form = value_of(each, "numFmt") or ""
                form = "decimal" if is_legal and not form.startswith("decimal") else form
                label = label.replace(f"%{index + 1}", numeral(counts[index], form))
            elif level < int(value_of(each, "lvlRestart") or index):
                counts.pop(index, None)
        if value_of(levels[level], "numFmt") != "bullet":
            return label
        bullet = drawn(label, value_of(levels[level], "rPr/rFonts"))
        return bullet if bullet in (EMPTY_BOX, TICKED_BOX, "\u2611", "\u2713", "\u2717") else "-"


def numeral(number: int, form: str) -> str:
    """Spells a number in a form that Word or the converter names, such as "lowerLetter" or "upper_roman"."""
    text = "" if form == "none" else f"{number:02}" if form == "decimalZero" else str(number)
    if form.endswith(("Letter", "alpha")) and 0 < number < 400:
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif form.lower().endswith("roman") and 0 < number < 400:
        text = ""
        for worth, letters in _ROMAN.items():
            times, number = divmod(number, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text
