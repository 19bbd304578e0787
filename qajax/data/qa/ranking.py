"""Ranks an article's paragraphs for a question by TF-IDF (Clark and Gardner 2018)."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from qajax.data.qa.questions import QuestionSet

_PAIRS_AT_ONCE = 2**22  # This bounds memory, since a file with one title is a single, huge article.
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
    from sklearn.feature_extraction.text import TfidfVectorizer  # The import takes a second, and few commands rank.

    vectorizer = TfidfVectorizer(strip_accents="unicode", stop_words=sorted(STOP_WORDS))
    # An article of nothing but stop words has no terms to fit.
    if len(paragraphs) == 1 or not any(map(vectorizer.build_analyzer(), paragraphs)):
        return np.tile(np.arange(len(paragraphs))[:limit], (len(questions), 1))
    weights, asked = vectorizer.fit_transform(paragraphs).T.tocsr(), vectorizer.transform(questions)
    step = max(_PAIRS_AT_ONCE // len(paragraphs), 1)
    chunks = ((asked[first : first + step] @ weights).toarray() for first in range(0, len(questions), step))
    return np.concatenate([np.argsort(-chunk, axis=1, kind="stable")[:, :limit].copy() for chunk in chunks])
