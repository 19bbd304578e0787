"""Reading needs nothing of a model but a `Predictor`, so a few lines of Python can stand in for one."""

import re

from qajax.data.qa.questions import Question, QuestionSet
from qajax.inference.answers import AbstentionRule, Excerpt
from qajax.inference.reading import read_contexts, read_excerpts
from qajax.tasks.span_qa.prediction import Prediction, Span


class LargestNumber:
    """Answers with the largest number in the context, and is surer the larger it is."""

    abstains, n_best = True, 5

    def predict(self, questions, source, n_best=None):
        return [self._predict(question.context) for question in questions]

    def _predict(self, context):
        spans = [Span(found[0], *found.span(), float(found[0])) for found in re.finditer(r"\d+", context)]
        spans.sort(key=lambda span: -span.score)
        return Prediction(tuple(spans), 5 - spans[0].score)


def test_the_threshold_decides_each_context():
    data = QuestionSet("numbers", [Question("a", "Which?", "Take 2 or 9."), Question("b", "Which?", "Take 3.")])
    answers = [ranked.answer(AbstentionRule(threshold=0)) for ranked in read_contexts(LargestNumber(), data)]
    assert [(answer.answer, answer.start) for answer in answers] == [("9", 10), (None, None)]


def test_spans_are_ranked_across_excerpts():
    excerpts = [Excerpt.whole(text) for text in ("Take 2 or 7.", "Take 8.", "Take 6.")]
    (ranked,) = read_excerpts(LargestNumber(), [("Which?", excerpts)], top_k=3)
    assert [span.text for span in ranked.candidates] == ["8", "7", "6"]
