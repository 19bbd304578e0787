"""Decides whether the hyphen at a line's end broke a word, or belongs to a compound such as "well-known"."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from qajax.documents.formats.pdf.lines import Fragment

SOFT = "\ufdd1"
"""This noncharacter is a soft hyphen that is printed. At a line's end a hyphen follows it, until lines are joined."""

_WORD = re.compile(r"\w+(?:-\w+)*")
_LAST_WORD = re.compile(rf"(?<![\w-])[\w-]*\w(?={SOFT}?-\Z)")
_BREAKS_NO_WORD = re.compile(rf"[\d ]{SOFT}(?!-\Z)|{SOFT}\d|[a-z]{SOFT}[A-Z]")
_PAGE_NUMBER = re.compile(r"-(?:\d+|[ivx]+)")
_TENS = {"twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"}
# English compounds with these first or last parts are written with a hyphen far more often than without.
_FIRST_PARTS = {"well", "self", "half", "non", "two", "five", "third", "full", "high", "low", "long", "short", *_TENS}
_LAST_PARTS = {
    *("based", "known", "owned", "free", "term", "scale", "level", "specific", "related", "dependent", "oriented"),
    *("defined", "driven", "friendly", "only", "old", "year", "century", "class", "made", "built", "shaped", "sized"),
    *("effective", "efficient", "resistant", "intensive", "sensitive", "compatible", "compliant", "aware", "critical"),
    *("cooled", "heated", "powered", "operated", "controlled", "mounted", "coated", "filled", "funded", "backed"),
    *("focused", "centred", "centered", "generated", "induced", "assisted", "enabled", "trained", "paid"),
    *("making", "saving", "sharing", "solving", "consuming", "looking", "speaking", "facing", "growing", "bearing"),
    *("quality", "performance", "purpose", "speed", "storey", "party", "income"),
}
_ENDINGS = {
    *("er", "ers", "est", "ly", "ing", "en", "ened", "ness", "ish", "age", "ed", "way", "ways", "light", "lights"),
    *("lighted", "sense", "land", "lands", "cut", "cuts", "hand", "itude", "ally"),
}
"""These make a single word of one of the first parts, as in "highway"."""
_COMPOUNDS = {
    *("part-time", "real-time", "one-way", "one-off", "so-called", "follow-up", "built-in", "second-hand"),
    *("vice-president", "three-quarters", "one-third", "open-source", "read-write", "cross-section", "cross-platform"),
    *("know-how", "in-house", "one-half"),
}
_PREFIXES = {"over", "under", "inter", "counter", "super", "trans", "with", "back", "down", "fore", "after"}
_PARTICIPLE = re.compile(r"[^aeiou]\w{4,}(?:ing|ed|able)")
_ADDRESS = re.compile(r"(?:://|\bwww\.|\w@)\S*\Z")
_CONJUNCTIONS = {"and", "or", "to", "und", "oder"}
_MANY_WORDS = 800


def settle_soft_hyphens(fragments: Sequence[Fragment]) -> None:
    """Removes the soft hyphens within a document's lines, unless one breaks no word, and so its font has no other."""
    are_hard = any(_BREAKS_NO_WORD.search(each.text) for each in fragments)
    for each in (each for each in fragments if SOFT in each.text):
        each.text = re.sub(f"{SOFT}-?", "-", each.text) if are_hard else re.sub(rf"{SOFT}(?!-\Z)", "", each.text)


class Hyphens:
    """Joins the lines of one document, with the way that it spells each word elsewhere as the evidence."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._counts = Counter[str]()
        for above, line in pairwise(["", *lines]):
            words = _WORD.findall(line.casefold())
            # The two halves of a broken word are no evidence of anything.
            self._counts.update(words[above.endswith("-") : len(words) - line.endswith("-")])
        for compound, count in [each for each in self._counts.items() if each[0].count("-") > 1]:
            self._counts.update(dict.fromkeys(map("-".join, pairwise(compound.split("-"))), count))
        self._is_long = len(self._counts) > _MANY_WORDS
        halves = [found for above, below in pairwise(lines) if (found := _halves(above, below))]
        self._breaks_words = not self._is_long or any(self._counts[(head + tail).casefold()] for head, tail in halves)

    def joint(self, above: str, below: str) -> str | None:
        """Returns what takes the place of the hyphen that ends `above`, or None if no word runs on into `below`."""
        if not (halves := _halves(above, below)):
            return None
        head, tail = halves
        first, last = head.rpartition("-")[2].casefold(), tail.partition("-")[0].casefold()
        joined, hyphenated = self._count(first + last), self._count(f"{first}-{last}")
        if tail in _CONJUNCTIONS and not joined and ("-" in "".join(below.split()[1:2]) or tail in ("und", "oder")):
            return "- "  # The hyphen is left hanging, as in "pre- and post-war".
        if first[-1].isdigit() or last[0].isdigit():
            return "-"
        if joined or hyphenated:
            return "" if joined >= hyphenated else "-"
        if above.endswith(f"{SOFT}-") and head[-1].isupper() == tail[0].isupper():
            return ""
        is_compound = (
            not self._breaks_words
            or "-" in head + tail
            or len(first) == 1
            or _ADDRESS.search(above[-200:])
            or f"{first}-{last}" in _COMPOUNDS
            or head[-1].isupper() != tail[0].isupper()
            or (first in _FIRST_PARTS and last not in _ENDINGS)
            or (last in _LAST_PARTS and len(first) > 3 and first not in _PREFIXES)
            or (self._counts[first] and len(first) > 3 and first not in _PREFIXES and _PARTICIPLE.fullmatch(last))
            or (self._is_long and min(len(first), len(last)) > 3 and self._counts[first] > 1 and self._counts[last] > 1)
        )
        return "-" if is_compound else ""

    def _count(self, word: str) -> int:
        return self._counts[word] or self._counts[f"{word}s"] or self._counts[word.removesuffix("s")]


def _halves(above: str, below: str) -> tuple[str, str] | None:
    head, tail = above.endswith("-") and _LAST_WORD.search(above[-80:]), _WORD.match(below)
    return (head[0], tail[0]) if head and tail and not _PAGE_NUMBER.fullmatch(head[0]) else None
