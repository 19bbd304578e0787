"""Predicts labels and scores with a GPT that was fine-tuned on labelled sentences."""

from typing import Any, NamedTuple, Self

from qajax.building import build_module
from qajax.data.formats.in_memory import DataSource
from qajax.data.sentences.examples import ExampleSet
from qajax.data.sentences.sources import read_examples
from qajax.data.tokenizers.bpe import BytePairTokenizer
from qajax.errors import QajaxError, check_counts
from qajax.files.reading import PathLike
from qajax.kinds import kind_of
from qajax.model import Model
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.machine import Precision
from qajax.storage.loading import open_model
from qajax.tasks.sentences.predictor import SentencePredictor


class LabelPrediction(NamedTuple):
    """A classifier's prediction for one example."""

    label: str | int | float
    """The predicted class, the chosen option's number or name, or a regression's score."""
    confidence: float | None
    """The model's own, uncalibrated probability for `label`. It is None for a regression."""


class Classifier:
    """Predicts a class, an option or a score for each example, with a GPT that was fine-tuned on a sentence task.

    Make one with `Classifier.load(folder)` or `Classifier(model)`. `precision` is the floating-point type to compute
    in, and "auto" chooses it for this machine.
    """

    def __init__(self, model: Model[BytePairTokenizer], *, precision: Precision = "auto") -> None:
        config = model.config
        if config.gpt.task == "language_model":
            raise QajaxError(
                f"{config.model.name}: is a language model, with no labels to predict. Use `qajax generate`, or "
                "fine-tune it first, with a recipe such as gpt-cola."
            )
        kind_of(model.config).check_fits(model)
        enable_compilation_cache()
        self.model = model
        module = build_module(config.model, precision, config.train.remat)
        self._predictor = SentencePredictor(module, config.gpt, config.sentences, model.tokenizer)

    @property
    def has_confidence(self) -> bool:
        """Whether predictions come with a confidence, which is true for every task but regression."""
        return not self.model.config.gpt.regression

    @classmethod
    def load(cls, model: PathLike, checkpoint: str | int = "best", *, precision: Precision = "auto") -> Self:
        """Loads a classifier from a run folder or an export.

        `checkpoint` chooses within a run folder: "best" on the holdout, "latest", or a step.
        """
        return cls(open_model(model, checkpoint), precision=precision)

    def predict(self, data: DataSource, *, skip_bad: bool = False) -> dict[str, LabelPrediction]:
        """Returns a label and a confidence for each example id in `data`.

        `data` is a file, a Hub data set or rows from Python, with the columns that the model was trained on. `skip_bad`
        leaves out faulty rows with a warning.
        """
        examples, predictor = self._read(data, False, skip_bad), self._predictor
        values, chances = predictor.predict(self.model.params, predictor.transform(examples))
        return {
            example.id: LabelPrediction(
                predictor.targets.spelled(value), None if chances is None else float(chances[index])
            )
            for index, (example, value) in enumerate(zip(examples.examples, values, strict=True))
        }

    def evaluate(self, data: DataSource, *, limit: int | None = None, skip_bad: bool = False) -> dict[str, Any]:
        """Returns every metric that suits the task, on all of labelled `data` or a fixed sample of `limit` examples."""
        check_counts(limit=limit)
        examples = self._predictor.targets.checked(self._read(data, True, skip_bad), skip_bad)
        return self._predictor.evaluate(self.model.params, examples.sample(limit, seed=0)).metrics

    def _read(self, data: DataSource, needs_labels: bool, skip_bad: bool) -> ExampleSet:
        return read_examples(data, self.model.config.sentences, needs_labels=needs_labels, skip_bad=skip_bad)
