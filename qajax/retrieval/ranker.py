"""Defines `Ranker`, which scores passages for a question with a cross-encoder."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from qajax.data.batching.buckets import prediction_lengths, sorted_batches
from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.qa.questions import Question
from qajax.errors import DivergedError
from qajax.huggingface.cross_encoders import read_cross_encoder
from qajax.huggingface.hub import fetch
from qajax.huggingface.tokenizer import read_tokenizer
from qajax.kinds.kind import check_table_sizes
from qajax.layers.kernels.stages import chained
from qajax.params import by_path, fingerprint, from_paths
from qajax.runtime.hardware import Precision
from qajax.runtime.steps import Step, run_steps
from qajax.runtime.target import local_target

_ACCELERATOR_ROWS = 16
# One row of so small a model keeps a CPU's cores only partly busy, so two run at once.
_CALLS_AT_ONCE = 2


class Ranker:
    """A cross-encoder from a folder or the Hub. It is small beside a reader, so it runs on one device."""

    def __init__(self, name: str, revision: str | None = None, precision: Precision = "auto") -> None:
        snapshot = fetch(name, revision)
        config, self._weights = read_cross_encoder(snapshot)
        self.name, self.revision = name, snapshot.revision
        self.tokenizer, encoder = read_tokenizer(snapshot.folder, name), config.encoder
        check_table_sizes(name, {}, encoder.longest_input, self.tokenizer.vocab_size, encoder.vocab_size)

        target = replace(local_target(precision).plain(), shares_traces=True)
        self._windows = WindowConfig.within(encoder.longest_input, name)
        self._lengths = prediction_lengths(self._windows.max_length)
        # On a CPU, padding rows to a common length costs more than a batch saves.
        self._rows = 1 if target.is_cpu else _ACCELERATOR_ROWS
        module = config.build(target)
        self._chain = chained(lambda params, *inputs: module.apply({"params": params}, *inputs))
        replica = {path: leaf[None] for path, leaf in by_path(self._weights).items()}
        self._params = jax.device_put(from_paths(replica), jax.local_devices()[0])

    @cached_property
    def weights_sha256(self) -> str:
        return fingerprint(self._weights)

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

    def _scores(self, batch: Any) -> Float[np.ndarray, "batch"]:
        return np.asarray(self._chain(self._params, *batch.inputs))
