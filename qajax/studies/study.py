"""The study file, and the recipes that it expands to. `docs/studies.md` describes each key."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from qajax.config import Config, apply_overrides, flatten, read_yaml, validate
from qajax.errors import QajaxError, quoted
from qajax.files import PathLike
from qajax.models.recurrent_reader import RecurrentReaderConfig
from qajax.recipe import MODELS, Recipe, find_file

log = logging.getLogger(__name__)

_NOT_IN_A_NAME = re.compile(r"[^\w.,=+-]|^[.-]")
_RESERVED_NAMES = re.compile(r"study\.json|report\.\w+", re.IGNORECASE)

Seeds = Annotated[tuple[Annotated[int, Field(ge=0, lt=2**32, strict=True)], ...], Field(min_length=1)]


class Outline(Config):
    """What a study's folder remembers of it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    description: str = ""
    paper: str = ""
    seeds: Seeds = (0, 1, 2)
    baseline: str | None = None
    target_f1: float | None = Field(default=None, ge=0, le=100)
    published: dict[str, float] = Field(default_factory=dict)
    variants: dict[str, dict[str, Any] | None] = Field(default_factory=dict)

    @field_validator("seeds")
    @classmethod
    def _each_seed_once(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("a seed is listed twice")
        return seeds

    @field_validator("variants", mode="before")
    @classmethod
    def _names_are_no_booleans(cls, variants: Any) -> Any:
        if isinstance(variants, dict) and any(isinstance(name, bool) for name in variants):
            raise ValueError("YAML reads a name such as on, off, yes or no as true or false, so put it in quotes")
        return variants

    @field_validator("variants")
    @classmethod
    def _names_can_be_folders(cls, variants: dict[str, Any]) -> dict[str, Any]:
        for name in variants:
            if not name or _NOT_IN_A_NAME.search(name) or _RESERVED_NAMES.fullmatch(name):
                raise ValueError(f"{quoted(name)} cannot name a variant's folder: use letters, digits and . , = + - _")
        return variants


class Study(Outline):
    recipe: str
    overrides: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        if not self.variants and not self.grid:
            raise ValueError("a study needs `variants`, a `grid` or both")
        names = [name for name, _ in self.cells()]
        repeated, times = Counter(map(str.casefold, names)).most_common(1)[0]
        if times > 1:
            raise ValueError(f"two variants would share the folder {quoted(repeated)}")
        for name in [*self.published, *([self.baseline] if self.baseline else [])]:
            if name not in names:
                raise ValueError(f"{quoted(name)} is not one of the variants, which are {', '.join(names)}")
        return self

    def cells(self) -> list[tuple[str, dict[str, Any]]]:
        """Every named variant at every point of the grid, with its dotted keys."""
        leaves = [key.rpartition(".")[2] for key in self.grid]
        labels = leaves if len(set(leaves)) == len(leaves) else list(self.grid)
        cells = []
        for (name, changes), *point in itertools.product((self.variants or {"": {}}).items(), *self.grid.values()):
            parts = [name, *(f"{label}={value}" for label, value in zip(labels, point, strict=True))]
            changes = flatten(changes or {}) | flatten(dict(zip(self.grid, point, strict=True)))
            cells.append((_NOT_IN_A_NAME.sub("_", ",".join(filter(None, parts))), changes))
        return cells

    def outline(self) -> Outline:
        kept = self.model_dump(include=set(Outline.model_fields))
        return Outline.model_validate(kept | {"variants": dict(self.cells())})


def read_study(name: PathLike, seeds: Sequence[int] | None = None) -> Study:
    values = read_yaml(find_file(name, "study"))
    if seeds is not None:
        values["seeds"] = list(seeds)
    return validate(Study, values, str(name))


def variant_recipes(study: Study, source: str, overrides: Mapping[str, Any]) -> dict[str, Recipe]:
    """The study's overrides, then the variant's, then the caller's, which therefore reach every run."""
    overrides, values = flatten(overrides), {}
    for name, changes in study.cells():
        changes = flatten(study.overrides) | changes
        if "seed" in changes | overrides or "seeds" in overrides:
            raise QajaxError(f"{source}: a study sets each run's seed itself. List them in `seeds`, or pass --seeds.")
        try:
            base = read_yaml(find_file(str(changes.pop("recipe", study.recipe)), "recipe"))
        except QajaxError as error:
            raise QajaxError(f"{source}, variant {name}: {error}") from None
        values[name] = apply_overrides(base, changes)

    recipes = {}
    for name, own in values.items():
        # Where models differ, a key of one is no mistake in the others.
        meant = {
            key: value
            for key, value in overrides.items()
            if _has_key(own, key) or not any(_has_key(other, key) for other in values.values())
        }
        recipes[name] = validate(Recipe, apply_overrides(own, meant), f"{source}, variant {name}")
    for (first, one), (second, other) in itertools.combinations(recipes.items(), 2):
        if one == other:
            log.warning(f"{source}: the variants {first} and {second} have the same recipe.")
    return recipes


def _has_key(recipe: Mapping[str, Any], key: str) -> bool:
    section, _, inside = key.partition(".")
    model = recipe.get("model")
    schema = MODELS.get(str(model.get("type", "retro_reader") if isinstance(model, dict) else "retro_reader"))
    if key == "model.pretrained" and schema and issubclass(schema, RecurrentReaderConfig):
        # Beside a transformer, the key names that one's encoder, which a recurrent reader could not start from.
        return isinstance(model, dict) and bool(model.get("pretrained"))
    return section != "model" or schema is None or inside.partition(".")[0] in schema.model_fields
