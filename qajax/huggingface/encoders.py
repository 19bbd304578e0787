"""Reads transformers' ALBERT, BERT, RoBERTa and ELECTRA checkpoints into qajax's config and parameters."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from qajax.config import validate
from qajax.errors import QajaxError, fault_list
from qajax.huggingface.configs import ACTIVATIONS, read_config
from qajax.huggingface.hub import Snapshot, read_tensors
from qajax.models.encoders.bert import EncoderConfig

_BAND = 128


def read_encoder_config(snapshot: Snapshot) -> EncoderConfig:
    family, theirs = read_config(snapshot)
    ours = {name: theirs[key] for name, key in family.config_keys.items()}
    ours["family"], ours["blocks"] = family.model_type, family.blocks(theirs)
    ours["activation"] = ACTIVATIONS.get(str(theirs["hidden_act"]), theirs["hidden_act"])
    ours["first_position"] = family.first_position(theirs)
    ours["max_positions"] -= ours["first_position"]
    return validate(EncoderConfig, ours, f"{snapshot.name}/config.json")


def read_encoder_weights(
    snapshot: Snapshot, encoder: EncoderConfig, wanted: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """Returns the checkpoint's weights, keyed by qajax's parameter paths. `wanted` gives each path's shape.

    Only a whole head or the pooler may be absent from the checkpoint. The sketchy reader's encoder gets a copy of the
    encoder's weights, and an untied block gets a copy of the block that it was untied from.
    """
    family, config = read_config(snapshot)
    stored = family.blocks(config)
    origins = {ours: theirs for ours, theirs in zip(encoder.blocks, stored, strict=False) if ours not in stored}
    tensors = {family.normalized_name(name): tensor for name, tensor in read_tensors(snapshot).items()}
    layers = {name.rpartition(".")[0] for name in tensors}
    weights, faults, used = {}, [], set()
    for path, target in wanted.items():
        source = path.removeprefix("sketchy/")
        for copy, origin in origins.items():
            source = source.replace(f"encoder/block_{copy}/", f"encoder/block_{origin}/")
        name = family.tensor_name(source, config)
        if name is None or name not in tensors:
            if name and (source.startswith("encoder/") or name.rpartition(".")[0] in layers):
                faults.append(f"the weight {name} is missing.")
            continue
        # PyTorch stores a linear layer as [outputs, inputs].
        weights[path] = tensors[name].T if path.endswith("/kernel") else tensors[name]
        used.add(name)
        if weights[path].shape != target.shape:
            faults.append(f"{name} has the shape {weights[path].shape}, but the config implies {target.shape}.")
    faults += [
        f"the weight {name} is unused."
        for name in tensors
        if not (name in used or name.startswith(family.unused_tensors))
    ]
    if faults:
        raise QajaxError(fault_list(snapshot.name, list(dict.fromkeys(faults))))
    # Each tensor is let go once it is copied, so that the next copy can reuse its memory.
    tensors.clear()
    with ThreadPoolExecutor() as threads:
        return dict(threads.map(lambda path: (path, _copied(weights.pop(path))), list(weights)))


def _copied(tensor: np.ndarray) -> np.ndarray:
    """Returns a row-major float32 copy. In bands that fit the cache, a transpose is copied four times as fast."""
    copy, band = np.empty(tensor.shape, np.float32), tensor.shape[-1] if tensor.flags.c_contiguous else _BAND
    for first in range(0, tensor.shape[-1], band):
        copy[..., first : first + band] = tensor[..., first : first + band]
    return copy
