"""Labels the windows of whole documents, in which a question's answers are quotes from different places.

On a paragraph, several answers are spellings of one, and a window is trained on the first that it holds. In a document
each is an answer of its own, and the same words may stand again where nobody labelled them.
"""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from qajax.data.batching.windows import Window, Windows, token_span
from qajax.data.qa.questions import Gold, Question
from qajax.data.qa.word_edges import is_whole
from qajax.data.tokenizers.tokens import Tokens

_TokenSpan = tuple[int, int]
"""The indices of a first and a last token among a context's tokens."""


def with_each_quote(windows: Windows, chosen: Container[int]) -> tuple[Windows, list[str]]:
    """Relabels the windows of the `chosen` questions, and returns the ids of those with a quote that no window holds.

    A window appears once for each quote that it holds, and a quote that none holds is labelled in parts. A window that
    has only a scrap of a quote, or the same words at another place, is neither right nor wrong, and is dropped.
    """
    relabelled: list[Window] = []
    in_parts, reached = [], set()
    for index, group in groupby(windows.windows, attrgetter("question")):
        own, question, tokens = list(group), windows.questions[index], windows.contexts[index]
        if index not in chosen or not question.answers:
            relabelled += own
            continue
        quotes = list(dict.fromkeys(span for gold in question.answers if (span := token_span(tokens, gold))))
        too_long = {quote for quote in quotes if not any(_part(each, quote) == quote for each in own)}
        in_parts += [question.id] * bool(too_long)
        reached |= {question.id} if quotes else set()
        mentions = [*quotes, *_repeats(question, tokens)]
        for window in own:
            shift = window.offset - window.first
            labels = dict.fromkeys(_labels(window, quotes, too_long))
            relabelled += [window._replace(answer=(first + shift, last + shift)) for first, last in labels]
            if not any(_part(window, mention) for mention in mentions):
                relabelled.append(window)
    unreachable = [each for each in windows.unreachable if each not in reached]
    return replace(windows, windows=relabelled, unreachable=unreachable), in_parts


def _labels(window: Window, quotes: Sequence[_TokenSpan], too_long: Container[_TokenSpan]) -> Iterator[_TokenSpan]:
    """Yields the quotes that the window holds, and its part of any `too_long` one, if that is half of either."""
    for quote in quotes:
        part = _part(window, quote)
        if part and (part == quote or (quote in too_long and 2 * _size(part) >= min(_size(quote), window.size))):
            yield part


def _part(window: Window, span: _TokenSpan) -> _TokenSpan | None:
    first, last = max(span[0], window.first), min(span[1], window.first + window.size - 1)
    return (first, last) if first <= last else None


def _size(span: _TokenSpan) -> int:
    return span[1] - span[0] + 1


def _repeats(question: Question, tokens: Tokens) -> Iterator[_TokenSpan]:
    """Yields every place at which the words of one of the answers stand, whatever their case and spacing."""
    for words in {tuple(gold.text.split()) for gold in question.answers or ()} - {()}:
        for match in re.finditer(r"\s+".join(map(re.escape, words)), question.context, re.IGNORECASE):
            if is_whole(question.context, *match.span()) and (
                span := token_span(tokens, Gold(match[0], match.start()))
            ):
                yield span
