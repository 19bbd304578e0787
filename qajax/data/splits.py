"""The `data` section of a recipe, and the training, holdout and evaluation splits of any kind of data."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from qajax.config import Config
from qajax.data.formats import in_memory
from qajax.data.qa.stretches import stretch_key

_DEFAULT_HOLDOUT_LIMIT = 2000
_LONG_DOCUMENT = 5000  # This counts characters. No paragraph of SQuAD has so many.

TextKey = Callable[[str], str]
"""A function that returns the same key for texts that count as the same."""


class DataConfig(Config):
    train: str = Field(default="hf:rajpurkar/squad_v2:train", min_length=1)
    """The data source to train on."""
    eval: str | None = Field(default=None, min_length=1)
    """The data source that the finished model is scored on. It chooses neither the checkpoint nor the threshold."""
    fields: str | None = Field(default=None, min_length=1)
    """The file of fields, as `qajax learn` takes it. The data sources are then labels of documents for these fields."""
    glove: str = Field(default="hf:stanfordnlp/glove/glove.6B.zip#glove.6B.100d.txt", min_length=1)
    """The word vectors of BiDAF and DocQA."""
    holdout: float | str | None = 0.05
    """The validation set, which picks the best checkpoint and the threshold: a data source, or a fraction of the
    training documents. `null` trains on everything, and keeps the last checkpoint and the starting threshold."""
    train_limit: PositiveInt | None = None
    """Train on a sample of this many questions, drawn after the split."""
    eval_limit: PositiveInt | None = None
    """Score a sample of this many questions from `data.eval`."""
    holdout_limit: PositiveInt | None = None
    """Score a sample of this many questions from the holdout. Unset, it is `data.eval_limit`, else 2,000, of which at
    most 200 are on long documents if `negative_windows` is set."""
    skip_bad: bool = False
    """Leave out faulty rows with a warning, instead of stopping."""
    sample_seed: NonNegativeInt = 0
    """Seeds the holdout split and the samples, independently of `seed`."""
    unanswerable_rate: Annotated[float, Field(gt=0, lt=1)] | Literal["auto"] | None = None
    """The share of unanswerable questions expected in use. The holdout is reweighted to it; unset, it is not
    reweighted. `auto` is 0.5 for SQuAD's training set, and unset for any other data."""
    min_unanswerable: float = Field(default=0.25, ge=0, le=0.5)
    """When the starting model or a teacher can abstain, questions are paired with paragraphs that lack their answer
    until this share is unanswerable. Up to 32 unanswerable ones from the shipped sample are added too. 0 adds none."""
    negative_windows: PositiveFloat | Literal["auto"] | None = None
    """On documents of over 5,000 characters, the windows without an answer that an epoch draws for each window with
    one. Unset, it takes them all. `auto` is 1, but unset in a run or a study that version 0.2.0 began."""
    same_text: Literal["overlapping", "comparable", "exact"] = "overlapping"
    """A split keeps together the paragraphs that read the same (`comparable`), also those that overlap (`overlapping`),
    or only `exact` copies."""

    @field_validator("train", "eval", mode="before")
    @classmethod
    def _name_of_rows(cls, value: Any) -> Any:
        return in_memory.register_rows(value) if in_memory.is_table(value) else value

    @field_validator("holdout", mode="before")
    @classmethod
    def _fraction_or_source(cls, value: Any) -> float | str | None:
        if value is None:
            return None
        if in_memory.is_table(value):
            return in_memory.register_rows(value)
        try:
            fraction = float(value)
        except (TypeError, ValueError, OverflowError):
            if isinstance(value, str) and value:
                return value
            fraction = 0
        if not 0 < fraction < 1:
            raise ValueError("give a data source, a fraction above 0 and below 1, or null for no holdout")
        return fraction

    @property
    def holdout_size(self) -> int:
        """The most questions, examples or sequences of the holdout that are scored."""
        return self.holdout_limit or self.eval_limit or _DEFAULT_HOLDOUT_LIMIT

    @property
    def negatives_per_answer(self) -> float | None:
        return 1.0 if self.negative_windows == "auto" else self.negative_windows

    def is_sampled(self, context: str) -> bool:
        """Says whether `context` is a long document, of whose windows without an answer training takes a sample."""
        return self.negative_windows is not None and len(context) > _LONG_DOCUMENT

    def is_document(self, context: str) -> bool:
        """Says whether `context` is a whole document, in which several answers are quotes from different places."""
        return self.fields is not None or self.is_sampled(context)

    def text_key(self, passages: Iterable[str] = ()) -> TextKey:
        """Returns the key for `same_text`. Only the given `passages` can be found to overlap."""
        if self.same_text == "exact":
            return str
        return stretch_key(passages if self.same_text == "overlapping" else ())


Part = TypeVar("Part")


class Splits(NamedTuple, Generic[Part]):
    """The training, holdout and evaluation sets, which hold questions, labelled sentences or plain text."""

    train: Part
    holdout: Part | None
    eval: Part | None

    def summary(self) -> dict[str, Any]:
        return {name: part.summary() for name, part in self._asdict().items() if part}


def holdout_count(fraction: float, total: int) -> int:
    """Returns how many of `total` things to hold out: `fraction` of them, but at least one, and never all."""
    return min(max(round(fraction * total), 1), total - 1)


def describe_size(summary: Mapping[str, Any]) -> str:
    """Returns the size of one split as a phrase, such as "1,200 questions", given the split's `summary()`."""
    if "bytes" in summary:
        return f"{summary['bytes']:,} bytes in {summary['documents']:,} document{'s' * (summary['documents'] != 1)}"
    unit = "questions" if "questions" in summary else "examples"
    return f"{summary[unit]:,} {unit}"
