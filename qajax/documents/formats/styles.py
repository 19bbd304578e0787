"""Works out the few properties of an HTML page's own style sheets that decide what its text is."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from qajax.documents.formats.selectors import matches_of

_HIDING = {("display", "none"), ("visibility", "hidden"), ("visibility", "collapse")}
_DECLARATION = re.compile(
    r"(?<![\w-])(display|visibility|text-decoration|vertical-align)(?:-line)?\s*:\s*([^;!]*)(!\s*important)?"
)
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->|@(?:import|charset)[^;]*;", re.DOTALL)
_SELECTOR = re.compile(r"(?:\([^()]*+\)|\[[^\[\]]*+\]|[^,])+")
_STATE = re.compile(r":(?:hover|focus|checked|target)\b(?!-)")
_SPECIFICITY = (re.compile(r"#"), re.compile(r"[.\[]|:(?!not\(|is\(|where\()"), re.compile(r"(?:^|[\s>+~(])[a-zA-Z]"))


class _Rule(NamedTuple):
    specificity: tuple[int, ...]
    order: float
    selector: str
    declaration: str


def sheet_declarations(page: Any) -> dict[Any, dict[str, None]]:
    """Returns for each element the declarations that the page's own rules give it, as keys with the weakest first."""
    # Of rules that say the same, only the strongest can matter.
    rules = sorted({(rule.selector, rule.declaration): rule for rule in sorted(_rules(page))}.values())
    matches = matches_of(page, {rule.selector for rule in rules})
    declarations: dict[Any, dict[str, None]] = defaultdict(dict)
    for rule in rules:
        for element in matches[rule.selector]:
            declarations[element].pop(rule.declaration, None)
            declarations[element][rule.declaration] = None
    return declarations


def style_of(element: Any, declarations: dict[Any, dict[str, None]]) -> dict[str, str]:
    """Returns the value that wins for each property that an element is given, by its attribute or by `declarations`."""
    if not (text := ";".join([*declarations.get(element, ()), element.attr("style") or ""])):
        return {}
    found = sorted(_DECLARATION.findall(text.lower()), key=lambda each: bool(each[2]))
    return {name: value.strip() for name, value, _ in found}


def hides(style: dict[str, str]) -> bool:
    return not _HIDING.isdisjoint(style.items())


def _rules(page: Any) -> Iterator[_Rule]:
    """Yields a rule for each selector and each declaration of interest.

    A rule for some screens, or for a state such as :hover, counts only where it shows text, and then wins any tie. So
    doubt loses no text.
    """
    for order, (selectors, block, is_for_all) in enumerate(_blocks(page)):
        for found in _DECLARATION.finditer(block.lower()):
            shows = found[1] in ("display", "visibility") and not hides({found[1]: found[2].strip()})
            for selector in map(str.strip, _SELECTOR.findall(selectors)):
                is_certain = is_for_all and not _STATE.search(selector)
                if (is_certain or shows) and "::" not in selector:
                    specificity = tuple(len(each.findall(selector)) for each in _SPECIFICITY)
                    yield _Rule(specificity, order if is_certain else math.inf, _STATE.sub("", selector), found[0])


def _blocks(page: Any) -> Iterator[tuple[str, str, bool]]:
    """Yields the selectors and the declarations of each block in braces, and whether it holds for every screen."""
    for sheet in page.select("style"):
        depth, selectors, is_for_all = 0, "", sheet.attr("media") in (None, "", "all", "screen")
        for text, brace in re.findall(r"([^{}]*+)([{}]|\Z)", _COMMENT.sub("", sheet.text)):
            if brace == "}" and selectors:
                yield selectors, text, is_for_all and depth == 1
            depth, selectors = max(depth + (1 if brace == "{" else -1), 0), text.strip() if brace == "{" else ""
