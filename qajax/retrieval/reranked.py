"""Chooses the passages that a reader reads for a question: BM25's best, reranked by a cross-encoder."""

import os

import numpy as np

from qajax.documents.document import Document
from qajax.documents.language import is_english, is_english_question, names_in
from qajax.errors import QajaxError
from qajax.files.reading import PathLike, local_path
from qajax.metrics.calibration import Calibration
from qajax.metrics.reranking import Reranking
from qajax.retrieval.collection import Collection
from qajax.retrieval.excerpts import Excerpt
from qajax.retrieval.ranker import Ranker, RunSteps, Step, run_steps
from qajax.runtime.hardware import Precision

RANKER_VARIABLE = "QAJAX_RANKER"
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
_WITHOUT = "To rank by BM25 alone, which gives more false answers, pass --ranker none, or ranker=None in Python."


class Retriever:
    """The default ranker is loaded when a question first needs it, since most uses of a reader have none."""

    def __init__(self, ranker: PathLike | None, precision: Precision, fitted: Calibration | None = None) -> None:
        """`ranker` is as for `Reader`. `fitted` is the model's calibration at document level, if it has one."""
        self._precision, self._fitted = precision, fitted
        if ranker == "auto" and not fitted:
            ranker = os.environ.get(RANKER_VARIABLE) or "auto"
        self.settings: Reranking | None = None
        self._ranker: Ranker | None = None
        if ranker == "auto":
            self.settings = fitted.reranking if fitted else DEFAULT_RERANKING
        elif ranker not in (None, "none"):
            self._name(ranker)
        self.run: RunSteps = run_steps
        """Every use of a device goes through this function. A server replaces it, to keep them on one thread."""

    @property
    def is_as_fitted(self) -> bool:
        """Whether it ranks as the model's calibration at document level did."""
        return self._fitted is not None and self.settings == self._fitted.reranking

    def to_store(self) -> Reranking | None:
        """Returns the settings for a calibration to keep, or None if no question so far has needed a ranker."""
        if not (self.settings and self._ranker):
            return None
        pinned = {"revision": self._ranker.revision, "weights_sha256": self._ranker.weights_sha256}
        return self.settings.model_copy(update=pinned)

    def excerpts(self, question: str, collection: Collection, limit: int, without: str | None = None) -> list[Excerpt]:
        """Returns the passages to read, best first, leaving out documents whose source is `without`.

        There are at most `limit`, unless the passages were retrieved by the user and no ranker can choose among them.
        """
        searched = collection.other_than(without)

        def best(count: int, among: set[Document] = searched) -> list[Excerpt]:
            found = collection.passages if collection.is_retrieved else collection.best(question, count, among)
            return [*map(Excerpt.of, found)]

        if not (settings := self.settings):
            return best(limit)
        shortlist = best(max(settings.shortlist, limit))
        texts = [excerpt.text for excerpt in shortlist]
        in_english = is_english(texts)
        ranker = self._loaded() if len(texts) > 1 and (in_english or not settings.english_only) else None
        in_english = bool(ranker and in_english and is_english_question(question, texts, ranker.has_word))
        if not ranker or (settings.english_only and not in_english):
            return best(limit)  # The shortlist will not do, since one that holds the whole collection is not ranked.

        # A few retrieved passages may well leave their subject unnamed.
        names = names_in(question, ranker.has_word) if in_english and not collection.is_retrieved else set()
        is_unknown, named = has_unknown_name(names, collection, searched), searched
        if settings.other_document_penalty and not is_unknown:
            named = _mentioning_all(names, collection, searched) or searched
        if named != searched:
            # A contract's clause seldom names the parties, so the like clauses of other contracts may crowd it out.
            shortlist += [each for each in best(settings.shortlist // 2, named) if each not in shortlist]
        relevance = ranker.relevance(question, [each.text for each in shortlist], self.run)
        relevance -= settings.other_document_penalty * np.array([each.document not in named for each in shortlist])
        return [
            shortlist[index]._replace(penalty=settings.penalty(float(relevance[index]), is_unknown))
            for index in np.argsort(-relevance, kind="stable")[:limit]
            if relevance[index] >= relevance.max() - settings.widest_gap
        ]

    def warm_up_steps(self) -> list[Step]:
        """Loads the ranker, and returns a function for each length of its input, which compiles and runs it."""
        return ranker.warm_up_steps() if (ranker := self._loaded()) else []

    def _name(self, ranker: PathLike) -> None:
        """Loads a ranker that the user named. It is trusted with any language."""
        folder = local_path(ranker)
        try:
            self._ranker = Ranker(str(folder.absolute()) if folder.is_dir() else str(ranker), None, self._precision)
        except QajaxError as error:
            raise _unusable(error) from error
        stored = self._fitted and self._fitted.reranking
        if stored and stored.weights_sha256 == self._ranker.weights_sha256:
            self.settings = stored
        else:
            self.settings = DEFAULT_RERANKING.model_copy(update={"ranker": self._ranker.name, "english_only": False})

    def _loaded(self) -> Ranker | None:
        if self._ranker or not (settings := self.settings):
            return self._ranker
        try:
            ranker = Ranker(settings.ranker, settings.revision, self._precision)
            if settings.weights_sha256 and settings.weights_sha256 != ranker.weights_sha256:
                raise QajaxError(f"{settings.ranker}: its weights have changed.")
        except QajaxError as error:
            if not self._fitted:
                raise _unusable(error) from error
            raise QajaxError(
                f"The model was calibrated with a ranker that cannot be used. {error}\n"
                f"Name a copy of that ranker with --ranker, or calibrate again. {_WITHOUT}"
            ) from error
        self._ranker = ranker
        return ranker


def _unusable(error: QajaxError) -> QajaxError:
    return QajaxError(f"The ranker cannot be loaded. {error}\n{_WITHOUT}")


def has_unknown_name(names: set[str], collection: Collection, documents: set[Document]) -> bool:
    """Says whether one of a question's `names` is in none of the `documents`.

    The ranker and the reader both overlook that when the rest of the question fits a passage well: to them, any
    program's "default port" will do.
    """
    return not all(any(collection.mentioning(name, documents)) for name in names)


def _mentioning_all(names: set[str], collection: Collection, documents: set[Document]) -> set[Document]:
    for name in names:
        documents = set(collection.mentioning(name, documents))
    return documents
