"""Defines, finds and loads recipes, which hold all the settings of a run."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, Self

import flax.linen as nn
from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from qajax.config import Config, Names, apply_overrides, flatten, read_yaml, validate, without_keys
from qajax.data.batching.windows import WindowConfig
from qajax.data.corpus.sources import CorpusConfig
from qajax.data.sentences.sources import SentencesConfig
from qajax.data.splits import DataConfig
from qajax.data.tokenizers.bpe import BytePairConfig
from qajax.errors import QajaxError, did_you_mean, quoted
from qajax.files.reading import PathLike, is_file, located
from qajax.models.bidaf import BiDAFConfig
from qajax.models.docqa import DocQAConfig
from qajax.models.gpt import GPTConfig
from qajax.models.model_config import ModelConfig
from qajax.models.own_module import config_class_for
from qajax.models.reader import ReaderConfig
from qajax.models.retro_reader import RetroReaderConfig
from qajax.plugins.fingerprints import fingerprint_caller
from qajax.plugins.registry import FINGERPRINTS, check_name, how_to_register, origin
from qajax.tasks.distillation.config import DistillConfig
from qajax.tasks.sentences.settings import check_settings
from qajax.tasks.span_qa.decoding import DecodingConfig
from qajax.tasks.span_qa.loss import OBJECTIVES, LossConfig
from qajax.training.config import TrainConfig
from qajax.training.optimizer import OPTIMIZERS, OptimizerConfig

MODELS: dict[str, type[ModelConfig]] = {
    "retro_reader": RetroReaderConfig,
    "bidaf": BiDAFConfig,
    "docqa": DocQAConfig,
    "gpt": GPTConfig,
}
PLUGINS: dict[str, str | None] = {}
"""The file or module that registered each of the users' own models. A saved model names it, but never imports it."""

_DEFAULT_TYPE = "retro_reader"


def register_model(name: str, module: type[nn.Module]) -> None:
    """Registers a Flax module class, so that recipes in this process can train it as `model.type: name`.

    The module is called as `(token_ids, segment_ids, is_token, train=...)`, and returns start logits, end logits and
    the log-odds of no answer. `docs/experiment/surgery.md` has the full contract. No code is saved with a run, so
    register the module again before you open one.
    """
    check_name("register_model", name, MODELS.keys() - PLUGINS.keys())
    MODELS[name], PLUGINS[name] = config_class_for(name, module), origin(module)
    FINGERPRINTS["model", name] = fingerprint_caller(module)


class SurgeryConfig(Config):
    """The recipe's `surgery` section: which blocks to untie and which parameters to reset before training."""

    untie: NonNegativeInt = 0
    """How many of the encoder's last steps get their own copy of the block, whether or not anything is reset."""
    reinit: Names = ()
    """Glob patterns for the paths of the parameters to re-initialize before training."""
    scope: Literal["shared", "last"] = "shared"
    """`shared` resets parameters for every step that uses them. `last` unties the last steps, and resets only those."""
    steps: PositiveInt = 1
    """How many steps the scope `last` covers. A step is one of the encoder's layers; ALBERT's share one block."""
    strength: float = Field(default=1.0, ge=0, le=1)
    """Interpolates between the old values (0) and the re-initialized ones (1)."""

    @model_validator(mode="after")
    def _every_key_has_an_effect(self) -> Self:
        if not self.reinit and (self.scope, self.strength) != ("shared", 1):
            raise ValueError("scope and strength say how to reset, but reinit gives no pattern to reset")
        if self.steps != 1 and self.scope != "last":
            raise ValueError("steps counts the steps of the scope 'last', but the scope is 'shared'")
        return self

    @property
    def untied_steps(self) -> int:
        """The number of final encoder steps to untie, for `untie` and for the scope "last" together."""
        return max(self.untie, self.steps if self.scope == "last" else 0)


