"""Measures `ask` on a data set's articles as files: its F1, its speed, and its false answers without the right article.

The questions are a sample of the answerable ones. Calibration uses questions on other paragraphs.

A false answer is any answer to a question whose own article has been taken away. Recall is how often a passage that is
read holds the answer. With `--measure speed`, the reader takes turns with and without its ranker. `--measure gold`
gives it each question's own paragraph.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import qajax
from benchmarks.quality.ranked_readings import holds_answer
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.documents.passages import Passage
from qajax.inference.answers import RankedSpans
from qajax.inference.decision import DEFAULT_PASSAGES, Decision
from qajax.inference.reader import DEFAULT_MODEL
from qajax.inference.reading import read_contexts, read_in_turn
from qajax.metrics import squad
from qajax.retrieval.collection import Collection
from qajax.retrieval.retriever import Excerpt
from qajax.runtime.memory import keep_freed_memory

_TIMED_QUESTIONS = 100


def f1(readings: Sequence[RankedSpans], questions: Sequence[Question], decision: Decision) -> float:
    return 100 * fmean(
        squad.score_answer(decision.answer(ranked).answer or "", [gold.text for gold in question.answers or ()]).f1
        for ranked, question in zip(readings, questions, strict=True)
    )


def is_retrieved(question: Question, excerpts: Sequence[Excerpt]) -> bool:
    passages = (Passage(each.document, each.offsets[0], each.offsets[-1] + 1) for each in excerpts)
    return any(holds_answer(passage, question) for passage in passages)


def as_files(data: QuestionSet) -> tuple[Collection, dict[str, str]]:
    """Returns the articles, indexed from files, and each article's source."""
    with tempfile.TemporaryDirectory() as folder:
        files = {key: Path(folder, f"{number:04}.txt") for number, key in enumerate(data.articles)}
        for key, path in files.items():
            path.write_bytes("\n\n".join(data.articles[key]).encode())
        return qajax.Reader.index(Path(folder)), {key: str(path) for key, path in files.items()}


def measure_answers(reader: qajax.Reader, data: QuestionSet, asked: QuestionSet, options: argparse.Namespace) -> None:
    (collection, sources), questions = as_files(data), asked.questions
    decision = reader.decision.for_search(collection, reader.retriever, options.passages)

    def ask(question: Question, is_absent: bool) -> tuple[list[Excerpt], RankedSpans]:
        """Reads one question as `Reader.ask` does, but returns the ranked spans, on which to decide later."""
        without = sources[question.article] if is_absent else None
        excerpts = reader.retriever.retrieve(question.text, collection.without(without), options.passages)
        return excerpts, next(read_in_turn(reader.predictor, decision, lambda _: (question.text, excerpts), 1, 1))[1]

    chosen, present = zip(*(ask(question, is_absent=False) for question in questions), strict=True)
    recall = fmean(map(is_retrieved, questions, chosen))
    print(f"{collection}: recall {recall:.1%} from {fmean(map(len, chosen)):.2f} passages a question")
    print(f"F1 {f1(present, questions, decision):.2f}", flush=True)
    absent = [ask(question, is_absent=True)[1] for question in questions]
    print(f"False answers {fmean(map(decision.is_answered, absent)):.1%}", flush=True)

    if options.calibration_questions:
        used = asked.contexts()
        others = data.with_questions([q for q in data.questions if q.answers and q.context not in used])
        held_out = sample(others, options.calibration_questions, seed=1)
        model = qajax.calibrate(
            reader.model, held_out, level="document", passages=options.passages, ranker=options.ranker
        )
        decision = replace(decision, least_evidence=model.calibrations["document"].least_evidence)
        false_answers = fmean(map(decision.is_answered, absent))
        print(f"Calibrated: F1 {f1(present, questions, decision):.2f}, false answers {false_answers:.1%}")


def measure_speed(reader: qajax.Reader, data: QuestionSet, asked: QuestionSet, options: argparse.Namespace) -> None:
    """Times `ask` with the ranker and with BM25 alone. They take turns at each question, and nothing compiles."""
    collection, readers = as_files(data)[0], (reader, qajax.Reader(reader.model, ranker=None))
    questions, seconds = sample(asked, _TIMED_QUESTIONS, seed=0).questions, [0.0, 0.0]
    for each in readers:
        each.warm_up(batches=False)
        each.ask(questions[0].text, collection)
    for question in questions:
        for index, each in enumerate(readers):
            started = time.perf_counter()
            each.ask(question.text, collection, passages=options.passages)
            seconds[index] += (time.perf_counter() - started) / len(questions)
    print(f"Seconds a question: {seconds[0]:.2f}, and {seconds[1]:.2f} with BM25 alone: {seconds[0] / seconds[1]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--measure", choices=("answers", "speed", "gold"), default="answers")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--ranker", default="auto")
    parser.add_argument("--questions", type=int, default=500)
    parser.add_argument("--calibration-questions", type=int, default=0)
    parser.add_argument("--passages", type=int, default=DEFAULT_PASSAGES)
    options = parser.parse_args()
    keep_freed_memory()
    data, reader = (
        read_questions(options.data).require_labels(),
        qajax.Reader.load(options.model, ranker=options.ranker),
    )
    asked = sample(data.with_questions([q for q in data.questions if q.answers]), options.questions, seed=0)
    if options.measure == "gold":
        on_gold = f1([*read_contexts(reader.predictor, asked)], asked.questions, reader.decision)
        print(f"Given the gold paragraph: F1 {on_gold:.2f}")
    else:
        (measure_answers if options.measure == "answers" else measure_speed)(reader, data, asked, options)


if __name__ == "__main__":
    main()
