"""Defines `Reranking`, the settings by which a ranker chooses passages and makes a reader more careful."""

from pydantic import NonNegativeFloat, PositiveInt

from qajax.config import Config


class Reranking(Config):
    """A calibration stores all of these, so that its promise outlives any change to the defaults."""

    ranker: str
    """The cross-encoder's Hub name or folder."""
    revision: str | None = None
    weights_sha256: str | None = None
    english_only: bool
    """Whether BM25 alone ranks for a question or for passages that are in another language."""
    shortlist: PositiveInt
    """The number of BM25's best passages that the ranker scores."""
    widest_gap: NonNegativeFloat
    """How much less relevant than the best a passage may be, and still be read."""
    enough_relevance: float
    weight: NonNegativeFloat
    unknown_name_penalty: NonNegativeFloat
    """The penalty for an English question that names something which no document mentions."""
    other_document_penalty: NonNegativeFloat = 0
    """What is taken off a passage's relevance if another document mentions all that the question names, and its own
    does not. A calibration that was fitted without this has 0."""

    def penalty(self, relevance: float, has_unknown_name: bool) -> float:
        """Returns what is added to the no-answer score of a passage whose log-odds of being relevant are `relevance`.

        It is never negative. A passage can be wholly on the subject and not answer, and only the reader can tell.
        """
        return self.weight * max(self.enough_relevance - relevance, 0.0) + self.unknown_name_penalty * has_unknown_name


# `ranking_settings.py` and `named_documents.py` in `benchmarks/quality` chose these figures, on no dev set.
DEFAULT_RERANKING = Reranking(
    ranker="cross-encoder/ms-marco-MiniLM-L6-v2",
    english_only=True,
    shortlist=12,
    widest_gap=4,
    enough_relevance=-1,
    weight=1,
    unknown_name_penalty=5,
    other_document_penalty=5,
)
