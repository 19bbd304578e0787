"""Defines the `train` section of a recipe."""

from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    PositiveFloat,
    PositiveInt,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    model_serializer,
)

from qajax.config import Config
from qajax.runtime.machine import Precision

AUTO_EVALUATIONS = 3

# With `epochs: auto`, a small data set gets extra epochs to approach this many steps, but too few to memorize it.
_WANTED_STEPS, _FEWEST_EPOCHS, _MOST_EPOCHS = 300, 2, 3

_Trackers = Annotated[
    tuple[Literal["wandb", "mlflow"], ...], BeforeValidator(lambda it: [it] if isinstance(it, str) else it or [])
]


class TrainConfig(Config):
    epochs: PositiveFloat | Literal["auto"] = 2.0
    """Passes over the training examples. Fractions work. `auto` takes 2 to 3, to come nearest to 300 updates."""
    max_steps: PositiveInt | None = None
    """The number of updates, and so the schedule's length. When set, it wins over `epochs`."""
    batch_size: PositiveInt = 32
    """Examples per update, over all devices. An example is a window, or two in DocQA's `merge` and `shared-norm`."""
    micro_batch_size: PositiveInt | None = None
    """The most examples on a device in one forward pass; larger batches accumulate gradients. Unset, 64 for a recurrent
    reader; for a transformer, as many as fit in 1,152 tokens: a power of two on a CPU, and at least 32 elsewhere."""
    precision: Precision = "auto"
    """The type of the arithmetic. `auto` is bf16 where the hardware has it. Weights are always float32."""
    remat: bool = False
    """Recompute each block or recurrent layer in the backward pass, which takes less memory and more time."""
    eval_every: PositiveInt = 1000
    """Steps between scorings of the holdout. The last step is always scored."""
    evaluations: PositiveInt | Literal["auto"] | None = None
    """The number of evenly spaced scorings of the holdout. When set, it wins over `eval_every`. `auto` is 3, but 1 if
    the holdout has long documents and `data.negative_windows` is set."""
    checkpoint_every: PositiveInt = 500
    """Steps between checkpoints. Every scored step is saved too."""
    log_every: PositiveInt = 20
    """Steps between lines of `metrics.jsonl`."""
    tensorboard: bool = False
    """Also log to the run's `tensorboard/` folder. It needs the `tensorboard` extra."""
    trackers: _Trackers = ()
    """Also send the metrics and settings to `wandb`, `mlflow` or both. Each needs the extra of its name. This key is
    never saved with a run or a model."""

    @model_serializer(mode="wrap")
    def _saved_without_trackers(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> dict[str, Any]:
        # Whoever trains with a saved model's recipe has not asked for anything to be sent.
        return {key: value for key, value in dump(self).items() if key != "trackers" or not info.mode_is_json()}

    def total_steps(self, steps_per_epoch: int) -> int:
        if self.epochs == "auto":
            fewest, most = _FEWEST_EPOCHS * steps_per_epoch, _MOST_EPOCHS * steps_per_epoch
            return self.max_steps or min(max(_WANTED_STEPS, fewest), most)
        return self.max_steps or max(round(self.epochs * steps_per_epoch), 1)

    def validated_steps(self, total: int) -> set[int]:
        if self.evaluations:
            parts = min(AUTO_EVALUATIONS if self.evaluations == "auto" else self.evaluations, total)
            return {total * part // parts for part in range(1, parts + 1)}
        return {*range(self.eval_every, total, self.eval_every), total}
