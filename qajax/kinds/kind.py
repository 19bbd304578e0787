"""Defines `Kind`, the interface through which the upper layers load, train and save any kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar, cast

import jax

from qajax.building import Start, build_module, init_params
from qajax.config import covers
from qajax.data.corpus.sources import CorpusConfig
from qajax.data.qa.splits import ReadSource
from qajax.data.sentences.sources import SentencesConfig
from qajax.data.splits import DataConfig, Splits
from qajax.data.tokenizers.bpe import BytePairConfig
from qajax.errors import QajaxError
from qajax.huggingface.hub import Snapshot
from qajax.model import Model
from qajax.models.model_config import ModelConfig
from qajax.params import Params
from qajax.runtime.machine import Precision
from qajax.tasks.distillation.config import DistillConfig
from qajax.tasks.distillation.task import StudentTask
from qajax.tasks.distillation.teacher import Teacher
from qajax.tasks.reporting import ReportingTask
from qajax.tasks.span_qa.runner import WindowRunner

TokenizerT = TypeVar("TokenizerT")
DataT = TypeVar("DataT")
"""One split of the data, such as a set of questions or a corpus."""

ConfigT = TypeVar("ConfigT", bound=ModelConfig)
Keys = Mapping[str, Any]


class DataSections(NamedTuple):
    """The sections of a recipe that say what a model is trained on, and how a new tokenizer is made from that."""

    data: DataConfig
    distill: DistillConfig
    corpus: CorpusConfig
    sentences: SentencesConfig
    bpe: BytePairConfig
    read_source: ReadSource
    """Reads questions. It is given because labels of documents are read in a higher layer."""


class Kind(ABC, Generic[ConfigT, TokenizerT, DataT]):
    """The operations that differ between kinds of model, apart from the network itself. A kind has no state.

    It is given a recipe's `model` section as `config`. It never changes a recipe: `runs/resolve.py` does that.
    """

    config_class: type[ConfigT]
    """The base class of the `model` sections that are of this kind."""
    tokenizer_class: type[TokenizerT]
    tokenizer_files: tuple[str, ...]
    """The files that its tokenizer saves."""
    starts_from_hub = True
    """Whether `model.pretrained` may name a Hugging Face checkpoint. It may always name a run or an export."""
    cpu_devices = 1
    """The number of JAX devices into which the command line divides a CPU for training."""

    def section(self, model: Model[Any]) -> ConfigT:
        return cast(ConfigT, model.config.model)  # `kind_of` chose this kind by that class.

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
    def load_data(self, config: ConfigT, sections: DataSections) -> tuple[ConfigT, Splits[DataT]]:
        """Reads the data. Returns `config`, completed from the data (such as its labels), and the splits."""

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

    def from_scratch(
        self, config: ConfigT, seed: int, sections: DataSections, train: DataT, tokenizer: TokenizerT | None
    ) -> Start:
        """Returns a model with random weights, and with a tokenizer that is made from the data `train`."""
        raise NotImplementedError  # It is called only for a kind whose `model.pretrained` may be unset.

    def from_checkpoint(self, config: ConfigT, seed: int, snapshot: Snapshot, tokenizer: TokenizerT | None) -> Start:
        """Returns a model with a Hugging Face checkpoint's weights, and random ones where the checkpoint has none."""
        raise NotImplementedError  # It is called only for a kind that `starts_from_hub`.

    def from_model(self, config: ConfigT, seed: int, given: Model[Any]) -> Start:
        """Returns `given` as `config` describes it, adding what the new task needs and dropping what it invalidates."""
        return Start(config, given.params, given.tokenizer, given.threshold, given.can_answer)

    def checkpoint_threshold(self, model: Model[TokenizerT], snapshot: Snapshot) -> float:
        """Returns the no-answer threshold for the model of a checkpoint that qajax did not export."""
        return model.threshold

    @abstractmethod
    def continued(self, asked: ModelConfig, given: ConfigT) -> ModelConfig:
        """Returns the section that has the architecture of `given`, and the training settings of `asked`."""

    def inherited(self, asked: ConfigT, saved: ModelConfig) -> ModelConfig:
        """Completes `asked` from the section of the run or export that its `pretrained` names."""
        return asked

    # Parameters

    def param_shapes(self, config: ConfigT) -> Params:
        """Returns the shape and dtype of every parameter, without allocating any."""
        module, inputs = build_module(config), config.blank_inputs()
        return jax.eval_shape(lambda: module.init(jax.random.key(0), *inputs, train=False))["params"]

    def check_fits(self, model: Model[Any]) -> None:
        """Checks that the embedding tables cover every token and position. JAX itself does not check indices."""
        if not isinstance(model.tokenizer, self.tokenizer_class):
            raise QajaxError(f"{model.config.model.name}: has the tokenizer of another kind of model.")
        self._check_tables(model)

    @abstractmethod
    def _check_tables(self, model: Model[TokenizerT]) -> None: ...

    def blocks(self, config: ConfigT) -> tuple[int, ...]:
        """Returns the number of the transformer block that runs at each depth. It is empty if there are no blocks."""
        return ()

    def with_blocks(self, config: ConfigT, blocks: Iterable[int]) -> ConfigT:
        """Returns `config` with `blocks` as the block number at each depth."""
        raise NotImplementedError  # It is called only for a kind whose blocks can be shared.

    # Training and use

    def keys_from_labels(self, model: Model[TokenizerT], splits: Splits[DataT], limits: Collection[str]) -> Keys:
        """Returns the keys that follow the labels. Of the limits on their lengths, only `limits` may be raised."""
        return {}

    @abstractmethod
    def make_task(self, model: Model[TokenizerT], splits: Splits[DataT]) -> ReportingTask:
        """Returns the task that trains and scores `model` on this data."""

    def make_student_task(self, model: Model[TokenizerT], splits: Splits[DataT], teacher: Teacher) -> StudentTask:
        """Returns the task in which `model` also learns from `teacher`. It is an error if the model is not a reader."""
        raise model.config.model.not_a_reader()

    def runner(self, model: Model[TokenizerT], precision: Precision) -> WindowRunner:
        """Returns the runner with which `model` answers in JAX. It is an error if the model is not a reader."""
        raise model.config.model.not_a_reader()

    def scores_start(self, model: Model[TokenizerT]) -> bool:
        """Says whether a run also scores its starting model, to compare the result with it."""
        return False

    def fitted(self, config: ConfigT, validation: Keys | None, step: int, run: str) -> tuple[float, Keys]:
        """Returns the threshold, and any keys of the recipe, that a run's last validation fitted for a checkpoint."""
        return 0.0, {}

    # Exports for ONNX Runtime and for transformers

    def write_graph(self, model: Model[TokenizerT], folder: Path, int8: bool) -> None:
        """Writes the model's forward pass as an ONNX graph."""
        raise QajaxError(f"{model.config.model.name}: is not a transformer reader, so it cannot be exported to ONNX.")

    def why_transformers_cannot_load(self, config: ConfigT) -> str | None:
        """Returns the reason why `AutoModelForQuestionAnswering` cannot hold the model, or None if it can."""
        return "has no class in transformers"

    def write_for_transformers(self, model: Model[TokenizerT], folder: Path) -> None:
        raise NotImplementedError  # It is called only if `why_transformers_cannot_load` returns None.


def with_random_rest(
    weights: Mapping[str, Any], paths: Iterable[str], config: ModelConfig, seed: int
) -> dict[str, Any]:
    """Returns `weights`, by path, with freshly initialized values for those of `paths` that it lacks."""
    return {**weights, **init_params(config, [path for path in paths if path not in weights], jax.random.key(seed))}


def check_table_sizes(name: str, lengths: Mapping[str, int | None], positions: int, tokens: int, rows: int) -> None:
    """Checks that no length in `lengths` exceeds `positions`, and that `tokens` fit the embedding table's `rows`."""
    for key, length in lengths.items():
        if length and length > positions:
            raise QajaxError(f"{key} is {length}, but {name} has only {positions} positions.")
    if tokens > rows:
        raise QajaxError(f"{name}: the tokenizer has {tokens:,} tokens, but the model has embeddings for {rows:,}.")
