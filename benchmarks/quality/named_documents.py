"""Compares values of `other_document_penalty`, which favours the documents that mention what a question names.

It should help among contracts, whose clauses are alike and leave the parties unnamed. It may do harm where one text is
spread over many files, as when each paragraph of an article is a document.

With `contracts`, each question names a party of one among 20 CUAD contracts, and asks for its law, term, date or
assignment clause. Code writes the questions, and CUAD's annotators labelled the clauses. `articles` puts SQuAD's
questions to 48 articles, and `paragraphs` to one article with a file for each paragraph.
"""

import argparse
import gzip
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from statistics import fmean
from typing import Any, cast

import qajax
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.metrics import squad
from qajax.metrics.reranking import DEFAULT_RERANKING
from qajax.retrieval.collection import Collection
from qajax.retrieval.reranked import Reranked
from qajax.runtime.memory import keep_freed_memory
from qajax.terminal.text import columns

_FOLDER, _ARTICLES = 20, 48
_CLAUSES = {
    "Governing Law": "Which law governs the agreement with {}?",
    "Expiration Date": "When does the term of the {} agreement end?",
    "Agreement Date": "On what date was the agreement with {} made?",
    "Anti-Assignment": "Whose consent is needed to assign the {} agreement?",
}


def ask(reader: qajax.Reader, question: str, collection: Collection, penalties: Sequence[float]) -> list[qajax.Answer]:
    """Returns the answer under each penalty."""
    answers = []
    for penalty in penalties:
        settings = DEFAULT_RERANKING.model_copy(update={"other_document_penalty": penalty})
        reader.retriever = replace(cast(Reranked, reader.retriever), settings=settings)
        answers.append(reader.ask(question, collection))
    return answers


def contract_cases(contracts: list[dict[str, Any]]) -> Iterator[tuple[str, Collection, str, list[dict[str, Any]]]]:
    """Yields a question on one contract of a folder, the folder, the contract's number, and its labelled clauses.

    The question has the first word of a party's name that no other contract there has. File names give nothing away.
    """
    kinds = cycle(_CLAUSES)
    for first in range(0, len(contracts), _FOLDER):
        folder = contracts[first : first + _FOLDER]
        collection = qajax.Reader.index({str(number): each["text"] for number, each in enumerate(folder)})
        for (number, contract), kind in zip(enumerate(folder), kinds, strict=False):
            parties = (re.match(r"[A-Za-z]{4,}", each["text"]) for each in contract["clauses"].get("Parties", ()))
            words = (match[0].capitalize() for match in parties if match)
            name = next((w for w in words if sum(w.lower() in each["text"].lower() for each in folder) == 1), None)
            if name and (clauses := contract["clauses"].get(kind)):
                yield _CLAUSES[kind].format(name), collection, str(number), clauses


def outcome(answer: qajax.Answer, source: str, clauses: list[dict[str, Any]]) -> str:
    if answer.answer is None:
        return "declined"
    if answer.source != source:
        return "other contract"
    inside = any(each["start"] < answer.end and answer.start < each["start"] + len(each["text"]) for each in clauses)
    return "in the clause" if inside else "elsewhere in it"


def squad_folder(data: QuestionSet, question: Question, by_paragraph: bool) -> dict[str, str]:
    if by_paragraph:
        return {str(number): text for number, text in enumerate(data.articles[question.article])}
    return {str(number): "\n\n".join(each) for number, each in enumerate(islice(data.articles.values(), _ARTICLES))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layout", choices=("contracts", "articles", "paragraphs"))
    parser.add_argument("data", help="CUAD as gzipped JSON Lines of `text` and `clauses`, or else SQuAD")
    parser.add_argument("--questions", type=int, default=200)
    parser.add_argument("--penalties", type=float, nargs="+", default=[0, 2, 5, 10])
    options = parser.parse_args()
    keep_freed_memory()
    reader, penalties = qajax.Reader.load(), options.penalties
    if options.layout == "contracts":
        with gzip.open(options.data, "rt", encoding="utf-8") as lines:
            cases = islice(contract_cases([*map(json.loads, lines)]), options.questions)
        heads = ["in the clause", "elsewhere in it", "other contract", "declined"]
        found = [
            [outcome(answer, source, clauses) for answer in ask(reader, question, collection, penalties)]
            for question, collection, source, clauses in cases
        ]
        cells = [[str(each.count(head)) for head in heads] for each in zip(*found, strict=True)]
    else:
        data, heads, scores = read_questions(options.data), ["F1"], []
        by_paragraph, titles = options.layout == "paragraphs", [*data.articles][:_ARTICLES]
        answerable = data.with_questions([q for q in data.questions if q.answers and q.article in titles])
        collections: dict[str | None, Collection] = {}
        for question in sample(answerable, options.questions, seed=0).questions:
            if (key := question.article if by_paragraph else None) not in collections:
                collections[key] = qajax.Reader.index(squad_folder(data, question, by_paragraph))
            golds = [gold.text for gold in question.answers or ()]
            answers = ask(reader, question.text, collections[key], penalties)
            scores.append([squad.score_answer(each.answer or "", golds).f1 for each in answers])
        cells = [[f"{100 * fmean(each):.1f}"] for each in zip(*scores, strict=True)]
    print(columns([["penalty", *heads], *([f"{p:g}", *row] for p, row in zip(penalties, cells, strict=True))]))


if __name__ == "__main__":
    main()
