"""Defines `Sentences`, a document cut into sentences, and the features by which a selector tells them apart."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from qajax.data.qa.questions import Question
from qajax.documents.document import Document, Span
from qajax.documents.passages import Passage, cut_sentences
from qajax.extraction.finding.hashing import hashed_sets
from qajax.extraction.finding.linear import Vocabulary, vocabulary_of, within
from qajax.extraction.finding.sparse import Sparse
from qajax.retrieval.bm25 import STEM_LENGTH, words_of
from qajax.retrieval.retriever import Excerpt
from qajax.tasks.span_qa.prediction import Prediction, Predictor
from qajax.terminal.progress import on_progress

_LONGEST_HEADING = 8  # In words.
_GROUP_WEIGHTS = (1.0, 1.0, 0.25, 0.3)
"""The weight of a sentence's stems, of their pairs, of its heading's stems, and of its place and length."""
GROUPS = len(_GROUP_WEIGHTS)
# Without this share of the mean in its norm, a sentence of two words would outweigh a clause.
_SMOOTHING = 0.2


class Found(NamedTuple):
    """A place that may be a field's quote."""

    start: int
    end: int
    log_odds: float
    """The finder's own log-odds that it is one, which are not calibrated."""


class Sentences:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.spans = np.array(cut_sentences(document), int).reshape(-1, 2)

    def __len__(self) -> int:
        return len(self.spans)

    def overlapping(self, span: Span) -> range:
        """Returns the indices of the sentences that a span reaches into."""
        return range(np.searchsorted(self.spans[:, 1], span[0], "right"), np.searchsorted(self.spans[:, 0], span[1]))

    def excerpt(self, chosen: Sequence[int]) -> Excerpt:
        """Returns some of the sentences as one text for a reader."""
        texts, offsets = [], []
        for start, end in self.spans[chosen].tolist():
            text, places = Passage(self.document, start, end).tidied()
            texts.append(text)
            offsets += [*places, end]
        return Excerpt(self.document, " ".join(texts), offsets[:-1])

    def features(self) -> list[Sparse]:
        """Returns the hashed features of the sentences, as one matrix for each of the `_GROUP_WEIGHTS`."""
        groups = zip(*self._named_features(), strict=True) if len(self) else [()] * GROUPS
        return [hashed_sets([*map(set, group)]) for group in groups]

    def _named_features(self) -> Iterator[tuple[list[str], ...]]:
        text, heading = self.document.text, list[str]()
        for index, (start, end) in enumerate(self.spans.tolist()):
            stems = [word[:STEM_LENGTH] if word.isalpha() else "0" for word in words_of(text[start:end])]
            place = {
                "tenth": 10 * start // len(text),
                "sentence": (index + 1).bit_length(),
                "character": (start // 100 + 1).bit_length(),
                "length": (len(stems) + 1).bit_length(),
            }
            yield stems, [*map(" ".join, pairwise(stems))], heading, [f"{name} {at}" for name, at in place.items()]
            if len(stems) <= _LONGEST_HEADING and any(len(stem) > 3 for stem in stems):
                heading = stems


def read_excerpts(predictor: Predictor, question: str, excerpts: Sequence[Excerpt], spans: int) -> list[Prediction]:
    """Reads one cell's excerpts. A score's last digits depend on what shares its batch, so no other cell's do."""
    asked = [Question(repr(question[:40]), " ".join(question.split()), excerpt.text) for excerpt in excerpts]
    with on_progress(None):
        return predictor.predict(asked, "extract", spans)


class Terms(NamedTuple):
    """One group of features as the labelled documents have it, which is all that TF-IDF needs."""

    vocabulary: Vocabulary
    rarity: Float[np.ndarray, "features"]
    """The inverse frequency among sentences, scaled so that a sentence's mean squared norm is 1."""

    @classmethod
    def fit(cls, documents: Sequence[Sparse]) -> Self:
        vocabulary, sentences = vocabulary_of(documents), sum(each.shape[0] for each in documents)
        columns = np.concatenate([within(vocabulary, each).columns for each in documents])
        holders = np.bincount(columns, minlength=len(vocabulary)).astype(np.float32)
        rarity = 1 + np.log(sentences / holders)
        return cls(vocabulary, (rarity / np.sqrt(np.sum(holders * rarity**2) / sentences)).astype(np.float32))

    def weighted(self, features: Sparse, weight: float) -> Sparse:
        known = within(self.vocabulary, features)
        values, firsts = known.values * self.rarity[known.columns], np.flatnonzero(np.diff(known.rows, prepend=-1))
        norms = np.sqrt(np.add.reduceat(values**2, firsts) + _SMOOTHING)
        return known._replace(values=values / np.repeat(norms, np.diff(firsts, append=len(values))) * weight)


def tf_idf(groups: Sequence[Terms], features: Sequence[Sparse]) -> Sparse:
    """Returns a row for each sentence. A field's selector is a vector with a weight for each column."""
    parts, count = map(Terms.weighted, groups, features, _GROUP_WEIGHTS), features[0].shape[0]
    bias = Sparse(
        np.full(count, 3, np.float32), np.arange(count, dtype=np.int32), np.zeros(count, np.int32), (count, 1)
    )
    return Sparse.joined([*parts, bias], axis=1)
