"""Finds the elements that each of many CSS selectors matches, without searching the whole page for each of them.

A selector needs certain features, such as a tag or a word in an attribute. The page is indexed by these, and the
selector is tried only where its rarest feature allows a match. turbohtml alone decides what does match.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice, repeat
from typing import Any

_Feature = tuple[str, str]
"""An attribute's name and a word of its value, or "" for any value. A tag is a word without a name.

After a name that ends in a star comes a fragment from anywhere in the value, for tests such as `[href*="/ads/"]`.
"""

_PIECE = re.compile(
    r"""(?P<combinator>\s*[>+~]\s*|\s+)
    |(?P<sign>[.\#]?)(?P<name>(?:[\w-]|\\[^\w\s])++)
    |\[\s*(?P<attribute>[\w-]+)\s*(?:(?P<test>[~|^$*]?)=\s*(?P<value>"[^"\\]*"|'[^'\\]*'|[\w-]+)(?:\s*[is])?\s*)?\]
    |:[\w-]++(?:\((?:[^()"'\\]|"[^"\\]*"|\([^()"'\\]*\))*+\))?|\*
    |(?P<unknown>.)""",
    re.VERBOSE | re.DOTALL,
)
_NEEDLESS_GROUP = re.compile(r":(?:is|where)\(([.#][\w-]+)\)")
_FRAGMENT = 4
_LOOKS_FAR = re.compile(r":nth-|-of-type|:has\(|~(?!=)")


def matches_of(page: Any, selectors: Iterable[str]) -> dict[str, list[Any]]:
    """Returns the elements that each selector matches. A faulty selector matches none, as in a browser."""
    import turbohtml

    needs = {selector: _needs(selector) for selector in selectors}
    index = _index(page, {feature for each in needs.values() for feature, _ in each})

    @cache
    def reached(feature: _Feature, path: str) -> Collection[Any]:
        """Returns the elements to which the combinators in `path` can lead from those with a feature."""
        elements = index[feature]
        if path.startswith("+"):
            after = (filter(lambda node: isinstance(node, turbohtml.Element), each.next_siblings) for each in elements)
            elements = [element for siblings in after for element in islice(siblings, 1)]
        return {inner for each in elements for inner in (each, *each.iter_elements())} if path else elements

    matches: dict[str, list[Any]] = {selector: [] for selector in needs}
    for selector, features in needs.items():
        candidates = None
        for feature, path in sorted(features, key=lambda each: len(index[each[0]])):
            if candidates is None or len(index[feature]) < len(candidates):
                near = reached(feature, path)
                candidates = near if candidates is None else min(candidates, near, key=len)
        with suppress(turbohtml.SelectorSyntaxError):
            # One search counts an element's siblings once, where each separate test would count them again.
            if candidates is None or (len(candidates) > 100 and _LOOKS_FAR.search(selector)):
                matches[selector] = page.select(selector)
            else:
                matches[selector] = [element for element in candidates if element.matches(selector)]
    return matches


def _needs(selector: str) -> list[tuple[_Feature, str]]:
    """Returns features without which a selector cannot match, each with the path from its element to the match.

    The path is empty for the match itself, ">" for one within it, and "+" for one in or at its next sibling.
    """
    needs, combinators = list[tuple[_Feature, str]](), ""
    for piece in reversed([*_PIECE.finditer(_NEEDLESS_GROUP.sub(r"\1", selector).casefold())]):
        if piece["unknown"]:
            return []
        if piece["combinator"]:
            combinators = (piece["combinator"].strip() or ">") + combinators
        elif not combinators.startswith(("~", "++", "+~")):
            needs += [(feature, combinators[:1]) for feature in _features_of(piece)]
    return needs


def _features_of(piece: re.Match[str]) -> list[_Feature]:
    if piece["name"]:
        return [({".": "class", "#": "id", "": ""}[piece["sign"]], re.sub(r"\\(.)", r"\1", piece["name"]))]
    if not piece["attribute"]:
        return []
    value = piece["value"] or ""
    value = value[1:-1] if value.startswith(("'", '"')) else value
    name = piece["attribute"]
    if piece["test"] in ("", "~"):
        return [(name, word) for word in ("", *value.split())]
    return [(name, ""), *_fragments(name, value)]


def _fragments(name: str, value: str) -> Iterator[_Feature]:
    return zip(repeat(f"{name}*"), (value[start : start + _FRAGMENT] for start in range(len(value) - _FRAGMENT + 1)))


def _index(page: Any, features: set[_Feature]) -> dict[_Feature, list[Any]]:
    index, names = defaultdict(list), {name for name, _ in features}
    for element in page.iter_elements() if features else ():
        found = features & {("", element.tag.casefold())}
        for key in element.attrs:
            if (name := key.casefold()) in names:
                value = (element.attr(key) or "").casefold()
                found |= features.intersection((name, word) for word in ("", *value.split()))
                found |= features.intersection(_fragments(name, value) if f"{name}*" in names else ())
        for feature in found:
            index[feature].append(element)
    return index
