"""Runs a reader over windows on all devices, with batches padded to a fixed set of shapes."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from qajax.data.batching.buckets import sorted_batches
from qajax.data.batching.windows import WindowConfig, Windows, cut_windows
from qajax.data.qa.questions import Question
from qajax.data.tokenizers.tokens import InputRow, Tokenizer
from qajax.errors import DivergedError
from qajax.models.reader import ReaderOutput
from qajax.params import Params
from qajax.runtime.memory import release_if_crowded
from qajax.tasks.span_qa.decoding import DecodingConfig, WindowLogits, decode
from qajax.tasks.span_qa.distributions import Distributions, window_distributions
from qajax.tasks.span_qa.prediction import Prediction
from qajax.tasks.span_qa.programs import Program, Programs
from qajax.terminal.progress import ProgressReporter
from qajax.training.devices import replicate

ReadWindows = Callable[[Windows], Generator[WindowLogits, None, None]]
"""A function that yields the logits of every window, in any order."""


class WindowPredictor:
    """Runs a reader's programs on windows that are already cut, with any parameters, and decodes the logits."""

    def __init__(self, programs: Programs, decoding: DecodingConfig) -> None:
        self.programs, self.decoding = programs, decoding

    def predict(self, replicated_params: Params, windows: Windows) -> list[Prediction]:
        return _decoded(partial(self.logits, replicated_params), windows, self.decoding)

    def logits(self, replicated_params: Params, windows: Windows) -> Generator[WindowLogits, None, None]:
        total, (for_few, _, for_many) = len(windows.windows), self.programs
        launch, rows, lengths = for_many if total >= for_many.rows else for_few
        in_flight: list[tuple[list[int], Callable[[], ReaderOutput]]] = []
        done = 0
        with ProgressReporter("reading", total) as progress:
            for indices, length in sorted_batches(windows.lengths(), lengths, rows):
                in_flight.append((indices.tolist(), launch(replicated_params, windows.batch(indices, rows, length))))
                done += len(indices)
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
        self.programs, self._decoding = window_predictor.programs, window_predictor.decoding
        self._params, self._tokenizer, self._window_config = replicate(params), tokenizer, windows
        self.logits: ReadWindows = partial(window_predictor.logits, self._params)
        """Every prediction's logits come from this function. A server replaces it, so that callers share batches."""

    @property
    def members(self) -> tuple["ModelPredictor", ...]:
        """This predictor alone, as an ensemble's predictor has one for each of its models."""
        return (self,)

    def predict(self, questions: Sequence[Question], source: str, n_best: int | None = None) -> list[Prediction]:
        windows = cut_windows(questions, self._tokenizer, self._window_config)
        windows.warn_of_truncation(source, "They still count.")
        return _decoded(self.logits, windows, self._decoding.model_copy(update={"n_best": n_best or self.n_best}))

    def distributions(self, questions: Sequence[Question], source: str) -> list[Distributions]:
        windows = cut_windows(questions, self._tokenizer, self._window_config)
        windows.warn_of_truncation(source, "They still count.")
        with closing(self.logits(windows)) as logits:
            return [window_distributions(windows, logits, self._decoding.answerability_weight)]

    def run(self, program: Program, rows: Mapping[int, InputRow], length: int) -> list[WindowLogits]:
        """Runs one batch of `rows`, padded to the program's size, and returns each row's logits under its key."""
        padded = [*rows.values(), *[None] * (program.rows - len(rows))]
        batch = self._tokenizer.layout.stack(padded, length, self._window_config.max_question_length)
        return list(_unbatch(list(rows), program.launch(self._params, batch)))

    def warm_up(self, batches: bool) -> None:
        for_few, _, for_many = self.programs
        for program in (for_few, for_many) if batches else (for_few,):
            for length in program.lengths_for(self._window_config.max_length):
                self.run(program, {}, length)


def _decoded(read: ReadWindows, windows: Windows, decoding: DecodingConfig) -> list[Prediction]:
    # Closing the generator ends its progress report at once, even if decoding is interrupted.
    with closing(read(windows)) as logits:
        return decode(windows, logits, decoding)


def _unbatch(windows: Sequence[int], wait_for_output: Callable[[], ReaderOutput]) -> Iterator[WindowLogits]:
    start, end, unanswerable = map(np.asarray, wait_for_output())
    if not all(np.isfinite(leaf).all() for leaf in (start, end, unanswerable)):
        raise DivergedError("The model's output is not finite, so its weights are unusable.")
    for row, window in enumerate(windows):
        yield WindowLogits(window, start[row], end[row], float(unanswerable[row]))
