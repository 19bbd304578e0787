"""Chooses a short value among all the runs of words in a field's best sentences.

A run's log-odds are a sum, as in a semi-Markov model: of a term for its first word, one for its last, one for the mean
of its words, one for each join between them, and one for its length. The reader's opinion is among the features.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
import regex
from jaxtyping import Float, Int

from qajax.documents.document import Span
from qajax.extraction.finding.hashing import Feature, hashed
from qajax.extraction.finding.linear import Vocabulary, within
from qajax.extraction.finding.sentences import Found, Sentences, read_excerpts
from qajax.extraction.finding.sparse import Sparse
from qajax.retrieval.bm25 import UNSPACED
from qajax.retrieval.retriever import Excerpt
from qajax.tasks.span_qa.prediction import Prediction, Predictor

LONGEST_VALUE = 60
"""The most words of a short value."""

_READER_SPANS = 100
_MOST_CHARACTERS, _MOST_SENTENCES = 1200, 10  # That is about one window of a reader.
_CONTEXT_WORDS, _RUNS_POOLED = 6, 60

# A number keeps its sign, unit or brackets, and an abbreviation its full stop, so that no quote is cut from them.
_WORD = regex.compile(
    rf"""{UNSPACED}|\(\p{{Sc}}?\d[\d.,]*\)|\p{{Sc}}(?!\w)"""
    rf"""|(?:(?<![\w-])[-\u2212](?=\p{{Sc}}?\d))?\p{{Sc}}?[\w--{UNSPACED}]+(?:[.,/'\u2019&-][\w--{UNSPACED}]+)*"""
    r"""(?:%|\.(?=[,;)]| [\p{Ll}(]))?""",
    regex.V1,
)
_BEFORE, _AFTER = regex.compile(r"(?r)\W*"), regex.compile(r"\W*")


def _best_sentences(sentences: Sentences, log_odds: Float[np.ndarray, "sentences"]) -> list[int]:
    """Returns the indices, in order, of the best sentences that together are short enough to be read at once."""
    chosen, room = list[int](), _MOST_CHARACTERS
    for index in np.argsort(-log_odds, kind="stable")[:_MOST_SENTENCES].tolist():
        length = int(np.ptp(sentences.spans[index]))
        if length <= room or not chosen:
            chosen.append(index)
            room -= length
    return sorted(chosen)


def count_words(text: str) -> int:
    return len(_WORD.findall(text))


class Runs(NamedTuple):
    """The words of some sentences with their features, and every run of them that may be a value."""

    words: Int[np.ndarray, "words 2"]
    first: Int[np.ndarray, "runs"]
    last: Int[np.ndarray, "runs"]
    features: Sequence[Sparse]
    """A hashed row for each word, in each of its four parts: as the first, as the last, inside, and after a join."""

    @classmethod
    def read(
        cls,
        predictor: Predictor,
        question: str,
        sentences: Sentences,
        log_odds: Float[np.ndarray, "sentences"],
        longest: int,
    ) -> Self:
        """Puts a question to the reader about the best sentences, and returns their runs of up to `longest` words."""
        text, chosen = sentences.document.text, _best_sentences(sentences, log_odds)
        [prediction] = read_excerpts(predictor, question, [excerpt := sentences.excerpt(chosen)], _READER_SPANS)
        placed = [(*word.span(), at) for at in chosen for word in _WORD.finditer(text, *sentences.spans[at].tolist())]
        words, sentence = np.hsplit(np.array(placed, int).reshape(-1, 3), [2])
        sentence = sentence[:, 0]
        # A run may cross from one sentence into the very next, since "Co." need not end one.
        stretch = np.cumsum(np.diff(sentence, prepend=0) > 1)
        first, extra = np.divmod(np.arange(len(words) * longest), longest)
        is_run = np.append(stretch, [-1] * longest)[first + extra] == stretch[first]

        numbers = _numbers(text, words, log_odds[sentence], excerpt, prediction)
        features = [
            hashed([[*names, *((name, each[at]) for name, each in values.items())] for at, names in enumerate(part)])
            for part, values in zip(_names(text, words.tolist(), sentence, stretch), numbers, strict=True)
        ]
        return cls(words, first[is_run], (first + extra)[is_run], features)

    def covering(self, span: Span) -> list[int]:
        """Returns the index of the run that has just the words which a span reaches into, if there is such a run."""
        first, after = np.searchsorted(self.words[:, 1], span[0], "right"), np.searchsorted(self.words[:, 0], span[1])
        return np.flatnonzero((self.first == first) & (self.last == after - 1)).tolist() if first < after else []

    def best(self, text: str, log_odds: Float[np.ndarray, "runs"]) -> list[Found]:
        """Returns the best runs that neither overlap nor repeat each other, best first.

        Most good runs are one value with other edges, so each is credited with those that hold half of it or repeat it.
        """
        best = np.argsort(-log_odds, kind="stable")[:_RUNS_POOLED]
        starts, ends = self.words[self.first[best], 0], self.words[self.last[best], 1]
        said = np.array([" ".join(text[start:end].casefold().split()) for start, end in zip(starts, ends, strict=True)])
        shared = np.minimum(ends[:, None], ends) - np.maximum(starts[:, None], starts)
        repeats = said[:, None] == said
        # These are minus the logs of the chances that none of a run's supporters is a value.
        support = (repeats | (2 * shared >= (ends - starts)[:, None])) @ np.logaddexp(0, log_odds[best])
        found, is_free = [], np.ones(len(best), bool)
        for at in range(len(best)):
            if is_free[at]:
                pooled = support[at] + np.log(-np.expm1(-support[at]))
                found.append(Found(int(starts[at]), _closed(text, starts[at], ends[at]), float(pooled)))
                is_free &= ~(repeats[at] | (shared[at] > 0))
        return sorted(found, key=lambda each: -each.log_odds)


class Design(NamedTuple):
    """The runs-by-features matrix of some documents, as its products. Written out, it would take gigabytes."""

    rows: Any
    """A sparse row for each word in each of its four parts, and then one for each length."""
    words: int
    first: Int[np.ndarray, "runs"]
    last: Int[np.ndarray, "runs"]

    @classmethod
    def of(cls, documents: Sequence[Runs], vocabulary: Vocabulary, longest: int) -> Self:
        parts = [part for parts in zip(*(each.features for each in documents), strict=True) for part in parts]
        *offsets, words = accumulate((len(each.words) for each in documents), initial=0)
        first = np.concatenate([each.first + offset for each, offset in zip(documents, offsets, strict=True)])
        last = np.concatenate([each.last + offset for each, offset in zip(documents, offsets, strict=True)])
        return cls(within(vocabulary, Sparse.joined([*parts, length_features(longest)])), words, first, last)

    def __matmul__(self, weights: Float[np.ndarray, "features"]) -> Float[np.ndarray, "runs"]:
        rows, words, first, last = self
        as_first, as_last, inside, joined, by_length = np.split(rows @ weights, words * np.arange(1, 5))
        inside_to, joined_to, extra = np.cumsum(inside), np.cumsum(joined), last - first
        mean = (inside_to[last] - (inside_to - inside)[first]) / (extra + 1)
        return (as_first - joined_to)[first] + (as_last + joined_to)[last] + mean + by_length[extra]

    def for_fitting(self) -> Any:
        """Returns the matrix as SciPy's linear operator, which has the transposed product too."""
        from scipy.sparse.linalg import LinearOperator

        rows, words, first, last = quick = self._replace(rows=self.rows.for_fitting())
        extra, longest = last - first, rows.shape[0] - 4 * words

        def transposed(errors: Float[np.ndarray, "runs"]) -> Float[np.ndarray, "features"]:
            starting, ending = (np.bincount(at, errors, words) for at in (first, last))
            opened, closed = (np.bincount(at, errors / (extra + 1), words) for at in (first, last))
            inside, joined = np.cumsum(opened - closed) + closed, np.cumsum(starting - ending) - starting + ending
            return rows.T @ np.concatenate([starting, ending, inside, joined, np.bincount(extra, errors, longest)])

        return LinearOperator((len(first), rows.shape[1]), quick.__matmul__, transposed, dtype=float)


@cache
def length_features(longest: int) -> Sparse:
    counts = range(1, longest + 1)
    return hashed([[(f"words {min(count, 8)}", 1), ("log words", math.log(count)), ("bias", 5)] for count in counts])


def _numbers(
    text: str,
    words: Int[np.ndarray, "words 2"],
    selector: Float[np.ndarray, "words"],
    excerpt: Excerpt,
    read: Prediction,
) -> list[dict[str, Float[np.ndarray, "words"]]]:
    """Returns the numeric features of each word in each of its parts, scaled to about 1."""
    starts, ends = np.zeros((2, len(words) + 1))
    chances = np.exp([span.score - read.spans[0].score for span in read.spans])
    for span, chance in zip(read.spans, chances / max(chances.sum(), 1), strict=True):
        first = np.searchsorted(words[:, 1], excerpt.offsets[span.start], "right")
        starts[first] += chance
        ends[max(first, np.searchsorted(words[:, 0], excerpt.offsets[span.end - 1], "right") - 1)] += chance
    inside = (np.cumsum(starts - ends) + ends).clip(0)

    def scaled_log(chance: Float[np.ndarray, "words"]) -> Float[np.ndarray, "words"]:
        return np.log(chance + 1e-4) / 4 + 2

    spelled, counts, seen = [text[start:end] for start, end in words], Counter(_WORD.findall(text)), dict[str, int]()
    is_new = np.array([seen.setdefault(word.casefold(), at) == at for at, word in enumerate(spelled)], float)
    opening = {
        "reader's start": scaled_log(starts),
        "reader's doubt": np.full(len(words), np.clip(read.no_answer_score / 10, -1, 1)),
        "selector": selector / 3 + 1,
        "selector's gap": (selector - selector.max(initial=-math.inf)) / 3,
        "starts new": is_new,
    }
    within_run = {
        "reader's chance": inside,
        "reader's log": scaled_log(inside),
        "frequency": np.log([max(counts[word], 1) for word in spelled]) / 3,
    }
    return [opening, {"reader's end": scaled_log(ends), "ends new": is_new}, within_run, {}]


def _names(
    text: str, words: Sequence[Sequence[int]], sentence: Int[np.ndarray, "words"], stretch: Int[np.ndarray, "words"]
) -> list[list[list[Feature]]]:
    """Returns the named features of each word in each of its parts."""
    plain = [re.sub(r"\d", "0", text[start:end].casefold()) for start, end in words]
    shapes = [_shape(text[start:end]) for start, end in words]
    before = [_gap(_BEFORE.match(text, max(start - 12, 0), start))[-3:] for start, _ in words]
    after = [_gap(_AFTER.match(text, end, end + 12))[:3] for _, end in words]

    def beside(values: Sequence[str], at: int, step: int) -> str:
        return values[at + step] if 0 <= at + step < len(words) and stretch[at + step] == stretch[at] else ""

    def edge(at: int, outward: int, outer: str, inner: str) -> Iterator[Feature]:
        word, shape = plain[at], shapes[at]
        next_word, next_shape, further = (
            beside(plain, at, outward),
            beside(shapes, at, outward),
            beside(plain, at, 2 * outward),
        )
        templates = [
            *([each] for each in (outer, word, shape, next_word, next_shape, further)),
            *([outer, each] for each in (next_word, next_shape, shape)),
            [next_word, further],
            [next_shape, outer, shape],
            [shape, inner, beside(shapes, at, -outward)],
        ]
        yield from ((repr((outward, number, each)), 1) for number, each in enumerate(templates))
        context = (beside(plain, at, outward * step) for step in range(1, _CONTEXT_WORDS + 1))
        yield from ((repr((outward, each)), 0.5) for each in context)

    def join(at: int) -> list[Feature]:
        ends_sentence = at > 0 and sentence[at] != sentence[at - 1]
        templates = before[at], shapes[at], (beside(shapes, at, -1), before[at], shapes[at]), str(ends_sentence)
        return [(repr(("join", number, each)), 0.5) for number, each in enumerate(templates)]

    places = range(len(words))
    return [
        [[*edge(at, -1, before[at], after[at]), (f"at {(words[at][0] // 50 + 1).bit_length()}", 1)] for at in places],
        [[*edge(at, 1, after[at], before[at])] for at in places],
        [[(repr(("word", plain[at])), 1), (repr(("shape", shapes[at])), 1)] for at in places],
        [*map(join, places)],
    ]


def _shape(word: str) -> str:
    """Returns "Xx" for "Byrne", "XX" for "ACME" and "$0,000" for "$1,250"."""
    shape = "".join(
        "X" if each.isupper() else "x" if each.isalpha() else "0" if each.isdigit() else each for each in word
    )
    return re.sub(r"(x)x+|(XX)X+|(__)_+|(0{5})0+", lambda run: run[run.lastindex or 0], shape)


def _gap(found: regex.Match[str] | None) -> str:
    return re.sub(
        r"\s+", lambda space: "\n" if "\n" in space[0] else " " * min(len(space[0]), 2), found[0] if found else ""
    )


def _closed(text: str, start: int, end: int) -> int:
    """Returns the end of a quote, past a bracket or quotation mark that closes one which it opens."""
    quote, mark = text[start:end], text[end : end + 1]
    opener = {")": "(", "]": "[", "\u201d": "\u201c"}.get(mark)
    is_open = quote.count(opener) > quote.count(mark) if opener else mark == '"' and quote.count(mark) % 2
    return _closed(text, start, end + 1) if is_open else int(end)
