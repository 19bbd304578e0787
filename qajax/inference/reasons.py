"""Explains a decline whose cause may be that the model knows only English, and the question or a text is not."""

from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

from qajax.data.tokenizers.tokens import Tokenizer
from qajax.documents.document import Document
from qajax.documents.language import foreign_language, is_foreign_question
from qajax.errors import first_few
from qajax.retrieval.collection import Collection
from qajax.retrieval.retriever import Excerpt

MULTILINGUAL_MODEL = "deepset/xlm-roberta-base-squad2"

# An English vocabulary has room to hold these whole. One that is for another language, or is shared by many, has not.
ENGLISH_PROBE = """
    reluctantly whispered shoulders negotiations thoroughly awkward wealthy frightened struggled lawsuit drought
    weaknesses ceiling swallowed enthusiasm borrowed
""".split()  # noqa: SIM905
# A very large vocabulary has room for those, and for these too. Each line is one language. The very commonest words
# would not do, since an English vocabulary that was learned from the web has them.
FOREIGN_PROBES = """
    jedoch während bereits gehört
    plusieurs gouvernement souvent devient
    además gobierno aunque ciudad
    governo através população então
    inoltre essere tuttavia viene
    tussen tijdens volgens kunnen
    mellan också genom eftersom
    również został między podczas
    ancak olarak büyük birlikte
    tersebut dengan merupakan sebagai
    который также после время
    التي خلال حيث كانت
    किया लेकिन उनके जाता
    议 济 际 据
    그리고 있는 대한 위해
""".strip().splitlines()
_LEAST_HELD = 0.75
# No vocabulary has this letter of Linear B, so its tokens are those of an unknown word.
_UNKNOWN_WORD = " \U00010000"


class DeclineReasons:
    """Finds the reason for a model's declines. It does no work before the first, so that answers never wait for it."""

    def __init__(self, tokenizers: Sequence[Tokenizer]) -> None:
        """`tokenizers` has one for each member of the model."""
        self._tokenizers = tokenizers
        self._foreign_documents: WeakKeyDictionary[Collection, dict[Document, str]] = WeakKeyDictionary()

    def reason(self, question: str, read: Sequence[Excerpt], collection: Collection | None = None) -> str | None:
        """Returns a sentence that names what is in another language, or None if nothing is or the model may know it.

        All of `collection` counts, since an English question has no words by which to find a foreign passage.
        """
        if not self._knows_only_english:
            return None
        documents = {} if collection is None else self._foreign_in(collection)
        parts = {}
        for excerpt in read:
            if excerpt.document not in documents and (language := foreign_language(excerpt.text, self._has_words)):
                is_whole = collection is None or len(collection.passages) == 1
                parts[f"{'' if is_whole else 'part of '}{_name(excerpt.document)}"] = language
        names: dict[str, dict[str, None]] = {}
        for name, language in (*((_name(each), language) for each, language in documents.items()), *parts.items()):
            names.setdefault(language, {})[name] = None
        causes = [
            f"{first_few([*each], 3)} {'are' if len(each) > 1 else 'is'} in {language}"
            for language, each in list(names.items())[:3]
        ]
        if not causes and is_foreign_question(question, [each.text for each in read], self._has_words):
            causes = ["the question is in another language"]
        if not causes:
            return None
        return (
            f"No answer was found, but the model's vocabulary is English, and {' and '.join(causes)}: try a "
            f"multilingual model, such as {MULTILINGUAL_MODEL}."
        )

    @cached_property
    def _knows_only_english(self) -> bool:
        return all(map(is_english_vocabulary, self._tokenizers))

    def _has_words(self, words: Sequence[str]) -> list[bool]:
        return _holds_whole(self._tokenizers[0], words)

    def _foreign_in(self, collection: Collection) -> dict[Document, str]:
        if (found := self._foreign_documents.get(collection)) is None:
            languages = {each: foreign_language(each.blanked, self._has_words) for each in collection.documents}
            found = {document: language for document, language in languages.items() if language}
            self._foreign_documents[collection] = found
        return found


def is_english_vocabulary(tokenizer: Tokenizer) -> bool:
    """Says whether a vocabulary was made for English alone.

    The answer is False for a tokenizer of whole words, which splits no word of any language, and so tells nothing.
    """

    def knows(words: Sequence[str]) -> bool:
        return sum(_holds_whole(tokenizer, words)) >= _LEAST_HELD * len(words)

    return knows(ENGLISH_PROBE) and not any(knows(line.split()) for line in FOREIGN_PROBES)


def _holds_whole(tokenizer: Tokenizer, words: Sequence[str]) -> list[bool]:
    """Says for each word whether it is one known token. Most words follow a space, which may be part of the token."""
    texts = [word if len(word) == 1 else f" {word}" for word in words]
    unknown, *encoded = (tokens.ids for tokens in tokenizer.encode([_UNKNOWN_WORD, *texts]))
    return [len(ids) == 1 and ids.tobytes() != unknown.tobytes() for ids in encoded]


def _name(document: Document) -> str:
    return document.source or "the text"
