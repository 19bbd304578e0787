"""Ranking an article's paragraphs for a question by TF-IDF (Clark and Gardner 2018)."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from qajax.data.questions import QuestionSet

# Function words only. scikit-learn's own list would also drop "mill", "fire", "system" and the numbers.
_STOP_WORDS = """
    an the this that these those some any each all both few many more most other such no own same
    me my we our ours you your yours he him his she her hers it its they them their theirs
    myself yourself himself herself itself ourselves themselves
    what which who whom when where why how
    am is are was were be been being have has had having do does did doing can will should
    about above after against at before below between by de down during for from in into of off on out over
    through to under until up with
    and but or nor if because as while than so then there here not only too very just now once again
"""


def ranked_paragraphs(data: QuestionSet, limit: int) -> list[list[str]]:
    """For each question, the best `limit` paragraphs of its article. Its own gets no favour."""
    asked_of: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, question in enumerate(data.questions):
        asked_of[data.article_of(question)].append(index)
    ranked: list[list[str]] = [[] for _ in data.questions]
    for paragraphs, indices in asked_of.items():
        orders = rank([data.questions[index].text for index in indices], paragraphs)
        for index, order in zip(indices, orders[:, :limit].tolist(), strict=True):
            ranked[index] = [paragraphs[position] for position in order]
    return ranked


def rank(questions: Sequence[str], paragraphs: Sequence[str]) -> Int[np.ndarray, "questions paragraphs"]:
    """Paragraph indices by falling cosine similarity; the earlier paragraph wins a tie.

    Weights come from these paragraphs alone, so the article's own subject counts for little.
    """
    from sklearn.feature_extraction.text import TfidfVectorizer  # Takes a second, and few commands rank.

    vectorizer = TfidfVectorizer(strip_accents="unicode", stop_words=_STOP_WORDS.split())
    similarity = np.zeros((len(questions), len(paragraphs)))
    # An article of nothing but stop words has no terms to fit.
    if len(paragraphs) > 1 and any(map(vectorizer.build_analyzer(), paragraphs)):
        weights = vectorizer.fit_transform(paragraphs)
        similarity = (vectorizer.transform(questions) @ weights.T).toarray()
    return np.argsort(-similarity, axis=1, kind="stable")
