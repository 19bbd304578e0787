"""Averages the weights of models that were trained from one start. The result is known as a model soup."""

import logging
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import jax
import numpy as np

from qajax.config import differences, flatten
from qajax.ensemble import Ensemble
from qajax.errors import QajaxError, first_few, quoted
from qajax.files.checksums import checksums_of
from qajax.files.reading import PathLike
from qajax.files.store import open_store
from qajax.inference.predictors import training_paragraphs
from qajax.model import Model
from qajax.onnx.model import only_answers
from qajax.params import by_path
from qajax.recipe import load_config
from qajax.storage.loading import is_run, open_models
from qajax.storage.manifests import RUN_MANIFEST, read_manifest

log = logging.getLogger(__name__)

_START_HASHES = ("init_sha256", "pretrained_sha256")
_SMALLEST_MATRIX = 16
_CHANCE = 4.0
"""How many standard errors above 0 the correlation of two matrices must be, to show that they share a start."""
_USE_ENSEMBLE = "Their average would be no use. An ensemble can combine any readers: qajax.load([a, b])."


class _Ingredient(NamedTuple):
    name: str
    model: Model
    start: Mapping[str, str | None] | None
    """The hashes of its starting weights, which only a run folder records."""


def average(models: Sequence[Model | PathLike], checkpoint: str | int = "best") -> Model:
    """Returns a `Model` whose weights are the mean of those of `models`. It costs no more to run than one of them.

    `models` lists `Model`s or their names, and `checkpoint` chooses within each run folder. They must share their
    architecture, tokenizer and starting weights. Only their new heads may have been drawn from different seeds.

    The result has the first model's recipe, the mean of the thresholds, all the training paragraphs and no calibration.
    """
    if not isinstance(models, list | tuple) or not models:
        raise QajaxError(f"average: takes a list of models or of their names, not {quoted(models)}.")
    first, *others = ingredients = [_opened(number, source, checkpoint) for number, source in enumerate(models)]
    for other in others:
        if difference := _other_network(first.model, other.model) or _other_start(first, other):
            raise QajaxError(f"average: {first.name} and {other.name} {difference}. {_USE_ENSEMBLE}")
    members = [each.model for each in ingredients]
    if len({member.config.seed for member in members}) > 1:
        log.warning(
            "average: the models have different seeds. If each drew its own heads, their average has smaller logits "
            "than they have, so score it and check its threshold before you rely on it."
        )

    config, thresholds = first.model.config, [each.threshold for each in members if each.threshold < math.inf]
    if len(set(weights := [each.config.decoding.answerability_weight for each in members])) > 1:
        config = load_config(config, {"decoding.answerability_weight": fmean(weights)})
    return replace(
        first.model,
        config=config,
        params=jax.tree.map(_mean, *(member.params for member in members)),
        threshold=fmean(thresholds) if thresholds else math.inf,
        calibrations={},
        can_answer=any(member.can_answer for member in members),
        trained_on=frozenset().union(*(training_paragraphs(each, whole_file=True) for each in members)),
    )


def _mean(*leaves: np.ndarray) -> np.ndarray:
    return np.asarray(sum(np.asarray(leaf, np.float64) for leaf in leaves) / len(leaves), np.float32)


def _opened(number: int, source: Model | PathLike, checkpoint: str | int) -> _Ingredient:
    is_name = isinstance(source, str | os.PathLike)
    name, model = str(source) if is_name else f"models[{number}]", open_models(source, checkpoint)
    if isinstance(model, Ensemble):
        raise QajaxError(f"average: {name} is an ensemble. To average its models, pass its `members`.")
    if not isinstance(model, Model):
        raise only_answers(name)
    if isinstance(source, Model) or not is_run(source):
        return _Ingredient(name, model, None)
    manifest = read_manifest(open_store(source) / RUN_MANIFEST)
    return _Ingredient(name, model, {key: manifest[key] for key in _START_HASHES if key in manifest})


def _other_network(first: Model, other: Model) -> str | None:
    """Returns how two models differ in architecture or tokenizer, or None if they do not."""
    ours, theirs = map(_architecture, (first, other))
    keys = ours | theirs if ours["model.type"] == theirs["model.type"] else ["model.type"]
    if changes := differences(ours, theirs, keys, "{} and {}", limit=3):
        return f"have different architectures: {changes}"
    if first.tokenizer is not other.tokenizer and _tokenizer_checksums(first) != _tokenizer_checksums(other):
        return "have different tokenizers"
    return None


def _architecture(model: Model) -> dict[str, Any]:
    section = model.config.model.model_dump(mode="json", exclude={"pretrained", "revision"})
    settings = {key: value for key, value in flatten(section, "model.").items() if "dropout" not in key}
    return settings | {f"the shape of {path}": leaf.shape for path, leaf in by_path(model.params).items()}


def _tokenizer_checksums(model: Model) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        model.tokenizer.save(Path(folder))
        return checksums_of(Path(folder), ["."])


def _other_start(first: _Ingredient, other: _Ingredient) -> str | None:
    """Returns how two models' starts differ, or None if their recipes, manifests and weights all show one start."""
    ours, theirs = first.model.config, other.model.config
    # A run need not have recorded every hash, so only those that both runs have are compared.
    hashes = [
        (value, other.start[key]) for key, value in (first.start or {}).items() if other.start and key in other.start
    ]
    if any(one != another for one, another in hashes):
        return "began from different weights, by the hashes in their run.json"
    is_given = any(one for one, _ in hashes)
    if not is_given and (ours.model.pretrained, ours.revision) != (theirs.model.pretrained, theirs.revision):
        names = [
            f"{each.model.pretrained or 'random weights'}{f'@{each.revision}' if each.revision else ''}"
            for each in (ours, theirs)
        ]
        return f"began from different weights: {' and '.join(names)}"
    if ours.surgery != theirs.surgery:
        return "began from different weights, since their recipes differ in surgery"
    if ours.seed != theirs.seed and (ours.surgery.reinit or not (is_given or ours.model.pretrained)):
        return f"began from different random weights, drawn with the seeds {ours.seed} and {theirs.seed}"
    if hashes and ours.seed == theirs.seed:
        return None
    # A recipe does not show what was passed as `init`, nor which layers of a user's own module were drawn at random.
    if unrelated := _unrelated_matrices(first.model, other.model):
        return f"began from different weights, since nothing relates their {first_few(unrelated, limit=3)}"
    return None


def _unrelated_matrices(first: Model, other: Model) -> list[str]:
    """Returns the paths of the matrices that are no more alike in the two models than independent draws would be.

    Heads are left out. Hidden units that were drawn apart come in different orders, so their mean is meaningless, but a
    linear head has no hidden units.
    """
    theirs, unrelated = by_path(other.params), []
    for path, leaf in by_path(first.params).items():
        if path.startswith("heads/") or leaf.ndim < 2 or min(leaf.shape[-2:]) < _SMALLEST_MATRIX:
            continue
        one, another = (np.ravel(each - np.mean(each)) for each in (leaf, theirs[path]))
        if one @ another < _CHANCE / math.sqrt(leaf.size) * np.linalg.norm(one) * np.linalg.norm(another):
            unrelated.append(path)
    return unrelated
