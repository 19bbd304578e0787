"""ALBERT checkpoints from transformers: their config keys and tensor names, against ours."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from qajax.config import validate
from qajax.errors import QajaxError, fault_list
from qajax.files import read_json
from qajax.models.encoder import EncoderConfig
from qajax.pretrained.hub import Snapshot, read_tensors

_CONFIG_KEYS = {
    "vocab_size": "vocab_size",
    "max_positions": "max_position_embeddings",
    "segment_types": "type_vocab_size",
    "embedding_width": "embedding_size",
    "width": "hidden_size",
    "heads": "num_attention_heads",
    "ffn_width": "intermediate_size",
    "norm_epsilon": "layer_norm_eps",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
    "init_std": "initializer_range",
}
_DEPTH_KEYS = ("num_hidden_layers", "num_hidden_groups", "inner_group_num")
_ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "relu": "relu"}

_LAYERS = {
    "encoder/embeddings/word": "embeddings.word_embeddings",
    "encoder/embeddings/position": "embeddings.position_embeddings",
    "encoder/embeddings/segment": "embeddings.token_type_embeddings",
    "encoder/embeddings/norm": "embeddings.LayerNorm",
    "encoder/embeddings/projection": "encoder.embedding_hidden_mapping_in",
    "heads/span": "qa_outputs",
}
_BLOCK_LAYERS = {
    "attention/query": "attention.query",
    "attention/key": "attention.key",
    "attention/value": "attention.value",
    "attention/output": "attention.dense",
    "attention_norm": "attention.LayerNorm",
    "ffn": "ffn",
    "ffn_output": "ffn_output",
    "ffn_norm": "full_layer_layer_norm",
}
_LEAVES = {"kernel": "weight", "embedding": "weight", "scale": "weight", "bias": "bias"}

# Heads for other tasks, and index buffers that older versions of transformers saved.
_NOT_NEEDED = (
    "pooler.",
    "predictions.",
    "sop_classifier.",
    "classifier.",
    "embeddings.position_ids",
    "embeddings.token_type_ids",
)


def read_encoder_config(snapshot: Snapshot) -> EncoderConfig:
    theirs = _read_config(snapshot)
    steps, groups, per_group = (theirs[key] for key in _DEPTH_KEYS)
    ours = {name: theirs[key] for name, key in _CONFIG_KEYS.items()}
    ours["activation"] = _ACTIVATIONS.get(str(theirs["hidden_act"]), theirs["hidden_act"])
    # Step i runs every block of group floor(i * groups / steps), in turn.
    ours["blocks"] = [step * groups // steps * per_group + inner for step in range(steps) for inner in range(per_group)]
    return validate(EncoderConfig, ours, f"{snapshot.name}/config.json")


def read_weights(snapshot: Snapshot, wanted: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The checkpoint's weights by our paths. `wanted` gives each path's shape; only a whole head may be absent."""
    tensors = {name.removeprefix("albert."): tensor for name, tensor in read_tensors(snapshot).items()}
    per_group = _read_config(snapshot)["inner_group_num"]
    weights, faults = {}, []
    layers = {name.rpartition(".")[0] for name in tensors}
    for path, target in wanted.items():
        name = tensor_name(path, per_group)
        if name is None or name not in tensors:
            if name and (not path.startswith("heads/") or name.rpartition(".")[0] in layers):
                faults.append(f"the weight {name} is missing.")
            continue
        tensor = tensors.pop(name)
        # PyTorch stores a linear layer as [outputs, inputs].
        weights[path] = np.ascontiguousarray(tensor.T if path.endswith("/kernel") else tensor, np.float32)
        if weights[path].shape != target.shape:
            faults.append(f"{name} has the shape {weights[path].shape}, but the config implies {target.shape}.")
    faults += [f"the weight {name} is unused." for name in tensors if not name.startswith(_NOT_NEEDED)]
    if faults:
        raise QajaxError(fault_list(snapshot.name, faults))
    return weights


def tensor_name(path: str, per_group: int) -> str | None:
    """What transformers calls one of our parameters, without the `albert.` prefix; None if it has no such."""
    layer, _, leaf = path.rpartition("/")
    if layer.startswith("encoder/block_"):
        block, _, inside = layer.removeprefix("encoder/block_").partition("/")
        group, inner = divmod(int(block), per_group)
        return f"encoder.albert_layer_groups.{group}.albert_layers.{inner}.{_BLOCK_LAYERS[inside]}.{_LEAVES[leaf]}"
    return f"{_LAYERS[layer]}.{_LEAVES[leaf]}" if layer in _LAYERS else None


def _read_config(snapshot: Snapshot) -> dict[str, Any]:
    source = f"{snapshot.name}/config.json"
    config = read_json(snapshot.folder / "config.json")
    model_type = config.get("model_type") if isinstance(config, dict) else None
    if model_type != "albert":
        raise QajaxError(f"{source}: model_type is {model_type!r}, and only 'albert' is supported.")
    if config.get("position_embedding_type", "absolute") != "absolute":
        raise QajaxError(f"{source}: only absolute position embeddings are supported.")
    # No fallbacks: transformers' defaults are the sizes of albert-xxlarge.
    faults = [f"{key} is missing." for key in (*_CONFIG_KEYS.values(), "hidden_act") if key not in config]
    faults += [
        f"{key} must be a positive whole number."
        for key in _DEPTH_KEYS
        if type(config.get(key)) is not int or config[key] < 1
    ]
    if faults:
        raise QajaxError(fault_list(source, faults))
    return config
