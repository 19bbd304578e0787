"""The recipe: everything that decides a run. `docs/recipes.md` describes each key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, SerializeAsAny, field_validator

from qajax.config import Config, apply_overrides, read_yaml, validate
from qajax.data.splits import DataConfig
from qajax.data.windows import WindowConfig
from qajax.errors import QajaxError, did_you_mean
from qajax.files import PathLike, local_path
from qajax.models.bidaf import BiDAFConfig
from qajax.models.docqa import DocQAConfig
from qajax.models.reader import ReaderConfig
from qajax.models.retro_reader import RetroReaderConfig
from qajax.tasks.span_qa.decoding import DecodingConfig
from qajax.training.loop import TrainConfig
from qajax.training.optimizer import OptimizerConfig

MODELS: dict[str, type[ReaderConfig]] = {
    "retro_reader": RetroReaderConfig,
    "bidaf": BiDAFConfig,
    "docqa": DocQAConfig,
}


class Recipe(Config):
    description: str = ""
    seed: int = Field(default=0, ge=0, lt=2**32)
    model: SerializeAsAny[ReaderConfig] = RetroReaderConfig()
    data: DataConfig = DataConfig()
    windows: WindowConfig = WindowConfig()
    decoding: DecodingConfig = DecodingConfig()
    train: TrainConfig = TrainConfig()
    optimizer: OptimizerConfig = OptimizerConfig()

    @field_validator("model", mode="before")
    @classmethod
    def _schema_of_its_type(cls, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        kind = str(section.get("type", "retro_reader"))
        if kind not in MODELS:
            raise ValueError(f"its type is {kind!r}, but must be one of {', '.join(MODELS)}")
        return MODELS[kind].model_validate(section)

    @property
    def micro_batch_size(self) -> int | None:
        return self.train.micro_batch_size or self.model.rows_per_pass


def shipped_recipes() -> dict[str, Path]:
    package = Path(__file__).parent
    # Inside the package in a wheel, beside it in a checkout.
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return dict(sorted((path.stem, path) for path in folder.glob("*.yaml")))


def load_config(recipe: PathLike | Recipe, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """A recipe from a shipped name, a YAML file or another recipe, with dotted keys overridden."""
    if isinstance(recipe, Recipe):
        source, values = "the recipe", recipe.model_dump()
    else:
        source, values = str(recipe), read_yaml(_find(recipe))
    if overrides:
        source += " with its overrides"
    return validate(Recipe, apply_overrides(values, overrides or {}), source)


def _find(recipe: PathLike) -> Path:
    path, shipped = local_path(recipe), shipped_recipes()
    if path.is_file():
        return path
    if str(recipe) in shipped:
        return shipped[str(recipe)]
    hint = did_you_mean(path.stem, shipped) or f" The shipped ones are {', '.join(shipped)}."
    raise QajaxError(f"{recipe}: no such file, and no shipped recipe of that name.{hint}")
