"""Reads a study file and expands it into one recipe per variant. `docs/experiment/studies.md` describes each key."""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from qajax.config import Config, apply_overrides, flatten, read_yaml, validate
from qajax.errors import QajaxError, quoted
from qajax.files.reading import PathLike
from qajax.kinds import kind_of
from qajax.recipe import Recipe, check_registered, find_file, unchecked_model

log = logging.getLogger(__name__)

_NOT_IN_A_NAME = re.compile(r"[^\w.,=+-]|^[.-]")
_RESERVED_NAMES = re.compile(r"study\.json|report\.\w+", re.IGNORECASE)

Seeds = Annotated[tuple[Annotated[int, Field(ge=0, lt=2**32, strict=True)], ...], Field(min_length=1)]


class StudyManifest(Config):
    """The part of a study's settings that its folder stores in `study.json`."""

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


class Study(StudyManifest):
    """The contents of a study file: a base recipe, and the variants and grid that change it."""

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
        """Returns a name and the dotted-key overrides for every named variant at every point of the grid."""
        leaves = [key.rpartition(".")[2] for key in self.grid]
        labels = leaves if len(set(leaves)) == len(leaves) else list(self.grid)
        cells = []
        for (name, changes), *point in itertools.product((self.variants or {"": {}}).items(), *self.grid.values()):
            parts = [name, *(f"{label}={value}" for label, value in zip(labels, point, strict=True))]
            changes = flatten(changes or {}) | flatten(dict(zip(self.grid, point, strict=True)))
            cells.append((_NOT_IN_A_NAME.sub("_", ",".join(filter(None, parts))), changes))
        return cells

    def outline(self) -> StudyManifest:
        kept = self.model_dump(include=set(StudyManifest.model_fields))
        return StudyManifest.model_validate(kept | {"variants": dict(self.cells())})


def read_study(name: PathLike, seeds: Sequence[int] | None = None) -> Study:
    values = read_yaml(find_file(name, "study"))
    if seeds is not None:
        values["seeds"] = list(seeds)
    return validate(Study, values, str(name))


def variant_recipes(study: Study, source: str, overrides: Mapping[str, Any]) -> dict[str, Recipe]:
    """Returns each variant's recipe, by name.

    The study's overrides are applied first, then the variant's, and last the caller's. The first and the last skip any
    variant whose model does not use a key.
    """
    overrides, shared, cells = flatten(overrides), flatten(study.overrides), dict(study.cells())
    shared_recipe, bases, models = shared.pop("recipe", study.recipe), {}, {}
    for name, own in cells.items():
        if "seed" in shared | own | overrides or "seeds" in overrides:
            raise QajaxError(f"{source}: a study sets each run's seed itself. List them in `seeds`, or pass --seeds.")
        try:
            bases[name] = read_yaml(find_file(str(own.pop("recipe", shared_recipe)), "recipe"))
        except QajaxError as error:
            raise QajaxError(f"{source}, variant {name}: {error}") from None
        choosing = {key: value for key, value in shared.items() if key in ("model.type", "model.task")}
        models[name] = unchecked_model(apply_overrides(bases[name], choosing | own))

    def takes(name: str, key: str) -> bool:
        """Says whether `key` applies to a variant. Any key applies to an unknown model, which is refused below."""
        return (model := models[name]) is None or kind_of(model).takes_key(model, key)

    def applies(name: str, key: str, receivers: Iterable[str]) -> bool:
        """A key that none of its `receivers` uses still applies, so that validation refuses it."""
        return takes(name, key) or not any(takes(each, key) for each in receivers)

    recipes = {}
    for name, own in cells.items():
        inherited = {
            key: value
            for key, value in shared.items()
            if applies(name, key, (each for each in cells if key not in cells[each]))
        }
        given = {key: value for key, value in overrides.items() if applies(name, key, cells)}
        values = apply_overrides(apply_overrides(bases[name], inherited | own), given)
        recipes[name] = validate(Recipe, values, f"{source}, variant {name}")
        check_registered(recipes[name], f"{source}, variant {name}")
    for (first, one), (second, other) in itertools.combinations(recipes.items(), 2):
        if one == other:
            log.warning(f"{source}: the variants {first} and {second} have the same recipe.")
    return recipes
