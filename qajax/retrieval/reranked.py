"""Defines `Reranked`, the default retriever, in which a cross-encoder reorders another retriever's best passages."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from qajax.documents.language import is_english, is_english_question, names_in
from qajax.metrics.reranking import Reranking
from qajax.retrieval.collection import Collection
from qajax.retrieval.ranker import Ranker
from qajax.retrieval.retriever import BM25, AlreadyRetrieved, Excerpt, Retriever
from qajax.runtime.steps import Step


@dataclass
class LazyRanker:
    """Loads a ranker when a question first needs it, since most uses of a reader have no such question."""

    load: Callable[[], Ranker]
    loaded: Ranker | None = None

    def get(self) -> Ranker:
        self.loaded = self.loaded or self.load()
        return self.loaded


@dataclass(frozen=True)
class Reranked(Retriever):
    ranker: LazyRanker
    settings: Reranking = field()
    first_stage: Retriever = field(default_factory=BM25)
    """It makes the shortlist, and it decides alone where the ranker does not know the language."""

    def retrieve(self, question: str, collection: Collection, limit: int) -> list[Excerpt]:
        settings, first_stage = self.settings, self.first_stage
        shortlist = first_stage.retrieve(question, collection, max(settings.shortlist, limit))
        texts = [excerpt.text for excerpt in shortlist]
        in_english = is_english(texts)
        ranker = self.ranker.get() if len(texts) > 1 and (in_english or not settings.english_only) else None
        in_english = bool(ranker and in_english and is_english_question(question, texts, ranker.has_word))
        if not ranker or (settings.english_only and not in_english):
            # The shortlist will not do, since one that holds the whole collection is not ranked.
            return first_stage.retrieve(question, collection, limit)

        # A few retrieved passages may well leave their subject unnamed.
        names = names_in(question, ranker.has_word) if in_english and not collection.is_retrieved else set()
        is_unknown, named = has_unknown_name(names, collection), collection
        if settings.other_document_penalty and not is_unknown:
            named = _mentioning_all(names, collection)
        if len(named.documents) < len(collection.documents):
            # A contract's clause seldom names the parties, so the like clauses of other contracts may crowd it out.
            extra = first_stage.retrieve(question, named, settings.shortlist // 2)
            shortlist += [each for each in extra if each not in shortlist]
        relevance = ranker.relevance(question, [each.text for each in shortlist])
        is_other = np.array([each.document not in named.documents for each in shortlist])
        relevance -= settings.other_document_penalty * is_other
        return [
            shortlist[index]._replace(relevance=float(relevance[index]), has_unknown_name=is_unknown)
            for index in np.argsort(-relevance, kind="stable")[:limit]
            if relevance[index] >= relevance.max() - settings.widest_gap
        ]

    def suited_to(self, collection: Collection, limit: int) -> Retriever:
        if collection.is_retrieved:
            return replace(self, first_stage=AlreadyRetrieved())
        return super().suited_to(collection, limit)

    def ranks_as(self, reranking: Reranking | None) -> bool:
        return self.settings == reranking and self.first_stage.ranks_as(None)

    def pinned_settings(self) -> Reranking | None:
        if not (ranker := self.ranker.loaded):
            return None
        return self.settings.model_copy(update={"revision": ranker.revision, "weights_sha256": ranker.weights_sha256})

    def warm_up_steps(self) -> list[Step]:
        return [*self.first_stage.warm_up_steps(), *self.ranker.get().warm_up_steps()]


def has_unknown_name(names: set[str], collection: Collection) -> bool:
    """Says whether one of a question's `names` is in none of the documents.

    The ranker and the reader both overlook that when the rest of the question fits a passage well: to them, any
    program's "default port" will do.
    """
    return not all(any(collection.mentioning(name)) for name in names)


def _mentioning_all(names: set[str], collection: Collection) -> Collection:
    """Returns the documents that mention every one of `names`, or all of them if none does."""
    named = collection
    for name in names:
        named = named.only(named.mentioning(name))
    return named if named.documents else collection
