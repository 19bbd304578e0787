"""Puts questions to a predictor, and ranks the spans that it finds. The caller decides whether to answer."""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import islice

from qajax.data.qa.questions import Question, QuestionSet
from qajax.inference.answers import RankedSpans, rank_spans
from qajax.inference.decision import Decision
from qajax.retrieval.retriever import Excerpt
from qajax.tasks.span_qa.prediction import Predictor
from qajax.terminal.progress import ProgressReporter, on_progress

# Most of a passage's best spans are one answer with other edges.
_SPANS_PER_ANSWER, _MOST_SPANS = 50, 5000

Asked = tuple[str, Sequence[Excerpt]]
"""A question, and the excerpts to read for it."""


def read_contexts(predictor: Predictor, data: QuestionSet) -> Iterator[RankedSpans]:
    """Yields the ranked spans for each question, read against its own context."""
    for question, prediction in zip(data.questions, predictor.predict(data.questions, data.source), strict=True):
        ranked = rank_spans([Excerpt.whole(question.context)], [prediction], predictor.abstains, 1, predictor.n_best)
        yield ranked._replace(spans=prediction.spans)


def read_in_turn(
    predictor: Predictor,
    decision: Decision,
    asked: Callable[[int], Asked],
    count: int,
    top_k: int | None,
    start: int = 0,
) -> Generator[tuple[Asked, RankedSpans], None, None]:
    """Yields what was `asked` at each index from `start` to `count`, with its best `top_k` different answers.

    Without `top_k`, they are those among the spans that the predictor finds anyway. Of `decision`, only the penalties
    are applied.

    A score's last digits depend on what shares its batch. So the groups of questions are the same whatever `start` is,
    and the part of a group that lies before it is read again.
    """
    spans = max(min(_SPANS_PER_ANSWER * ((top_k or 1) - 1), _MOST_SPANS), predictor.n_best)
    size = predictor.questions_at_once(count)
    if start >= count:
        return
    if count == 1:  # The progress of one question is in its windows.
        group = [asked(0)]
        yield from zip(group, _read(predictor, decision, group, top_k, spans), strict=True)
        return
    with ProgressReporter("reading", count, start) as progress:
        for first in range(start - start % size, count, size):
            group = [*map(asked, range(first, min(first + size, count)))]
            with on_progress(None):
                readings = _read(predictor, decision, group, top_k, spans)
            yield from islice(zip(group, readings, strict=True), max(start - first, 0), None)
            progress.update(first + len(group))


def _read(
    predictor: Predictor, decision: Decision, asked: Sequence[Asked], top_k: int | None, spans: int
) -> list[RankedSpans]:
    pairs = [
        Question(repr(text[:40]), " ".join(text.split()), excerpt.text)
        for text, excerpts in asked
        for excerpt in excerpts
    ]
    predictions, n_best = iter(predictor.predict(pairs, "ask", spans)), predictor.n_best
    readings = []
    for _, excerpts in asked:
        penalized = [next(predictions).penalized(decision.penalty(excerpt)) for excerpt in excerpts]
        readings.append(rank_spans(excerpts, penalized, predictor.abstains, top_k or n_best, n_best))
    return readings
