"""The recipe: everything that decides a run. `docs/recipes.md` describes each key."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from qajax.config import Config, apply_overrides, read_yaml, validate
from qajax.data.splits import DataConfig
from qajax.data.windows import WindowConfig
from qajax.errors import QajaxError, did_you_mean
from qajax.files import PathLike, local_path
from qajax.models.retro_reader import RetroReaderConfig
from qajax.tasks.span_qa.decoding import DecodingConfig
from qajax.training.loop import TrainConfig
from qajax.training.optimizer import OptimizerConfig


class Recipe(Config):
    description: str = ""
    seed: int = Field(default=0, ge=0, lt=2**32)
    model: RetroReaderConfig = RetroReaderConfig()
    data: DataConfig = DataConfig()
    windows: WindowConfig = WindowConfig()
    decoding: DecodingConfig = DecodingConfig()
    train: TrainConfig = TrainConfig()
    optimizer: OptimizerConfig = OptimizerConfig()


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
