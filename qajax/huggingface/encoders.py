"""Reads transformers' encoder checkpoints into qajax's config and parameters."""

from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from qajax.config import validate
from qajax.errors import QajaxError, fault_list
from qajax.huggingface.configs import read_config
from qajax.huggingface.families.family import Tensor
from qajax.huggingface.hub import Snapshot, read_tensors
from qajax.models.encoders import ENCODERS
from qajax.models.encoders.encoder import EncoderConfig

_BAND = 128


def read_encoder_config(snapshot: Snapshot) -> EncoderConfig:
    family, theirs = read_config(snapshot)
    return validate(ENCODERS[family.model_type], family.settings(theirs), f"{snapshot.name}/config.json")


def read_encoder_weights(
    snapshot: Snapshot, encoder: EncoderConfig, wanted: Mapping[str, Any], depth: int | None = None
) -> dict[str, np.ndarray]:
    """Returns the checkpoint's weights, keyed by qajax's parameter paths. `wanted` gives each path's shape.

    Only a whole head or the pooler may be absent from the checkpoint. The sketchy reader's encoder gets a copy of the
    encoder's weights, and an untied block gets a copy of the block that it was untied from. With a `depth`,
    the checkpoint's deeper blocks are left unread.
    """
    family, config = read_config(snapshot)
    stored = encoder.model_copy(update={"blocks": tuple(family.blocks(config))}).blocks_at_depth(depth, snapshot.name)
    dropped = [f"{family.block_name(number, config)}." for number in {*family.blocks(config)} - {*stored}]
    origins = {ours: theirs for ours, theirs in zip(encoder.blocks, stored, strict=False) if ours not in stored}
    tensors = {family.normalized_name(name): tensor for name, tensor in read_tensors(snapshot).items()}
    places = {}
    for path in wanted:
        source = path.removeprefix("sketchy/")
        for copy, origin in origins.items():
            source = source.replace(f"encoder/block_{copy}/", f"encoder/block_{origin}/")
        if tensor := family.tensor(source, config):
            places[path] = tensor
    found = {path for path, tensor in places.items() if tensor.name in tensors}
    needed = _needed(places, found)
    # PyTorch stores a linear layer as [outputs, inputs].
    shapes = {path: wanted[path].shape[:: -1 if path.endswith("/kernel") else 1] for path in places if path in needed}
    unread = (*family.unused_tensors, *dropped)
    weights = cut_tensors(snapshot, tensors, places, shapes, 0, lambda name: name.startswith(unread))
    weights = {path: leaf.T if path.endswith("/kernel") else leaf for path, leaf in sorted(weights.items())}
    # Each tensor is let go once it is copied, so that the next copy can reuse its memory.
    tensors.clear()
    with ThreadPoolExecutor() as threads:
        return dict(threads.map(lambda path: (path, _copied(weights.pop(path))), list(weights)))


def cut_tensors(
    snapshot: Snapshot,
    tensors: Mapping[str, np.ndarray],
    places: Mapping[str, Tensor],
    shapes: Mapping[str, tuple[int, ...]],
    axis: int,
    may_be_unused: Callable[[str], bool],
) -> dict[str, np.ndarray]:
    """Returns each path of `shapes` as its part of a tensor, cut along `axis`. One error lists all the faults."""
    weights, faults = {}, []
    for path, shape in shapes.items():
        name, part, parts = places[path]
        whole = tuple(size * parts if each == axis % len(shape) else size for each, size in enumerate(shape))
        if name not in tensors:
            faults.append(f"the weight {name} is missing.")
        elif tensors[name].shape != whole:
            faults.append(f"{name} has the shape {tensors[name].shape}, but the config implies {whole}.")
        else:
            weights[path] = np.split(tensors[name], parts, axis)[part]
    used = {places[path].name for path in shapes}
    if faults := faults + [
        f"the weight {name} is unused." for name in tensors if not (name in used or may_be_unused(name))
    ]:
        raise QajaxError(fault_list(snapshot.name, list(dict.fromkeys(faults))))
    return weights


def _needed(paths: Collection[str], found: Collection[str]) -> set[str]:
    """Returns those of `paths` that a checkpoint must have, given that it has the ones in `found`."""
    layers = {path.rpartition("/")[0] for path in found}
    # A span head means nothing without the layers that it was trained on top of.
    whole = ("encoder/", "sketchy/encoder/", *(["heads/"] if "heads/span" in layers else []))
    return {path for path in paths if path.startswith(whole) or path.rpartition("/")[0] in layers}


def _copied(tensor: np.ndarray) -> np.ndarray:
    """Returns a row-major float32 copy. In bands that fit the cache, a transpose is copied four times as fast."""
    copy, band = np.empty(tensor.shape, np.float32), tensor.shape[-1] if tensor.flags.c_contiguous else _BAND
    for first in range(0, tensor.shape[-1], band):
        copy[..., first : first + band] = tensor[..., first : first + band]
    return copy
