"""Tells English from other languages, to choose a ranker and to explain a decline, and finds a question's names."""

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
# These are the words that show a language: in a script without capitals, or in lower case and standing free. Names,
# identifiers and addresses are not among them.
_PLAIN_WORD = regex.compile(
    r"\p{Lo}[\p{Lo}\p{Lm}\p{M}]*"
    r"|(?<=(?:^|\s)[\p{Pi}\p{Ps}¿¡]?|\p{L}['\u2019])\p{Ll}[\p{Ll}\p{M}]++(?=[\p{Pi}\p{Pf}.,;:!?)]*(?:\s|$))"
)
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]{1,2}")
_CODE = regex.compile(r"[_={}/#]")
# Lists have no word that ends a sentence. Some scripts without capitals mark no such end, and need none.
_SENTENCE = regex.compile(r"\s\p{L}[\p{Ll}\p{M}]+[.?!](?:\s|$)|\p{Lo}")
_SAMPLES, _SAMPLE_LENGTH = 5, 400
# `benchmarks/quality/languages.py` measures how often these figures make a false claim, and how often they miss.
_FEWEST_WORDS, _FEWEST_IN_QUESTION, _FEWEST_TO_NAME = 6, 2, 15
_LEAST_PLAIN, _LEAST_UNKNOWN, _LEAST_UNKNOWN_IN_QUESTION, _LEAST_CONFIDENCE = 0.3, 0.25, 0.6, 0.9
_LONGEST_PARTICLE, _MOST_CODE = 3, 0.1

HasWords = Callable[[Sequence[str]], list[bool]]
"""A function that says, for each word, whether an English vocabulary holds it whole."""


def is_english(passages: Sequence[str]) -> bool:
    words = _words(" ".join(passages))
    return sum(word in _TELLING_WORDS for word in words) > _LEAST_SHARE * len(words)


def is_english_question(question: str, passages: Sequence[str], is_english_word: Callable[[str], bool]) -> bool:
    """Says whether a question about English `passages` is English too.

    A few keywords have no telling word. They count if each is an English word, or a name or term from the passages.
    """
    words = set(_words(question))
    return bool(words & _TELLING_WORDS) or all(map(is_english_word, words - set(_words(" ".join(passages)))))


def foreign_language(text: str, has_words: HasWords) -> str | None:
    """Returns the name of the language if `text` is surely prose that is not English, and otherwise None.

    The name is "another language" if the text is too short to tell it from its relatives.
    """
    if len(text) > _SAMPLES * _SAMPLE_LENGTH:
        starts = ((len(text) - _SAMPLE_LENGTH) * number // (_SAMPLES - 1) for number in range(_SAMPLES))
        text = " ".join(text[start : start + _SAMPLE_LENGTH] for start in starts)
    if is_english([text]):
        return None
    words = _plain_words(text)
    if not (_is_prose(text, words) and _is_detected(text)):
        return None
    if len(_unknown(words, has_words)) < _LEAST_UNKNOWN * len(set(words)):
        return None
    from turbohtml.detect import detect_language

    found = detect_language(text)
    return found.name if found.confidence == 1 and len(words) >= _FEWEST_TO_NAME else "another language"


def is_foreign_question(question: str, passages: Sequence[str], has_words: HasWords) -> bool:
    """Says whether a question is surely not English. Terms that it shares with `passages` say nothing of that."""
    if _TELLING_WORDS.intersection(_words(question)):
        return False
    question = _WORD.sub(lambda first: first[0].lower(), question, count=1)
    terms = set(_words(" ".join(passages)))
    words = [word for word in _plain_words(question) if word not in terms]
    if len(set(words)) < _FEWEST_IN_QUESTION or not _is_detected(question):
        return False
    # English keywords can be rare words too, but they come with common ones. The words that another language shares
    # with English are mostly short, so letters are counted here and not words.
    unknown = _unknown(words, has_words)
    is_mostly_unknown = len("".join(unknown)) >= _LEAST_UNKNOWN_IN_QUESTION * len("".join(set(words)))
    # A sentence has particles too, or at least letters that English lacks.
    has_grammar = any(len(word) <= _LONGEST_PARTICLE or not word.isascii() for word in words)
    return len(unknown) >= _FEWEST_IN_QUESTION and is_mostly_unknown and has_grammar


def _plain_words(text: str) -> list[str]:
    """Returns the plain words of `text`. In a script without spaces, every two characters count as one."""
    return [piece for word in _PLAIN_WORD.findall(text) for piece in _UNSPACED.findall(word) or [word]]


def _is_prose(text: str, plain_words: Sequence[str]) -> bool:
    pieces = text.split()
    return (
        len(set(plain_words)) >= _FEWEST_WORDS
        and len("".join(plain_words)) >= _LEAST_PLAIN * len("".join(pieces))
        and sum(bool(_CODE.search(piece)) for piece in pieces) <= _MOST_CODE * max(len(pieces), len(plain_words))
        and bool(_SENTENCE.search(text))
    )


def _is_detected(text: str) -> bool:
    """Says whether the detector is sure that `text` is not English. It often is so for tables, code and names too."""
    from turbohtml.detect import LanguageDetection, detect_language  # Only a decline needs this import.

    best = detect_language(text).language
    if best in (None, "eng"):
        return False
    # Doubt between two foreign languages does not matter, so the best is compared with English alone.
    return detect_language(text, LanguageDetection(allowed=frozenset({best, "eng"}))).confidence >= _LEAST_CONFIDENCE


def _unknown(words: Sequence[str], has_words: HasWords) -> list[str]:
    distinct = [*set(words)]
    return [word for word, is_held in zip(distinct, has_words(distinct), strict=True) if not is_held]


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
