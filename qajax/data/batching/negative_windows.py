"""Draws each epoch's sample of the windows of long documents that hold no answer.

Nearly every window of a long document has none, so training on them all is slow, and mostly teaches what is easy.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Int

from qajax.data.batching.windows import Windows
from qajax.data.qa.ranking import rank

_STREAM = 3  # This seeds a random stream that is separate from the other samplers'.


class NegativeWindows:
    """Draws about equally many windows for each question, and favours those that share its words."""

    def __init__(self, windows: Windows, candidates: Mapping[int, Sequence[int]], wanted: float, seed: int) -> None:
        """`candidates` has each question's windows without an answer. Each keeps one, however few are `wanted`."""
        ranked = _by_likeness(windows, candidates)
        self._seed = seed
        self._windows = np.array([index for each in ranked for index in each], np.int64)
        self._questions = np.repeat(np.arange(len(ranked)), [len(each) for each in ranked])
        self._ranks = np.array([place for each in ranked for place in range(len(each))], np.int64)
        self._count = max(math.ceil(wanted), len(ranked))

    def draw(self, epoch: int) -> Int[np.ndarray, "windows"]:
        """Returns the indices of the windows of `epoch`. Every epoch has equally many, so it has the same steps."""
        rng = np.random.default_rng([self._seed, epoch, _STREAM])
        # Sorting by these delays draws without replacement, with a question's n-th likest window at the weight 1 / n.
        delays = rng.exponential(self._ranks + 1)
        drawn = self._windows[np.lexsort((delays, self._questions))]
        # Every question gets its first draw before any gets its second.
        return np.sort(drawn[np.argsort(self._ranks + rng.random(len(drawn)))[: self._count]])


def _by_likeness(windows: Windows, candidates: Mapping[int, Sequence[int]]) -> list[list[int]]:
    """Returns the candidates of each question that has any, with those first that are most like the question.

    Questions of other lengths cut a document at other places. So that it is indexed only once, it is cut into
    overlapping pieces of a window's length, and a window is ranked as the piece that starts nearest to it.
    """
    asked_of: dict[str, list[int]] = defaultdict(list)
    for question in filter(candidates.get, candidates):
        asked_of[windows.questions[question].context].append(question)
    ranked, stride = [], windows.config.max_length // 2
    for context, questions in asked_of.items():
        starts = windows.contexts[questions[0]].starts[::stride].tolist()
        pieces = [context[start:end] for start, end in zip(starts, [*starts[2:], None, None], strict=False)]
        orders = rank([windows.questions[question].text for question in questions], pieces, len(pieces))
        for question, places in zip(questions, orders.argsort(axis=1), strict=True):
            firsts = np.array([windows.windows[index].first for index in candidates[question]])
            nearest = np.minimum(np.round(firsts / stride).astype(int), len(pieces) - 1)
            ranked.append([candidates[question][each] for each in places[nearest].argsort(kind="stable")])
    return ranked
