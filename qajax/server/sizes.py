"""Refuses a context that would take too long to read, before it is tokenized whole or cut into windows."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from qajax.data.batching.windows import WindowConfig, token_ranges
from qajax.data.tokenizers.tokens import Tokenizer
from qajax.errors import QajaxError
from qajax.retrieval.collection import Collection
from qajax.server.batching import stop_if
from qajax.server.bodies import MOST_PASSAGES_IN_ALL, MOST_TOKENS, MOST_WINDOWS

# Counting in pieces can stop early, and needs little memory. A cut may add a token, which is one in a thousand.
_PIECE_LENGTH = 4096


class TooLargeError(QajaxError):
    """Raised for a request that would take too long to read."""


class Reading(NamedTuple):
    """How one model would cut a request's text into windows."""

    tokenizer: Tokenizer
    config: WindowConfig
    exact_overlap: bool = False
    cut_to: int | None = None
    """The tokens that the question is cut to, if the request asks for that."""


def longest_texts(collection: Collection, passages: int) -> list[str]:
    """Returns the most that `Reader.ask` could read of a context. Finding what it will read takes far longer."""
    context = collection.context or ""
    if len(collection.passages) <= passages:
        return [context]
    texts = (context[each.start : each.end] for each in collection.passages)
    return heapq.nlargest(passages, texts, key=lambda text: len(text.encode(errors="replace")))


def refuse_too_many_passages(documents: int, passages: int) -> None:
    if documents * passages > MOST_PASSAGES_IN_ALL:
        raise TooLargeError(
            f"per_document would read up to {passages} of the passages of each of {documents:,} documents, and the "
            f"limit is {MOST_PASSAGES_IN_ALL} in all. Lower passages, or call /extract for one document at a time."
        )


def refuse_too_large(question: str, texts: Sequence[str], reading: Reading, is_abandoned: Callable[[], bool]) -> None:
    """Raises `TooLargeError` as soon as `texts` are seen to have too many tokens or windows."""
    tokenizer, config, exact_overlap, cut_to = reading

    def running_counts(text: str) -> Iterator[int]:
        count = 0
        for first in range(0, len(text), _PIECE_LENGTH):
            stop_if(is_abandoned)
            # There is a number for each token, and they are quicker to find than the tokens' offsets.
            yield (count := count + len(tokenizer.word_numbers(text[first : first + _PIECE_LENGTH])))

    longest, asked = min(cut_to or config.longest_question, config.longest_question), 0
    for asked in running_counts(question):
        if asked >= longest:
            break
    room = config.max_length - tokenizer.layout.overhead(min(asked, longest))
    earlier_tokens = earlier_windows = 0
    for text in texts:
        tokens = windows = 0
        for tokens in running_counts(text):
            windows = len(token_ranges(tokens, room, config.overlap, exact_overlap))
            if earlier_windows + windows > MOST_WINDOWS:
                remedy = "lower doc_stride or raise max_seq_len" if exact_overlap else "or lower passages"
                raise TooLargeError(f"The context makes more than {MOST_WINDOWS:,} windows. Shorten it, {remedy}.")
            if earlier_tokens + tokens > MOST_TOKENS:
                raise TooLargeError(f"The context has more than {MOST_TOKENS:,} tokens to read. Shorten it.")
        earlier_tokens, earlier_windows = earlier_tokens + tokens, earlier_windows + windows
