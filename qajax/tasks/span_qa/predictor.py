"""Runs a reader over windows on all devices, with batches padded to a fixed set of shapes."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np

from qajax.data.batching.buckets import Bucketed, prediction_lengths, sorted_batches
from qajax.data.batching.windows import WindowConfig, Windows, cut_windows
from qajax.data.qa.questions import Question
from qajax.data.tokenizers.tokens import ReaderBatch, Tokenizer
from qajax.errors import DivergedError
from qajax.layers.kernels.stages import Stage, chained
from qajax.models.reader import ReaderOutput, RetroReaderOutput
from qajax.params import Params
from qajax.progress import ProgressReporter
from qajax.runtime.memory import release_if_crowded
from qajax.tasks.span_qa.decoding import DecodingConfig, WindowLogits, decode
from qajax.tasks.span_qa.prediction import Prediction
from qajax.training.devices import default_rows_per_device, pmap_over_rows, replicate

# A chain of stages compiles so quickly that it can afford more lengths, and so less padding.
_CHAIN_GRAIN, _SHORTEST_CHAIN = 16, 32


class _Program(NamedTuple):
    """A compiled reader, with the batch shapes that it is given."""

    launch: Callable[[Params, ReaderBatch], Callable[[], ReaderOutput]]
    """A function that starts the reader, and returns one that waits for its output."""
    rows: int
    lengths: list[int]


class WindowPredictor:
    """Runs a reader module on windows that are already cut, with any parameters, and decodes its logits."""

    def __init__(
        self,
        module: nn.Module,
        max_length: int,
        decoding: DecodingConfig,
        rows_per_device: int | None = None,
        stages: Sequence[Stage] = (),
    ) -> None:
        """`stages`, if given, compute the same as `module`. One device uses them for a few windows."""
        self.decoding, devices = decoding, jax.device_count()
        whole, lengths = pmap_over_rows(partial(reader_logits, module)), prediction_lengths(max_length)
        self._for_many = _Program(whole, devices * (rows_per_device or default_rows_per_device()), lengths)
        # With less than one full batch of windows, each device gets one row, so little time is spent on padding.
        self._for_few = _Program(whole, devices, lengths)
        if stages and devices == 1:
            chain = chained(stages)
            self._for_few = _Program(
                lambda params, batch: partial(jax.device_get, chain(params, *batch.inputs)),
                rows=1,
                lengths=[*range(_SHORTEST_CHAIN, max_length, _CHAIN_GRAIN), max_length],
            )

    def predict(self, replicated_params: Params, windows: Windows, n_best: int | None = None) -> list[Prediction]:
        decoding = self.decoding.model_copy(update={"n_best": n_best or self.decoding.n_best})
        # Closing the generator ends its progress report at once, even if decoding is interrupted.
        with closing(self._logits(replicated_params, windows)) as logits:
            return decode(windows, logits, decoding)

    def warm_up(self, replicated_params: Params, windows: Windows, batches: bool) -> None:
        """Runs a batch of nothing but padding in every shape. `windows` supplies only the layout."""
        for launch, rows, lengths in (self._for_few, self._for_many) if batches else (self._for_few,):
            for length in lengths:
                launch(replicated_params, windows.batch([], rows, length))()

    def _logits(self, params: Params, windows: Windows) -> Generator[WindowLogits, None, None]:
        total = len(windows.windows)
        launch, rows, lengths = self._for_many if total >= self._for_many.rows else self._for_few
        in_flight: list[tuple[Bucketed, Callable[[], ReaderOutput]]] = []
        done = 0
        with ProgressReporter("reading", total) as progress:
            for bucketed in sorted_batches(windows.lengths(), lengths, rows):
                in_flight.append((bucketed, launch(params, windows.batch(bucketed.indices, rows, bucketed.length))))
                done += len(bucketed.indices)
                # The host decodes one batch while the devices compute the next.
                while len(in_flight) > (0 if done == total else 1):
                    yield from _unbatch(*in_flight.pop(0))
                progress.update(done)
                release_if_crowded()


class ModelPredictor:
    """The `Predictor` for one model. It keeps the parameters on the devices, and cuts questions into windows."""

    def __init__(
        self,
        window_predictor: WindowPredictor,
        params: Params,
        tokenizer: Tokenizer,
        windows: WindowConfig,
        abstains: bool,
    ) -> None:
        self.abstains, self.n_best = abstains, window_predictor.decoding.n_best
        self._window_predictor, self._params = window_predictor, replicate(params)
        self._tokenizer, self._window_config = tokenizer, windows

    def predict(self, questions: Sequence[Question], source: str, n_best: int | None = None) -> list[Prediction]:
        windows = cut_windows(questions, self._tokenizer, self._window_config)
        windows.warn_of_truncation(source, "They still count.")
        return self._window_predictor.predict(self._params, windows, n_best)

    def warm_up(self, batches: bool) -> None:
        self._window_predictor.warm_up(self._params, cut_windows([], self._tokenizer, self._window_config), batches)


def apply_reader(
    module: nn.Module, params: Params, batch: ReaderBatch, key: jax.Array | None = None
) -> ReaderOutput | RetroReaderOutput:
    """Applies a reader module to a batch. If `key` is given, the module runs in training mode, with dropout."""
    rngs = None if key is None else {"dropout": key}
    output: Any = module.apply({"params": params}, *batch.inputs, train=key is not None, rngs=rngs)
    # A user's own module returns a plain tuple.
    return output if isinstance(output, RetroReaderOutput) else ReaderOutput(*output)


def reader_logits(module: nn.Module, params: Params, batch: ReaderBatch) -> ReaderOutput:
    """Returns the part of a reader's output that decoding reads."""
    return ReaderOutput(*apply_reader(module, params, batch)[:3])


def _unbatch(bucketed: Bucketed, wait_for_output: Callable[[], ReaderOutput]) -> Iterator[WindowLogits]:
    start, end, unanswerable = map(np.asarray, wait_for_output())
    if not all(np.isfinite(leaf).all() for leaf in (start, end, unanswerable)):
        raise DivergedError("The model's output is not finite, so its weights are unusable.")
    for row, window in enumerate(bucketed.indices.tolist()):
        yield WindowLogits(window, start[row], end[row], float(unanswerable[row]))