class Recipe(Config):
    """The validated, immutable settings of a run: its model, data, training and optimizer.

    `load_config` makes a recipe from a shipped name or a YAML file.
    """

    description: str = ""
    """The line that `qajax recipes` shows."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds the initial weights that no checkpoint supplies, the data order and dropout."""
    model: SerializeAsAny[ModelConfig] = RetroReaderConfig()
    surgery: SurgeryConfig = SurgeryConfig()
    data: DataConfig = DataConfig()
    windows: WindowConfig = WindowConfig()
    decoding: DecodingConfig = DecodingConfig()
    bpe: BytePairConfig = BytePairConfig()
    corpus: CorpusConfig = CorpusConfig()
    sentences: SentencesConfig = SentencesConfig()
    loss: LossConfig = LossConfig()
    distill: DistillConfig = DistillConfig()
    train: TrainConfig = TrainConfig()
    optimizer: OptimizerConfig = OptimizerConfig()

    @field_validator("model", mode="before")
    @classmethod
    def _schema_of_its_type(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        name = str(section.get("type", _DEFAULT_TYPE))
        if name not in MODELS:
            raise ValueError(
                f"its type is {quoted(name)}, but must be one of {', '.join(MODELS)}. "
                + how_to_register("register_model")
            )
        return MODELS[name].model_validate(section)

    @model_validator(mode="after")
    def _keys_suit_the_model(self) -> Self:
        # An unused key is accepted at its default, so that an old run's config.yaml, which lists every key, is valid.
        for key in self.model.unused_keys:
            section, _, leaf = key.partition(".")
            owner, name = (getattr(self, section), leaf) if leaf else (self, section)
            if getattr(owner, name) != type(owner).model_fields[name].default:
                raise ValueError(
                    f"{key if leaf else f'the section {key}'} has no effect on {self.model.name}. Remove it"
                )
        if isinstance(self.model, GPTConfig) and self.model.task != "language_model":
            check_settings(self.model, self.sentences)
        return self

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return without_keys(dump(self), self.model.unused_keys)

    @property
    def reader(self) -> ReaderConfig:
        """The `model` section as a reader's. It raises `QajaxError` if the model does not answer questions."""
        if not isinstance(self.model, ReaderConfig):
            raise self.model.not_a_reader()
        return self.model

    @property
    def gpt(self) -> GPTConfig:
        """The `model` section as a GPT's. It raises `QajaxError` for any other model."""
        if not isinstance(self.model, GPTConfig):
            raise QajaxError(f"{self.model.name}: answers questions, and is not a GPT. Use `qajax ask`.")
        return self.model

    @property
    def revision(self) -> str | None:
        """The Hub revision of `model.pretrained`. It is None if unset, or if the model cannot start from the Hub."""
        return getattr(self.model, "revision", None)

    def own_code(self, *sections: str) -> dict[str, str]:
        """Returns the fingerprint of the user's own code for each of `sections` whose `type` names some."""
        names = [(section, getattr(self, section).type) for section in sections]
        return {f"{name[0]}_code": FINGERPRINTS[name] for name in names if name in FINGERPRINTS}

    @property
    def micro_batch_size(self) -> int | None:
        """`train.micro_batch_size` if it is set, and otherwise the model's default, if the model has one."""
        return self.train.micro_batch_size or self.model.default_micro_batch_size


def unchecked_model(values: Mapping[str, Any]) -> ModelConfig | None:
    """Returns the model of a recipe's raw `values`, or None if its type is unknown.

    Nothing is validated, so the result is only good for asking which keys the model uses.
    """
    section = values.get("model", {})
    schema = MODELS.get(str(section.get("type", _DEFAULT_TYPE))) if isinstance(section, dict) else None
    if schema is None:
        return None
    return schema.model_construct(**{key: section[key] for key in schema.model_fields if key in section})


def with_model(config: Recipe, section: ModelConfig) -> Recipe:
    return load_config(config.model_copy(update={"model": section}))


def shipped_recipes() -> dict[str, Path]:
    return _shipped("*.yaml")


def shipped_studies() -> dict[str, Path]:
    return _shipped("studies/*.yaml")


def _shipped(pattern: str) -> dict[str, Path]:
    package = Path(__file__).parent
    # The configs folder is inside the package in a wheel, and beside it in a checkout.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return dict(sorted((path.stem, path) for path in folder.glob(pattern)))


def load_config(recipe: PathLike | Recipe, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Returns a validated `Recipe` from a shipped recipe's name, a YAML file or another recipe.

    `overrides` maps dotted keys to new values, as in `{"train.epochs": 3}`.
    """
    if isinstance(recipe, Recipe):
        # Keys that were never set stay unset, so that the model that the recipe starts from can still fill them in.
        source, values = "the recipe", recipe.model_dump(exclude_unset=True)
        if flatten(overrides or {}).get("model.type", recipe.model.type) != recipe.model.type:
            # The model's type is changing, and the old type's defaults do not apply to the new one.
            values["model"] = recipe.model.model_dump(exclude_defaults=True)
        elif not isinstance(recipe.model, RetroReaderConfig):
            values["model"] |= {"type": recipe.model.type}
    else:
        source, values = str(recipe), read_yaml(find_file(recipe, "recipe"))
    if overrides:
        source += " with its overrides"
    config = validate(Recipe, apply_overrides(values, overrides or {}), source)
    # A trained model opens without its objective and its optimizer, so only a newly given name must be registered.
    check_registered(config, source, flatten(overrides or {}) if isinstance(recipe, Recipe) else None)
    return config


def check_registered(config: Recipe, source: str, keys: Collection[str] | None = None) -> None:
    """Checks that the recipe's objective and optimizer are registered. `keys` limits that to these dotted keys."""
    for section, registry in (("loss", OBJECTIVES), ("optimizer", OPTIMIZERS)):
        if (keys is None or f"{section}.type" in keys) and (name := getattr(config, section).type):
            registry.check_known(name, f"{source}: ")


def find_file(name: PathLike, kind: Literal["recipe", "study"]) -> Path | str:
    """Returns the YAML file of a recipe or study. A local file takes precedence over a shipped name."""
    path, shipped = located(name), shipped_recipes() if kind == "recipe" else shipped_studies()
    if is_file(path):
        return path
    if str(name) in shipped:
        return shipped[str(name)]
    if str(name) in shipped_recipes() | shipped_studies():
        other, command = ("study", "sweep") if kind == "recipe" else ("recipe", "train")
        raise QajaxError(f"{name}: is a {other}, not a {kind}. Run it with `qajax {command}`.")
    hint = did_you_mean(Path(path).stem, shipped) or f" The shipped ones are {', '.join(shipped)}."
    raise QajaxError(f"{name}: no such file, and no shipped {kind} of that name.{hint}")
