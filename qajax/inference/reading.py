"""Puts questions to a predictor, and ranks the spans that it finds. The caller decides whether to answer."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from qajax.data.qa.questions import Question, QuestionSet
from qajax.inference.answers import Excerpt, RankedSpans, rank_spans
from qajax.progress import ProgressReporter, on_progress
from qajax.runtime.hardware import on_cpu
from qajax.tasks.span_qa.prediction import Predictor

# Many questions at once fill large batches. On a CPU those are slow to compile, and only a long list repays that.
_QUESTIONS_AT_ONCE, _LONG_LIST = 64, 500
# Most of a passage's best spans are one answer with other edges.
_SPANS_PER_ANSWER, _MOST_SPANS = 50, 5000


def read_contexts(predictor: Predictor, data: QuestionSet) -> Iterator[RankedSpans]:
    """Yields the ranked spans for each question, read against its own context."""
    for question, prediction in zip(data.questions, predictor.predict(data.questions, data.source), strict=True):
        ranked = rank_spans([Excerpt.whole(question.context)], [prediction], predictor.abstains, 1, predictor.n_best)
        yield ranked._replace(spans=prediction.spans)


def read_excerpts(
    predictor: Predictor, asked: Iterable[tuple[str, Sequence[Excerpt]]], count: int, top_k: int | None
) -> list[RankedSpans]:
    """Returns the best `top_k` different answers to each of `count` questions, across all of its excerpts.

    Without `top_k`, they are the different ones among the spans that the predictor finds anyway.
    """
    asked, readings = iter(asked), list[RankedSpans]()
    spans = max(min(_SPANS_PER_ANSWER * ((top_k or 1) - 1), _MOST_SPANS), predictor.n_best)
    # The progress of one question is in its windows.
    if count == 1:
        return _read(predictor, list(asked), top_k, spans)
    with ProgressReporter("reading", count) as progress:
        while chunk := list(islice(asked, 1 if on_cpu() and count < _LONG_LIST else _QUESTIONS_AT_ONCE)):
            with on_progress(None):
                readings += _read(predictor, chunk, top_k, spans)
            progress.update(len(readings))
    return readings


def _read(
    predictor: Predictor, asked: Sequence[tuple[str, Sequence[Excerpt]]], top_k: int | None, spans: int
) -> list[RankedSpans]:
    pairs = [
        Question(repr(text[:40]), " ".join(text.split()), excerpt.text)
        for text, excerpts in asked
        for excerpt in excerpts
    ]
    predictions, n_best = iter(predictor.predict(pairs, "ask", spans)), predictor.n_best
    return [
        rank_spans(excerpts, [*islice(predictions, len(excerpts))], predictor.abstains, top_k or n_best, n_best)
        for _, excerpts in asked
    ]
