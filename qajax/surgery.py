"""Changing a model's parameters by path. Each operation is pure, and returns a new model."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from qajax.config import validate
from qajax.errors import QajaxError, first_few, quoted
from qajax.kinds import kind_of
from qajax.model import Model, init_params
from qajax.params import by_path, from_paths, select
from qajax.recipe import SurgeryConfig

log = logging.getLogger(__name__)

_BLOCK = re.compile(r"(?<=(?:en|de)coder/block_)\d+(?=/)")
_STREAM = 1  # Keeps a recipe's fresh values apart from the heads', which the same seed draws.


def untie(model: Model, steps: int = 1) -> Model:
    """Gives each of the encoder's last `steps` steps a block of its own, copied from the one that it shared.

    The copies take the next free numbers, from the bottom up. No output changes.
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
    config = kind_of(model.config).with_blocks(model.config, blocks)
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
    """Redraws the parameters whose paths match, with the model's own initializers.

    `strength` blends the old values (0) with the fresh ones (1). With the scope "last", the encoder's last `steps`
    steps are untied and only their blocks are reset: a pattern then names layers within a block, under any number.
    """
    asked = {"reinit": patterns, "strength": strength, "scope": scope, "steps": steps}
    surgery = validate(SurgeryConfig, asked, "reinit")
    if not surgery.reinit:
        raise QajaxError("reinit: no pattern was given.")
    return apply_surgery(model, surgery, jax.random.key(key) if isinstance(key, int) else key, source="reinit")


def recipe_key(seed: int) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.key(seed), _STREAM)


def apply_surgery(
    model: Model, surgery: SurgeryConfig, key: PRNGKeyArray | None, source: str = "surgery.reinit"
) -> Model:
    """Without a key, only the shapes change. That is all that a run needs to take its values from a checkpoint."""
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
        chosen = sorted({_moved(path, block) for path in chosen for block in last})
    for path, fresh in init_params(model.config, chosen, key).items():
        leaves[path] = (1 - surgery.strength) * np.asarray(leaves[path]) + surgery.strength * fresh
    size = sum(leaves[path].size for path in chosen)
    log.info(f"Reset {size:,} parameters at strength {surgery.strength:g}: {first_few(chosen, limit=16)}.")
    can_answer = model.can_answer and not (surgery.strength == 1 and "heads/span/kernel" in chosen)
    return replace(model, params=from_paths(leaves), calibrations={}, can_answer=can_answer)


def _blocks(model: Model, steps: int) -> tuple[int, ...]:
    name, blocks = model.config.model.name, kind_of(model.config).blocks(model.config)
    if not blocks:
        raise QajaxError(f"{name}: has no transformer encoder, so it has no steps to untie.")
    if type(steps) is not int or not 1 <= steps <= len(blocks):
        raise QajaxError(f"{name}: its encoder has {len(blocks)} steps, so the last {quoted(steps)} cannot be untied.")
    return blocks


def _block(path: str) -> int | None:
    found = _BLOCK.search(path)
    return int(found[0]) if found else None


def _moved(path: str, block: int) -> str:
    return _BLOCK.sub(str(block), path)
