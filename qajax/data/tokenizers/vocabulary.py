"""The vocabulary of recurrent readers: GloVe's words, characters, and a few words with learned embeddings."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from jaxtyping import Int

from qajax.data.batching.word_batches import (
    MAX_CHARACTERS,
    RESERVED_CHARACTERS,
    RESERVED_WORDS,
    UNKNOWN,
    WORD,
    WordLayout,
)
from qajax.data.qa.questions import Question
from qajax.data.tokenizers.glove import VECTORS_FILE, WORDS_FILE, Glove, open_saved_glove
from qajax.data.tokenizers.tokens import Tokens
from qajax.data.tokenizers.words import split_words
from qajax.errors import QajaxError
from qajax.files.reading import read_json
from qajax.files.writing import write_json

_LEARNED_FILE = "vocabulary.json"
VOCABULARY_FILES = (_LEARNED_FILE, VECTORS_FILE, WORDS_FILE)

# These are BiDAF's count thresholds. Rarer characters and words map to UNKNOWN, so that its embedding is trained too.
_RARE_CHARACTER, _RARE_WORD = 50, 10
# An export lists the learned words, so a name or a number that only a few documents have must not be one of them.
_FEWEST_DOCUMENTS = 5
_MOST_CHARACTERS = np.iinfo(WORD["characters"].base).max - RESERVED_CHARACTERS
_STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


class Vocabulary:
    """The word tokenizer of recurrent readers. It keeps all of GloVe, so words unseen in training get vectors too."""

    def __init__(self, glove: Glove, characters: Sequence[str] = (), learned_words: Sequence[str] = ()) -> None:
        self.glove, self.characters, self.learned_words = glove, list(characters), list(learned_words)
        self.layout = WordLayout(glove.vectors)
        self._glove_rows = {word: row for row, word in enumerate(glove.words)}
        self._character_ids = {character: index for index, character in enumerate(characters, RESERVED_CHARACTERS)}
        self._learned_ids = {word: index for index, word in enumerate(learned_words, RESERVED_WORDS)}

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        # Each distinct word is looked up once.
        distinct: dict[str, int] = {}
        split = [
            (np.array([distinct.setdefault(word, len(distinct)) for word in words], np.int32), starts, ends)
            for words, starts, ends in map(split_words, texts)
        ]
        records = np.array([self._record(word) for word in distinct], WORD)
        return [Tokens(records[indices], starts, ends) for indices, starts, ends in split]

    def word_numbers(self, text: str) -> Int[np.ndarray, "tokens"]:
        return np.arange(len(split_words(text).words))

    def glove_row(self, word: str) -> int | None:
        """Returns the word's row in GloVe, or None. Other cases and normalized spellings are tried as fallbacks."""
        for form in (word, unicodedata.normalize("NFC", word).translate(_STRAIGHT_QUOTES)):
            for spelling in (form, form.lower(), form.capitalize(), form.upper()):
                if spelling in self._glove_rows:
                    return self._glove_rows[spelling]
        return None

    def save(self, folder: Path) -> None:
        self.glove.save(folder)
        write_json(folder / _LEARNED_FILE, {"characters": self.characters, "learned_words": self.learned_words})

    def _record(self, word: str) -> tuple[int, int, list[int]]:
        """Returns the fields of the word's `WORD` record."""
        characters = [self._character_ids.get(character, UNKNOWN) for character in word[:MAX_CHARACTERS]]
        characters += [0] * (MAX_CHARACTERS - len(characters))
        if (row := self.glove_row(word)) is not None:
            return row + 1, 0, characters
        return 0, self._learned_ids.get(word.lower(), UNKNOWN), characters


def build_vocabulary(questions: Iterable[Question], glove: Glove) -> Vocabulary:
    """Builds a vocabulary with the questions' frequent characters, and their frequent words that GloVe lacks.

    A paragraph counts once for each of its questions, since that is how often training reads it.
    """
    words: Counter[str] = Counter()
    documents: dict[str, set[str]] = defaultdict(set)
    texts = Counter((text, each.article or each.context) for each in questions for text in (each.context, each.text))
    for (text, document), times in texts.items():
        words.update((found := split_words(text).words) * times)
        documents[document].update(map(str.lower, found))
    holders = Counter(word for found in documents.values() for word in found)

    characters: Counter[str] = Counter()
    missing: Counter[str] = Counter()
    bare = Vocabulary(glove)
    for word, count in words.items():
        for character in word:
            characters[character] += count
        if bare.glove_row(word) is None:
            missing[word.lower()] += count
    return Vocabulary(
        glove,
        sorted(character for character, count in characters.most_common(_MOST_CHARACTERS) if count > _RARE_CHARACTER),
        sorted(word for word, count in missing.items() if count > _RARE_WORD and holders[word] >= _FEWEST_DOCUMENTS),
    )


def read_vocabulary(folder: Path) -> Vocabulary:
    path = folder / _LEARNED_FILE
    match read_json(path):
        case {"characters": list(characters), "learned_words": list(words)} if all(
            isinstance(entry, str) for entry in characters + words
        ):
            return Vocabulary(open_saved_glove(folder), characters, words)
    raise QajaxError(f'{path}: expected the lists of text "characters" and "learned_words".')
