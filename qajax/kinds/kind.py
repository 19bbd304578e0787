"""Defines `Kind`, the interface through which the upper layers load, train and save any kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import jax
import numpy as np

from qajax.config import covers
from qajax.data.splits import Splits
from qajax.errors import QajaxError, fault_list
from qajax.huggingface.hub import Snapshot
from qajax.model import Model, build_module, init_params
from qajax.models.model_config import ModelConfig
from qajax.params import Params, by_path
from qajax.recipe import Recipe
from qajax.tasks.distillation.task import StudentTask
from qajax.tasks.distillation.teacher import Teacher
from qajax.tasks.reporting import ReportingTask


class _Saveable(Protocol):
    def save(self, folder: Path) -> None: ...


TokenizerT = TypeVar("TokenizerT", bound=_Saveable)
DataT = TypeVar("DataT")
"""One split of the data, such as a set of questions or a corpus."""


class Kind(ABC, Generic[TokenizerT, DataT]):
    """The operations that differ between kinds of model, apart from the network itself. A kind has no state."""

    config_class: type[ModelConfig]
    """The base class of the `model` sections that are of this kind."""
    tokenizer_class: type[TokenizerT]
    tokenizer_files: tuple[str, ...]
    """The files that its tokenizer saves."""
    starts_from_hub = True
    """Whether `model.pretrained` may name a Hugging Face checkpoint. It may always name a run or an export."""
    cpu_devices = 1
    """The number of JAX devices into which the command line divides a CPU for training."""

    def takes_key(self, model: ModelConfig, key: str) -> bool:
        """Says whether a dotted key that a study sets for all of its variants applies to a variant with this model."""
        if key == "model.pretrained" and not self.starts_from_hub:
            # In a study that also has a transformer, the key names a Hub encoder, which this model cannot start from.
            return bool(model.pretrained)
        section, _, inside = key.partition(".")
        is_known = section != "model" or inside.partition(".")[0] in type(model).model_fields
        return is_known and not covers(model.unused_keys, key)

    # Data and tokenizer

    @abstractmethod
    def load_data(self, config: Recipe) -> tuple[Recipe, Splits[DataT]]:
        """Reads the recipe's data. Returns the recipe, completed from the data (such as its labels), and the splits."""

    @abstractmethod
    def read_tokenizer(self, folder: Path) -> TokenizerT: ...

    @abstractmethod
    def encode_example(self, model: Model[TokenizerT], question: str, context: str) -> Any:
        """Returns the arrays that the model would be given for a text, so that two tokenizers can be compared."""

    def training_paragraphs(self, model: Model[TokenizerT], whole_file: bool = False) -> frozenset[str]:
        """Returns the hashes of the paragraphs that qajax has trained `model` on. Only readers keep them.

        Where the model has no record and they must be worked out, `whole_file` counts its holdout too, to be safe.
        """
        return frozenset()

    # The starting model. A resumed run passes its saved `tokenizer`, because the tokenizer's source may have changed.

    def from_scratch(self, config: Recipe, train: DataT | None, tokenizer: TokenizerT | None) -> Model[TokenizerT]:
        """Returns a model with random weights. `train` is the training data, if the caller has read it already."""
        raise QajaxError(f"{config.model.name}: needs model.pretrained to start from.")

    def from_checkpoint(self, config: Recipe, snapshot: Snapshot, tokenizer: TokenizerT | None) -> Model[TokenizerT]:
        """Returns a model with a Hugging Face checkpoint's weights, and random ones where the checkpoint has none."""
        raise NotImplementedError  # It is called only for a kind that `starts_from_hub`.

    def checkpoint_threshold(self, model: Model[TokenizerT], snapshot: Snapshot) -> float:
        """Returns the no-answer threshold for the model of a checkpoint that qajax did not export."""
        return model.threshold

    def inherit(self, config: Recipe, start: Recipe) -> Recipe:
        """Completes `config` from the recipe of the run or export that its `model.pretrained` names."""
        return config

    @abstractmethod
    def with_model_of(self, given: Recipe, config: Recipe) -> Recipe:
        """Returns `config` with the model architecture of the recipe `given`, keeping its own training settings."""

    def adopt(self, given: Model[Any], config: Recipe) -> Model[TokenizerT]:
        """Returns `given` as the starting model for a run of `config`, after checking its parameters' shapes."""
        model = self._adapt(given, config)
        self.check_fits(model)
        found = {path: leaf.shape for path, leaf in by_path(model.params).items()}
        wanted = {path: leaf.shape for path, leaf in by_path(self.param_shapes(model.config)).items()}
        faults = [
            f"{path} is {found.get(path, 'missing')}, where the module has {wanted.get(path, 'no such parameter')}."
            for path in sorted(found | wanted)
            if found.get(path) != wanted.get(path)
        ]
        if faults:
            raise QajaxError(fault_list("init", faults))
        return replace(model, params=jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), model.params))

    @abstractmethod
    def _adapt(self, given: Model[Any], config: Recipe) -> Model[TokenizerT]:
        """Returns `given` with the recipe `config`, adding what the new task needs and dropping what it invalidates."""

    # Parameters

    def param_shapes(self, config: Recipe) -> Params:
        """Returns the shape and dtype of every parameter, without allocating any."""
        module, inputs = build_module(config), config.model.blank_inputs()
        return jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs, train=False))["params"]

    def check_fits(self, model: Model[Any]) -> None:
        """Checks that the embedding tables cover every token and position. JAX itself does not check indices."""
        if not isinstance(model.tokenizer, self.tokenizer_class):
            raise QajaxError(f"{model.config.model.name}: has the tokenizer of another kind of model.")
        self._check_tables(model)

    @abstractmethod
    def _check_tables(self, model: Model[TokenizerT]) -> None: ...

    def blocks(self, config: Recipe) -> tuple[int, ...]:
        """Returns the number of the transformer block that runs at each depth. It is empty if there are no blocks."""
        return ()

    def with_blocks(self, config: Recipe, blocks: Iterable[int]) -> Recipe:
        """Returns `config` with `blocks` as the block number at each depth."""
        raise NotImplementedError  # It is called only for a kind whose blocks can be shared.

    # Training and use

    def fit_limits(self, model: Model[TokenizerT], splits: Splits[DataT], keys: Collection[str]) -> Model[TokenizerT]:
        """Returns `model` with those limits among the recipe's dotted `keys` raised that its labels exceed."""
        return model

    @abstractmethod
    def make_task(self, model: Model[TokenizerT], splits: Splits[DataT]) -> ReportingTask:
        """Returns the task that trains and scores `model` on this data."""

    def make_student_task(self, model: Model[TokenizerT], splits: Splits[DataT], teacher: Teacher) -> StudentTask:
        """Returns the task in which `model` also learns from `teacher`. It is an error if the model is not a reader."""
        raise model.config.not_a_reader()

    def scores_start(self, model: Model[TokenizerT]) -> bool:
        """Says whether a run also scores its starting model, to compare the result with it."""
        return False

    def with_validation(
        self, model: Model[TokenizerT], validation: Mapping[str, Any] | None, step: int, run: str
    ) -> Model[TokenizerT]:
        """Returns a run's checkpoint with whatever its last validation fitted, such as a threshold."""
        return model

    # Exports for transformers

    def why_transformers_cannot_load(self, config: Recipe) -> str | None:
        """Returns the reason why `AutoModelForQuestionAnswering` cannot hold the model, or None if it can."""
        return "has no class in transformers"

    def write_for_transformers(self, model: Model[TokenizerT], folder: Path) -> None:
        raise NotImplementedError  # It is called only if `why_transformers_cannot_load` returns None.


def with_random_rest(weights: Mapping[str, Any], paths: Iterable[str], config: Recipe) -> dict[str, Any]:
    """Returns `weights`, by path, with freshly initialized values for those of `paths` that it lacks."""
    missing = [path for path in paths if path not in weights]
    return {**weights, **init_params(config, missing, jax.random.key(config.seed))}


def check_table_sizes(name: str, lengths: Mapping[str, int | None], positions: int, tokens: int, rows: int) -> None:
    """Checks that no length in `lengths` exceeds `positions`, and that `tokens` fit the embedding table's `rows`."""
    for key, length in lengths.items():
        if length and length > positions:
            raise QajaxError(f"{key} is {length}, but {name} has only {positions} positions.")
    if tokens > rows:
        raise QajaxError(f"{name}: the tokenizer has {tokens:,} tokens, but the model has embeddings for {rows:,}.")
