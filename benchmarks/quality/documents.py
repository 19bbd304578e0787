"""Measures `ask` on a data set's articles as files: its F1, its speed, and its false answers without the right article.

The questions are a sample of the answerable ones. Calibration uses questions on other paragraphs.
"""

import argparse
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import qajax
from qajax.data.qa.questions import Question
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.documents.collection import Collection
from qajax.inference.answers import AbstentionRule, Excerpt, RankedSpans
from qajax.inference.reader import DEFAULT_MODEL, DEFAULT_PASSAGES
from qajax.inference.reading import read_contexts, read_excerpts
from qajax.kinds import kind_of
from qajax.metrics import squad
from qajax.runtime.memory import keep_freed_memory


def f1(readings: Sequence[RankedSpans], questions: Sequence[Question], rule: AbstentionRule) -> float:
    return 100 * fmean(
        squad.score_answer(ranked.answer(rule).answer or "", [gold.text for gold in question.answers or ()]).f1
        for ranked, question in zip(readings, questions, strict=True)
    )


def is_retrieved(question: Question, collection: Collection, passages: int) -> bool:
    """Says whether a retrieved passage holds the first gold answer, at its place in the question's own paragraph."""
    gold = (question.answers or ())[0]
    return any(
        (start := passage.document.text.find(question.context)) >= 0
        and passage.start <= start + gold.start
        and start + gold.end <= passage.end
        for passage in collection.best(question.text, passages)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--questions", type=int, default=500)
    parser.add_argument("--calibration-questions", type=int, default=500)
    parser.add_argument("--passages", type=int, default=DEFAULT_PASSAGES)
    options = parser.parse_args()
    keep_freed_memory()
    data, model = read_questions(options.data).require_labels(), qajax.load(options.model)
    asked = sample(data.with_questions([q for q in data.questions if q.answers]), options.questions, seed=0)
    used = asked.contexts()
    others = data.with_questions([q for q in data.questions if q.answers and q.context not in used])

    with tempfile.TemporaryDirectory() as folder:
        files = {key: Path(folder, f"{number:04}.txt") for number, key in enumerate(data.articles)}
        for key, path in files.items():
            path.write_bytes("\n\n".join(data.articles[key]).encode())
        collection = qajax.Reader.index(Path(folder))
    predictor, questions = kind_of(model.config).make_predictor(model, "auto"), asked.questions

    def ask(question: Question, is_absent: bool) -> RankedSpans:
        """Reads one question as `Reader.ask` does, but returns the ranked spans so that either rule can be applied."""
        passages = collection.best(question.text, options.passages, str(files[question.article]) if is_absent else None)
        return next(
            read_excerpts(predictor, [(question.text, [*map(Excerpt.of, passages)])], model.config.decoding.n_best)
        )

    absent = [ask(question, is_absent=True) for question in questions]  # This also compiles the shapes.
    started = time.perf_counter()
    present = [ask(question, is_absent=False) for question in questions]
    seconds = (time.perf_counter() - started) / len(questions)
    recall = fmean(is_retrieved(question, collection, options.passages) for question in questions)
    print(f"{collection}: recall {recall:.1%} at {options.passages}, {seconds:.2f} s a question")
    on_gold = f1([*read_contexts(predictor, asked)], questions, AbstentionRule(model.threshold))
    print(f"Given the gold paragraph: F1 {on_gold:.2f}")

    held_out = sample(others, options.calibration_questions, seed=1)
    fitted = qajax.calibrate(model, held_out, level="document", passages=options.passages).calibrations["document"]
    for name, rule in (
        ("Before", AbstentionRule(model.threshold)),
        ("After", AbstentionRule(model.threshold, fitted.least_evidence)),
    ):
        false_answers = fmean(ranked.is_answered(rule) for ranked in absent)
        print(f"{name} calibrating: F1 {f1(present, questions, rule):.2f}, false answers {false_answers:.1%}")


if __name__ == "__main__":
    main()
