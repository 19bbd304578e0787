"""Defines `Ranker`, which scores passages for a question with a cross-encoder."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from jaxtyping import Float

from qajax.data.batching.buckets import sorted_batches
from qajax.data.batching.pair_batches import PairBatch
from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.qa.questions import Question
from qajax.errors import DivergedError
from qajax.files.store import Store, open_store
from qajax.onnx.session import RowPool, Session
from qajax.runtime.machine import Precision
from qajax.runtime.steps import Step, run_steps
from qajax.storage.manifests import is_onnx
from qajax.storage.onnx_folders import open_onnx_ranker
from qajax.tasks.span_qa.runner import Shape

# One row of so small a model keeps a CPU's cores only partly busy, so two run at once.
_CALLS_AT_ONCE = 2


class _OnnxCrossEncoder:
    """The counterpart of `JaxCrossEncoder` for a ranker's ONNX export."""

    def __init__(self, folder: Store) -> None:
        files, description, self.tokenizer = open_onnx_ranker(folder)
        self.revision, self.weights_sha256 = description.revision, description.weights_sha256
        self.longest_input, self._pool = description.longest_input, RowPool(Session(files).run)

    def shape(self, max_length: int) -> Shape:
        return Shape(self._pool.size, [max_length])

    def scores(self, batch: PairBatch) -> Float[np.ndarray, "rows"]:
        return np.array([logits.item() for _, (logits,) in self._pool.launch(batch)])


class Ranker:
    """A cross-encoder from a folder or the Hub. An ONNX export of one runs without JAX."""

    def __init__(self, name: str, revision: str | None = None, precision: Precision = "auto") -> None:
        self._model: _OnnxCrossEncoder | JaxCrossEncoder
        if is_onnx(open_store(name)):
            self._model = _OnnxCrossEncoder(open_store(name))
        else:
            from qajax.retrieval.jax_cross_encoder import JaxCrossEncoder

            self._model = JaxCrossEncoder(name, revision, precision)
        self.name, self.revision, self.tokenizer = name, self._model.revision, self._model.tokenizer
        self._windows = WindowConfig.within(self._model.longest_input, name)
        self._rows, self._lengths = self._model.shape(self._windows.max_length)

    @property
    def weights_sha256(self) -> str:
        return self._model.weights_sha256

    def relevance(self, question: str, passages: Sequence[str]) -> Float[np.ndarray, "passages"]:
        """Returns the log-odds that each passage is relevant. A long passage has the score of its best window."""
        windows = cut_windows([Question("", question, text) for text in passages], self.tokenizer, self._windows)
        batches = sorted_batches(windows.lengths(), self._lengths, self._rows)
        with ThreadPoolExecutor(_CALLS_AT_ONCE) as threads:

            def step(first: int) -> list[Float[np.ndarray, "batch"]]:
                group = batches[first : first + _CALLS_AT_ONCE]
                inputs = [windows.batch(indices, self._rows, length) for indices, length in group]
                return list(threads.map(self._scores, inputs))

            steps = [partial(step, first) for first in range(0, len(batches), _CALLS_AT_ONCE)]
            found = [scores for group in run_steps(steps) for scores in group]
        relevance = np.full(len(passages), -np.inf)
        for (indices, _), scores in zip(batches, found, strict=True):
            if not np.isfinite(scores[: len(indices)]).all():
                raise DivergedError(f"{self.name}: its output is not finite, so its weights are unusable.")
            np.maximum.at(relevance, [windows.windows[index].question for index in indices], scores[: len(indices)])
        return relevance

    def has_word(self, word: str) -> bool:
        """Says whether the ranker's vocabulary holds `word` whole."""
        return len(self.tokenizer.encode([word])[0].ids) == 1

    def warm_up_steps(self) -> list[Step]:
        """Returns a function for each length of input, which compiles and runs it."""
        return [partial(self._run_empty, length) for length in self._lengths]

    def _run_empty(self, length: int) -> None:
        batch = self.tokenizer.layout.stack([None] * self._rows, length, self._windows.max_question_length)
        self._scores(batch)

    def _scores(self, batch: PairBatch) -> Float[np.ndarray, "batch"]:
        return self._model.scores(batch)
