"""Defines `Model`, which holds a model's recipe, parameters and tokenizer. Importing it does not import JAX."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Generic, TypeVar

from qajax.data.qa.overlap import unrecorded
from qajax.metrics.calibration import Calibration, Level
from qajax.params import Params, fingerprint
from qajax.tasks.span_qa.settings import ReaderSettings

if TYPE_CHECKING:
    import flax.linen as nn

    from qajax.recipe import Recipe

log = logging.getLogger(__name__)


TokenizerT = TypeVar("TokenizerT", covariant=True)


def _not_found(whole_file: bool) -> frozenset[str]:
    """A lambda in its place would keep a model from being sent to another process."""
    return unrecorded()


@dataclass(frozen=True, eq=False)
class Model(Generic[TokenizerT]):
    """An immutable model: its recipe, parameters, tokenizer and abstention threshold.

    `qajax.load` returns one. Pass it to `Reader` to ask questions, or to `train` as `init`. To change it, make a copy
    with `dataclasses.replace`.
    """

    config: "Recipe"
    """The model's recipe, including what loading fills in, such as the encoder's sizes and the Hub revision."""
    params: Params = field(repr=False)
    """The Flax parameter tree, as in `model.module.apply({"params": model.params}, ...)`."""
    tokenizer: TokenizerT = field(repr=False)
    """The tokenizer, whose class depends on the kind of model."""
    threshold: float = 0.0
    """The model abstains when its no-answer score is above this."""
    calibrations: Mapping[Level, Calibration] = field(default_factory=dict, repr=False)
    """The fitted calibrations, by level. A copy with other `params` drops them, since they fit only these weights."""
    can_answer: bool = True
    """Whether the span head has been trained. It is False for a reader whose span head is still random."""
    trained_on: frozenset[str] | None = field(default=frozenset(), repr=False)
    """The hashes of the paragraphs that qajax trained the model on, or None if it was saved without them.

    An export's are known only where it was made. Elsewhere, a mark such as "unrecorded:48" stands for them.
    """
    find_trained_on: Callable[[bool], frozenset[str]] = field(default=_not_found, repr=False, kw_only=True)
    """Works the hashes out on demand if `trained_on` is None. Its argument says whether to count the holdout too."""

    def __post_init__(self) -> None:
        if self.calibrations:
            object.__setattr__(self, "calibrations", fitted_to(self.weights_sha256, self.calibrations))

    @property
    def members(self) -> tuple["Model[TokenizerT]", ...]:
        """The model alone, so that code can treat it as it treats an `Ensemble`."""
        return (self,)

    @property
    def weights_sha256(self) -> str:
        """The fingerprint of the parameters, as they are now."""
        return fingerprint(self.params)

    @property
    def settings(self) -> ReaderSettings:
        """What answering needs of the recipe. It raises `QajaxError` if the model does not answer questions."""
        config, reader = self.config, self.config.reader
        return ReaderSettings(
            name=reader.name,
            windows=config.windows,
            decoding=config.decoding,
            abstains=reader.abstains,
            longest_input=reader.longest_input,
        )

    @property
    def module(self) -> "nn.Module":
        """The Flax Linen module that the recipe describes, in the recipe's `train.precision`."""
        from qajax.runtime.target import local_target

        train = self.config.train
        return self.config.model.build(local_target(train.precision).plain(), train.remat)


def fitted_to(weights: str, calibrations: Mapping[Level, Calibration]) -> dict[Level, Calibration]:
    """Returns the calibrations that belong to the fingerprint `weights`. One that has no fingerprint yet takes it."""
    kept = {
        level: each.model_copy(update={"weights_sha256": weights})
        for level, each in calibrations.items()
        if each.weights_sha256 in (None, weights)
    }
    if len(kept) < len(calibrations):
        log.warning("The calibration was fitted to other weights, so it is dropped. Calibrate the model again.")
    return kept
