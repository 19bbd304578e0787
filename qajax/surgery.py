"""Reinitializes parameters by path and unties shared blocks. No operation changes the model that it is given."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from qajax.building import init_params
from qajax.config import validate
from qajax.errors import QajaxError, first_few, quoted
from qajax.kinds import kind_of
from qajax.model import Model
from qajax.params import by_path, from_paths, select
from qajax.recipe import SurgeryConfig, with_model

log = logging.getLogger(__name__)

_BLOCK = re.compile(r"(?<=(?:en|de)coder/block_)\d+(?=/)")
_STREAM = 1  # Folded into the seed, so that surgery's random values differ from those that initialized the heads.


def untie(model: Model, steps: int = 1) -> Model:
    """Returns a model in which each of the encoder's last `steps` steps has a block of its own.

    A step is one application of a transformer block, and ALBERT shares one block among all of its steps. Each new block
    is a copy of the shared one, so no output changes. The copies take the next free block numbers, from the bottom up.
    """
    blocks, origins = list(_blocks(model, steps)), {}
    for depth in range(len(blocks) - steps, len(blocks)):
        if blocks[depth] in blocks[:depth]:
            origins[max(blocks) + 1], blocks[depth] = blocks[depth], max(blocks) + 1
    if not origins:
        return model
    leaves = by_path(model.params)
    for copy, origin in origins.items():
        leaves |= {_moved(path, copy): np.array(leaf) for path, leaf in leaves.items() if _block(path) == origin}
    log.info(f"Untied {first_few([f'block_{copy} from block_{origin}' for copy, origin in origins.items()])}.")
    # The model computes the same as before, so its calibrations carry over to the new weights.
    calibrations = {
        level: each.model_copy(update={"weights_sha256": None}) for level, each in model.calibrations.items()
    }
    config = with_model(model.config, kind_of(model.config).with_blocks(model.config.model, blocks))
    return replace(model, config=config, params=from_paths(leaves), calibrations=calibrations)


def reinit(
    model: Model,
    patterns: str | Sequence[str],
    key: PRNGKeyArray | int,
    *,
    strength: float = 1.0,
    scope: Literal["shared", "last"] = "shared",
    steps: int = 1,
) -> Model:
    """Returns a model in which the parameters that match `patterns` are redrawn from the model's own initializers.

    A pattern is a glob over a whole path, such as "encoder/block_0/ffn_output/*". `key` is a JAX key or a seed.
    `strength` blends the old values (0) with the fresh ones (1). Calibrations are dropped.

    With the scope "last", the encoder's last `steps` steps are untied and only their blocks are reset. A pattern then
    selects layers within a block, whichever block number it names.
    """
    asked = {"reinit": patterns, "strength": strength, "scope": scope, "steps": steps}
    surgery = validate(SurgeryConfig, asked, "reinit")
    if not surgery.reinit:
        raise QajaxError("reinit: no pattern was given.")
    return apply_surgery(model, surgery, jax.random.key(key) if isinstance(key, int) else key, source="reinit")


def recipe_key(seed: int) -> PRNGKeyArray:
    """Returns the random key that a recipe with this seed uses for its surgery."""
    return jax.random.fold_in(jax.random.key(seed), _STREAM)


def apply_surgery(
    model: Model, surgery: SurgeryConfig, key: PRNGKeyArray | None, source: str = "surgery.reinit"
) -> Model:
    """Returns `model` after the untying and resetting that `surgery` describes. Errors name `source`.

    Without a key, blocks are untied but nothing is reset. That is enough for a run that takes its values from a
    checkpoint, and so needs only the shapes.
    """
    if surgery.untied_steps:
        model = untie(model, surgery.untied_steps)
    if key is None or not surgery.reinit:
        return model

    leaves = by_path(model.params)
    chosen = select(leaves, surgery.reinit, source)
    if surgery.scope == "last":
        for pattern in surgery.reinit:
            if not any(map(_BLOCK.search, select(leaves, [pattern], source))):
                raise QajaxError(
                    f"{source}: the scope is 'last', but {quoted(pattern)} matches nothing in an encoder block."
                )
        chosen = list(filter(_BLOCK.search, chosen))
        last = _blocks(model, surgery.steps)[-surgery.steps :]
        chosen = sorted({_moved(path, block) for path in chosen for block in last} & {*leaves})
    for path, fresh in init_params(model.config.model, chosen, key).items():
        leaves[path] = (1 - surgery.strength) * np.asarray(leaves[path]) + surgery.strength * fresh
    size = sum(leaves[path].size for path in chosen)
    log.info(f"Reset {size:,} parameters at strength {surgery.strength:g}: {first_few(chosen, limit=16)}.")
    can_answer = model.can_answer and not (surgery.strength == 1 and "heads/span/kernel" in chosen)
    return replace(model, params=from_paths(leaves), calibrations={}, can_answer=can_answer)


def _blocks(model: Model, steps: int) -> tuple[int, ...]:
    """Returns the block number of each encoder step, after checking that the encoder has at least `steps` steps."""
    name, blocks = model.config.model.name, kind_of(model.config).blocks(model.config.model)
    if not blocks:
        raise QajaxError(f"{name}: has no transformer encoder, so it has no steps to untie.")
    if type(steps) is not int or not 1 <= steps <= len(blocks):
        raise QajaxError(f"{name}: its encoder has {len(blocks)} steps, so the last {quoted(steps)} cannot be untied.")
    return blocks


def _block(path: str) -> int | None:
    """Returns the block number in a parameter's path, or None if the parameter is in no block."""
    found = _BLOCK.search(path)
    return int(found[0]) if found else None


def _moved(path: str, block: int) -> str:
    """Returns `path` with its block number replaced by `block`."""
    return _BLOCK.sub(str(block), path)
