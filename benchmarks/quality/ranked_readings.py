"""Records what the ranker and the reader make of questions from SQuAD's training articles and from PolicyQA.

Each question is put to documents that answer it, and to others that do not. `ranking_settings` compares settings on
the record. The same command again goes on where it stopped.
"""

import argparse
import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import qajax
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.documents.collection import Collection
from qajax.documents.document import Document
from qajax.documents.passages import Passage
from qajax.inference.ranker import Ranker
from qajax.metrics import squad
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


def cases(train: QuestionSet, policies: QuestionSet, count: int) -> Iterator[tuple[str, Question, list[Passage], bool]]:
    """Yields the data set's name, a question, BM25's shortlist for it, and whether its own article was searched."""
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
        yield "squad", asked, articles.best(asked.text, SHORTLIST), True
        yield "squad", asked, articles.best(asked.text, SHORTLIST, without=asked.article), False
        if number % _SQUAD_PER_POLICY == 0:
            asked = next(policy_questions)
            yield "policy", asked, collection(True, (asked.article,)).best(asked.text, SHORTLIST), True
            yield "policy", asked, articles.best(asked.text, SHORTLIST), False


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
    reader, ranker = qajax.Reader.load(), Ranker("cross-encoder/ms-marco-MiniLM-L6-v2")
    done = len(options.out.read_text().splitlines()) if options.out.exists() else 0
    planned = cases(read_questions(options.squad_train), read_questions(options.policy), options.questions)
    with options.out.open("a") as out:
        for number, (name, question, shortlist, is_present) in enumerate(planned):
            if number >= done:
                passages = read(reader, ranker, question, shortlist)
                case = {"data": name, "question": question.text, "is_present": is_present, "passages": passages}
                print(json.dumps(case), file=out, flush=True)


if __name__ == "__main__":
    main()
