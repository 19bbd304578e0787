"""Defines the `Predictor` of one model, which cuts questions into windows, runs them and decodes their logits."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from qajax.data.batching.windows import WindowConfig, Windows, cut_windows
from qajax.data.qa.questions import Question
from qajax.data.tokenizers.tokens import InputRow, Tokenizer
from qajax.tasks.span_qa.decoding import DecodingConfig, WindowLogits, decode
from qajax.tasks.span_qa.distributions import Distributions, window_distributions
from qajax.tasks.span_qa.prediction import Prediction
from qajax.tasks.span_qa.runner import Shape, WindowRunner, unbatch


@dataclass(frozen=True)
class ModelPredictor:
    runner: WindowRunner
    tokenizer: Tokenizer
    windows: WindowConfig
    decoding: DecodingConfig
    abstains: bool

    @property
    def n_best(self) -> int:
        return self.decoding.n_best

    @property
    def members(self) -> tuple["ModelPredictor", ...]:
        """This predictor alone, as an ensemble's predictor has one for each of its models."""
        return (self,)

    def predict(self, questions: Sequence[Question], source: str, n_best: int | None = None) -> list[Prediction]:
        decoding = self.decoding.model_copy(update={"n_best": n_best or self.n_best})
        return predict_windows(self.runner, self._cut(questions, source), decoding)

    def distributions(self, questions: Sequence[Question], source: str) -> list[Distributions]:
        windows = self._cut(questions, source)
        with closing(self.runner.logits(windows)) as logits:
            return [window_distributions(windows, logits, self.decoding.answerability_weight)]

    def run(self, shape: Shape, rows: Mapping[int, InputRow], length: int) -> list[WindowLogits]:
        """Runs one batch of `rows`, padded to `shape`, and returns each row's logits under its key."""
        padded = [*rows.values(), *[None] * (shape.rows - len(rows))]
        batch = self.tokenizer.layout.stack(padded, length, self.windows.max_question_length)
        return list(unbatch(list(rows), self.runner.launch(batch)))

    def questions_at_once(self, count: int) -> int:
        return self.runner.questions_at_once(count)

    def warm_up(self, batches: bool) -> None:
        for_few, _, for_many = self.runner.shapes(self.windows.max_length)
        for shape in (for_few, for_many) if batches else (for_few,):
            for length in shape.lengths_for(self.windows.max_length):
                self.run(shape, {}, length)

    def _cut(self, questions: Sequence[Question], source: str) -> Windows:
        windows = cut_windows(questions, self.tokenizer, self.windows)
        windows.warn_of_truncation(source, "They still count.")
        return windows


def predict_windows(runner: WindowRunner, windows: Windows, decoding: DecodingConfig) -> list[Prediction]:
    # Closing the generator ends its progress report at once, even if decoding is interrupted.
    with closing(runner.logits(windows)) as logits:
        return decode(windows, logits, decoding)
