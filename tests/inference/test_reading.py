"""Reading needs nothing of a model but a `Predictor`, so a few lines of Python can stand in for one."""

import re

from qajax.data.qa.questions import Question, QuestionSet
from qajax.documents.document import Document
from qajax.inference.candidates import PlacedSpan, different_answers
from qajax.inference.decision import Decision
from qajax.inference.reading import read_contexts, read_in_turn
from qajax.retrieval.retriever import Excerpt
from qajax.tasks.span_qa.prediction import Prediction, Span


class LargestNumber:
    """Answers with the largest number in the context, and is surer the larger it is."""

    abstains, n_best = True, 5

    def predict(self, questions, source, n_best=None):
        return [self._predict(question.context) for question in questions]

    def questions_at_once(self, count):
        return 64

    def _predict(self, context):
        spans = [Span(found[0], *found.span(), float(found[0])) for found in re.finditer(r"\d+", context)]
        spans.sort(key=lambda span: -span.score)
        return Prediction(tuple(spans), 5 - spans[0].score)


def test_the_threshold_decides_each_context():
    data = QuestionSet("numbers", [Question("a", "Which?", "Take 2 or 9."), Question("b", "Which?", "Take 3.")])
    answers = [Decision(threshold=0).answer(ranked) for ranked in read_contexts(LargestNumber(), data)]
    assert [(answer.answer, answer.start) for answer in answers] == [("9", 10), (None, None)]


def test_spans_are_ranked_across_excerpts():
    excerpts = [Excerpt.whole(text) for text in ("Take 2 or 7.", "Take 8.", "Take 6.")]
    ((_, ranked),) = read_in_turn(LargestNumber(), Decision(0), lambda _: ("Which?", excerpts), 1, top_k=3)
    assert [span.text for span in ranked.placed] == ["8", "7", "6"]


def test_a_long_list_is_read_in_the_same_batches_wherever_it_starts():
    class Recording(LargestNumber):
        def predict(self, questions, source, n_best=None):
            batches.append([question.context for question in questions])
            return super().predict(questions, source)

    def read(start):
        readings = read_in_turn(Recording(), Decision(0), lambda n: ("Which?", [Excerpt.whole(str(n))]), 600, 1, start)
        return [int(ranked.best_text) for _, ranked in readings]

    batches = []
    assert read(0) == [*range(600)]
    unbroken, batches = batches, []
    assert read(530) == [*range(530, 600)]
    assert (batches, len(unbroken[0])) == (unbroken[-2:], 64)


def test_one_answer_is_listed_once_whatever_its_edges_and_wherever_it_stands():
    first, second = Document("Built in 1841 by John Harker, at 1.5 m."), Document("From 1841 to 1952, it was 15 m.")
    ranked = [
        (first, "in 1841"),
        (second, "From 1841 to 1952"),
        (first, "1841 by John Harker"),
        (second, "1841"),
        (first, "John Harker,"),
        (first, "Harker"),
        (first, "1.5 m"),
        (second, "15 m"),
    ]
    spans = [
        PlacedSpan(each, each.text.index(text), each.text.index(text) + len(text), text, 0, 0) for each, text in ranked
    ]
    assert [span.text for span in different_answers(spans)] == ["in 1841", "John Harker,", "1.5 m", "15 m"]
    inside_a_longer_one = [spans[2], PlacedSpan(first, 9, 13, "1841", 0, 0), spans[3]]
    assert [*different_answers(inside_a_longer_one)] == [spans[2]]
