"""Records what the ranker and the reader make of questions from SQuAD's training articles and from PolicyQA.

Each question is put to documents that answer it, and to others that do not. `ranking_settings` compares settings on
the record. The same command again goes on where it stopped.

SQuAD's articles are searched in collections of 48. A PolicyQA question is put to its own policy, and to SQuAD's
articles. The default reader was trained on these SQuAD questions, and the ranker on neither data set.
"""

import argparse
import json
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import qajax
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.documents.document import Document
from qajax.documents.language import names_in
from qajax.documents.passages import Passage
from qajax.metrics import squad
from qajax.metrics.reranking import DEFAULT_RERANKING
from qajax.retrieval.collection import Collection
from qajax.retrieval.ranker import Ranker
from qajax.retrieval.reranked import has_unknown_name
from qajax.runtime.memory import keep_freed_memory

SHORTLIST, MOST_READ = 16, 3
_ARTICLES = 48  # As many as SQuAD's dev set has.
_SQUAD_PER_POLICY = 4
# To save time, a passage is left unread if no sensible setting would read it.
_WIDEST_GAP, _LEAST_RELEVANCE = 6, -4


def holds_answer(passage: Passage, question: Question) -> bool:
    """Says whether a passage holds the first gold answer, at its place in the question's own paragraph."""
    gold, start = (question.answers or ())[0], passage.document.text.find(question.context)
    return start >= 0 and passage.start <= start + gold.start and start + gold.end <= passage.end


class Case(NamedTuple):
    data: str
    question: Question
    collection: Collection
    is_present: bool
    """Whether the question's own article is searched."""

    @property
    def without(self) -> str | None:
        return None if self.is_present else self.question.article


def cases(train: QuestionSet, policies: QuestionSet, count: int) -> Iterator[Case]:
    titles, rng = list(train.articles), np.random.default_rng(0)

    @cache
    def collection(is_policy: bool, keys: tuple[str, ...]) -> Collection:
        articles = (policies if is_policy else train).articles
        return Collection([Document("\n\n".join(articles[key]), key) for key in keys])

    def group_of(title: str) -> tuple[str, ...]:
        first = min(titles.index(title) // _ARTICLES * _ARTICLES, len(titles) - _ARTICLES)
        return tuple(titles[first : first + _ARTICLES])

    def shuffled(data: QuestionSet, size: int) -> Iterator[Question]:
        questions = sample(data.with_questions([q for q in data.questions if q.answers]), size, seed=0).questions
        return (questions[index] for index in rng.permutation(len(questions)))

    policy_questions = shuffled(policies, count // _SQUAD_PER_POLICY + 1)
    for number, asked in enumerate(shuffled(train, count)):
        articles = collection(False, group_of(asked.article))
        yield from (Case("squad", asked, articles, is_present) for is_present in (True, False))
        if number % _SQUAD_PER_POLICY == 0:
            asked = next(policy_questions)
            yield Case("policy", asked, collection(True, (asked.article,)), is_present=True)
            yield Case("policy", asked, articles, is_present=False)


def read(reader: qajax.Reader, ranker: Ranker, question: Question, shortlist: list[Passage]) -> list[dict[str, Any]]:
    texts, asked = [passage.tidied()[0] for passage in shortlist], " ".join(question.text.split())
    relevance = ranker.relevance(asked, texts)
    rows: list[dict[str, Any]] = [
        {"relevance": float(score), "holds_answer": holds_answer(passage, question), "characters": len(text)}
        for score, passage, text in zip(relevance, shortlist, texts, strict=True)
    ]
    best, *others = np.argsort(-relevance, kind="stable")[:MOST_READ]
    least = max(relevance[best] - _WIDEST_GAP, _LEAST_RELEVANCE)
    for index in (best, *(each for each in others if relevance[each] >= least)):
        (found,) = reader.predictor.predict([Question(question.id, asked, texts[index])], "tuning")
        f1 = squad.score_answer(found.spans[0].text, [gold.text for gold in question.answers or ()]).f1
        rows[index] |= {"no_answer_score": found.no_answer_score, "f1": f1}
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--squad-train", required=True)
    parser.add_argument("--policy", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--questions", type=int, default=600, help="from SQuAD; PolicyQA gives a quarter as many")
    options = parser.parse_args()
    keep_freed_memory()
    reader, ranker = qajax.Reader.load(), Ranker(DEFAULT_RERANKING.ranker)
    done = len(options.out.read_text().splitlines()) if options.out.exists() else 0
    planned = cases(read_questions(options.squad_train), read_questions(options.policy), options.questions)
    with options.out.open("a") as out:
        for case in islice(planned, done, None):
            question, collection = case.question, case.collection.without(case.without)
            found = {
                "has_unknown_name": has_unknown_name(names_in(question.text, ranker.has_word), collection),
                "passages": read(reader, ranker, question, collection.best(question.text, SHORTLIST)),
            }
            row = {"data": case.data, "question": question.text, "is_present": case.is_present, **found}
            print(json.dumps(row), file=out, flush=True)


if __name__ == "__main__":
    main()
