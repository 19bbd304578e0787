"""Finds the passages that overlap, as those do that a sliding window or a retriever's chunker cut from one document."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from qajax.data.qa.same_text import comparable

# This is about a dozen words. Passages of unrelated contracts often end and begin with the same shorter phrase.
_LEAST_OVERLAP = 64


def stretch_key(passages: Iterable[str]) -> Callable[[str], str]:
    """Returns a function that gives one key to all the passages of a stretch, and any other text its comparable form.

    A stretch is a chain of passages, each of which begins inside another and agrees with it until either ends. Text
    that is shared only in the middle does not count, or a stock clause would join every contract to every other.
    """
    form_of = cache(comparable)
    forms = sorted(form for form in set(map(form_of, passages)) if len(form) >= _LEAST_OVERLAP)
    # A stock clause can end, begin or lie inside many passages, so one shared text joins only the first two.
    pairs: dict[tuple[str, bool], tuple[str, str]] = {}
    for form, other, shared in _overlaps(forms):
        if form != other:
            pairs.setdefault((shared, shared in (form, other)), (form, other))
    # A stretch is a list that all its passages share, and the first of them is its key.
    stretches = {form: [form] for pair in pairs.values() for form in pair}
    for pair in pairs.values():
        larger, smaller = sorted(map(stretches.__getitem__, pair), key=lambda each: (-len(each), each[0]))
        if larger is not smaller:
            larger += smaller
            stretches |= dict.fromkeys(smaller, larger)
    return lambda text: stretches[form][0] if (form := form_of(text)) in stretches else form


def _overlaps(forms: Sequence[str]) -> Iterator[tuple[str, str, str]]:
    """Yields each of the sorted `forms` with each one that begins inside it, and the text that they share."""
    openings = {form[:_LEAST_OVERLAP] for form in forms}
    for form in forms:
        places = range(len(form) - _LEAST_OVERLAP + 1)
        for place in [place for place in places if form[place : place + _LEAST_OVERLAP] in openings]:
            rest = form[place:]
            yield from ((form, other, min(rest, other, key=len)) for other in _agreeing(rest, forms))


def _agreeing(text: str, forms: Sequence[str]) -> Iterator[str]:
    """Yields the first two of the sorted `forms` that begin with `text`, and the longest with which `text` begins.

    They are found by bisection, since thousands of documents from one template may have the same opening.
    """
    index = bisect_left(forms, text)
    yield from (form for form in forms[index : index + 2] if form.startswith(text))
    text = text[:-1]
    while len(text) >= _LEAST_OVERLAP and (index := bisect_right(forms, text)):
        if text.startswith(before := forms[index - 1]):
            yield before
            return
        text = os.path.commonprefix([text, before])  # noqa: RUF071  (these are not paths)
