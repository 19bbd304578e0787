"""Tells English from other languages, well enough to choose a ranker, and finds the names in an English question."""

from collections.abc import Callable, Sequence

import regex

from qajax.data.qa.ranking import STOP_WORDS

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_SENTENCE_END = regex.compile(r"[.?!:]\s")
# These are common in English and rare as words of any other language, unlike "in", "is", "of", "to" and "was".
_TELLING = """
    the and that with this from which were been their they you your it not would should there these when where what who
    whom whose why how does did many much
"""
_TELLING_WORDS = frozenset(_TELLING.split())
# Running English has well over this share. Other languages have next to none, even where they quote English names.
_LEAST_SHARE = 0.05


def is_english(passages: Sequence[str]) -> bool:
    words = _words(" ".join(passages))
    return sum(word in _TELLING_WORDS for word in words) > _LEAST_SHARE * len(words)


def is_english_question(question: str, passages: Sequence[str], is_english_word: Callable[[str], bool]) -> bool:
    """Says whether a question about English `passages` is English too.

    A few keywords have no telling word. They count if each is an English word, or a name or term from the passages.
    """
    words = set(_words(question))
    return bool(words & _TELLING_WORDS) or all(map(is_english_word, words - set(_words(" ".join(passages)))))


def names_in(question: str, is_english_word: Callable[[str], bool]) -> set[str]:
    """Returns the words that name something particular: those with a capital, and those that are not common English."""
    words = [word for word in _WORD.findall(question) if len(word) > 1]
    # Capitals say nothing at the start of a sentence, or in a question that has them on every word.
    later = [word for sentence in _SENTENCE_END.split(question) for word in _WORD.findall(sentence)[1:]]
    capitalized = {word for word in later if word[0].isupper()} if any(map(str.islower, words)) else set()
    return {
        word
        for word in words
        if word.casefold() not in STOP_WORDS and (word in capitalized or not is_english_word(word.lower()))
    }


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())
