"""Compares the two users of the index, TF-IDF and BM25, with their plain forms in scikit-learn."""

import random

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

from qajax.data.qa.ranking import STOP_WORDS, rank
from qajax.documents.document import Document
from qajax.documents.passages import Passage
from qajax.retrieval.bm25 import Index


def random_texts(seed, words):
    draw = random.Random(seed)
    return [" ".join(draw.choices(words, k=draw.randrange(12))) for _ in range(80)]


def test_tf_idf_orders_paragraphs_as_scikit_learn_does():
    words = [
        "the",
        "a",
        "Mill",
        "mill,",
        "RÉD",
        "red",
        "ﬁre",
        "fire",
        "x_1",
        "1841",
        "東京",
        "İz",
        "it's",
        "fox",
        "oak",
    ]
    paragraphs, questions = random_texts(0, words), random_texts(1, [*words, "unseen"])
    vectorizer = TfidfVectorizer(strip_accents="unicode", stop_words=sorted(STOP_WORDS)).fit(paragraphs)
    scores = (vectorizer.transform(questions) @ vectorizer.transform(paragraphs).T).toarray()
    ranked = np.take_along_axis(scores, rank(questions, paragraphs, len(paragraphs)), axis=1)
    np.testing.assert_allclose(ranked, -np.sort(-scores), atol=1e-12)


def test_bm25_is_its_formula_on_scikit_learns_counts():
    words = ["mill", "red", "fox", "oak", "1841", "canal"]
    texts, questions = random_texts(0, words), random_texts(1, [*words, "new"])
    vectorizer = CountVectorizer(ngram_range=(1, 2))
    counts = vectorizer.fit_transform(texts).toarray()
    holders, lengths = (counts > 0).sum(axis=0), counts.sum(axis=1, keepdims=True)
    rarity = np.log(1 + (len(texts) - holders + 0.5) / (holders + 0.5))
    rarity *= [0.25 if " " in term else 1 for term in vectorizer.get_feature_names_out()]
    weights = rarity * counts / (counts + 0.9 * (0.6 + 0.4 * lengths / lengths.mean()))
    index = Index([Passage(Document(text), 0, len(text)) for text in texts])
    np.testing.assert_allclose([*map(index.scores, questions)], vectorizer.transform(questions).sign() @ weights.T)
