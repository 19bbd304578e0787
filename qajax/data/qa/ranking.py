"""Ranks an article's paragraphs for a question by TF-IDF (Clark and Gardner 2018)."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.term_index import Entries, TermIndex

_PAIRS_AT_ONCE = 2**20  # This bounds memory, since a file with one title is a single, huge article.
# The stop words are function words only. scikit-learn's list would also drop "mill", "fire", "system" and the numbers.
_FUNCTION_WORDS = """
    an the this that these those some any each all both few many more most other such no own same
    me my we our ours you your yours he him his she her hers it its they them their theirs
    myself yourself himself herself itself ourselves themselves
    what which who whom when where why how
    am is are was were be been being have has had having do does did doing can will should
    about above after against at before below between by de down during for from in into of off on out over
    through to under until up with
    and but or nor if because as while than so then there here not only too very just now once again
"""
STOP_WORDS = frozenset(_FUNCTION_WORDS.split())
_WORD, _NOT_ASCII = re.compile(r"\w\w+"), re.compile(r"[^\0-\x7f]")


def ranked_paragraphs(data: QuestionSet, limit: int) -> list[list[str]]:
    """Returns each question's best `limit` paragraphs from its article, or just its context if it has no article."""
    asked_of: dict[str, list[int]] = defaultdict(list)
    for index, question in enumerate(data.questions):
        asked_of[question.article].append(index)
    ranked = [[question.context] for question in data.questions]
    for key, indices in asked_of.items():
        if paragraphs := data.articles.get(key):
            orders = rank([data.questions[index].text for index in indices], paragraphs, limit)
            for index, order in zip(indices, orders.tolist(), strict=True):
                ranked[index] = [paragraphs[position] for position in order]
    return ranked


def rank(questions: Sequence[str], paragraphs: Sequence[str], limit: int) -> Int[np.ndarray, "questions best"]:
    """Returns the indices of each question's best `limit` paragraphs, by descending cosine similarity.

    The earlier paragraph wins a tie, and a question's own paragraph gets no advantage. The IDF weights come from these
    paragraphs alone, so the article's subject counts for little.
    """
    index = TermIndex(map(_terms, paragraphs))
    rarity = np.log((len(paragraphs) + 1) / (index.holders + 1)) + 1

    def unit_weights(entries: Entries) -> Float[np.ndarray, "entries"]:
        weights = entries.times * rarity[entries.term]
        return weights / np.sqrt(np.bincount(entries.text, weights**2))[entries.text]

    weights, step = unit_weights(index.entries), max(_PAIRS_AT_ONCE // len(paragraphs), 1)
    best = np.empty((len(questions), min(limit, len(paragraphs))), int)
    for first in range(0, len(questions), step):
        asked = index.known(map(_terms, chunk := questions[first : first + step]))
        scores = index.scores(weights, asked, unit_weights(asked), len(chunk))
        best[first : first + step] = np.argsort(-scores, axis=1, kind="stable")[:, :limit]
    return best


def _terms(text: str) -> list[str]:
    """Returns the words of two characters or more, in lower case and without accents, that are not stop words."""
    text = unicodedata.normalize("NFKD", text.lower())
    text = _NOT_ASCII.sub(lambda found: "" if unicodedata.combining(found[0]) else found[0], text)
    return [word for word in _WORD.findall(text) if word not in STOP_WORDS]
