"""Scores a reader on whole articles, against the number of top-ranked paragraphs that it reads.

It is the experiment of Clark and Gardner (2018) and Figure 4 of "When to Fold'em".
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.ranking import ranked_paragraphs
from qajax.metrics import squad
from qajax.tasks.span_qa.prediction import Prediction

_QUESTIONS_AT_ONCE = 2048  # This bounds memory, since each question has an n-best list for every paragraph.

ParagraphCurve = list[dict[str, float]]
"""One row for each number of paragraphs read, with `paragraphs`, the official metrics and `own_paragraph_read`.

The last is the percentage of questions whose own paragraph was among those read.
"""


def paragraph_curve(
    read: Callable[[Sequence[Question]], list[Prediction]], data: QuestionSet, most: int, threshold: float
) -> ParagraphCurve:
    """Returns the metrics for reading the best 1, 2, ... `most` paragraphs of each question's article.

    Each paragraph is read alone. The paragraph with the highest-scoring span then answers or abstains.
    """
    ranked = list(zip(data.questions, ranked_paragraphs(data, most), strict=True))
    answers: dict[str, list[str]] = {}
    for first in range(0, len(ranked), _QUESTIONS_AT_ONCE):
        chunk = ranked[first : first + _QUESTIONS_AT_ONCE]
        asked = [replace(question, context=text, answers=None) for question, texts in chunk for text in texts]
        predictions = iter(read(asked))
        for question, texts in chunk:
            answers[question.id] = _running_answers(list(islice(predictions, len(texts))), threshold)

    golds = data.golds()
    return [
        {
            "paragraphs": count,
            # An article with fewer paragraphs keeps its last answer.
            **squad.score(golds, {key: texts[:count][-1] for key, texts in answers.items()}, data.version),
            "own_paragraph_read": 100 * sum(q.context in texts[:count] for q, texts in ranked) / len(ranked),
        }
        for count in range(1, min(most, max(map(len, answers.values()))) + 1)
    ]


def _running_answers(predictions: Sequence[Prediction], threshold: float) -> list[str]:
    """Returns the answer after reading the first 1, 2, ... paragraphs. The better-ranked paragraph wins a tie."""
    answers, best = [], predictions[0]
    for prediction in predictions:
        if prediction.spans and (not best.spans or prediction.spans[0].score > best.spans[0].score):
            best = prediction
        answers.append(best.text_at(threshold))
    return answers
