"""ALBERT, BERT, RoBERTa and ELECTRA checkpoints from transformers, as our config and our parameters."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np

from qajax.config import validate
from qajax.errors import QajaxError, fault_list
from qajax.files import read_json
from qajax.models.encoder import EncoderConfig, Family
from qajax.pretrained.hub import Snapshot, read_tensors
from qajax.pretrained.names import current_name, tensor_name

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
_BERT_NORM_EPSILON = 1e-12

# Heads, which a model takes only if it has a use for them, and index buffers that older versions of transformers saved.
_NOT_NEEDED = (
    "pooler.",
    "qa_outputs.",
    "predictions.",
    "sop_classifier.",
    "classifier.",
    "cls.",
    "lm_head.",
    "discriminator_predictions.",
    "generator_predictions.",
    "generator_lm_head.",
    "embeddings_project.",  # Google's full-width ELECTRAs carry one that they never use.
    "embeddings.position_ids",
    "embeddings.token_type_ids",
)


def read_encoder_config(snapshot: Snapshot) -> EncoderConfig:
    theirs = _read_config(snapshot)
    ours = {name: theirs[key] for name, key in _CONFIG_KEYS.items()}
    ours["family"], ours["blocks"] = theirs["model_type"], _blocks(theirs)
    ours["activation"] = _ACTIVATIONS.get(str(theirs["hidden_act"]), theirs["hidden_act"])
    if ours["family"] == "roberta":
        ours["first_position"] = theirs["pad_token_id"] + 1
        ours["max_positions"] -= ours["first_position"]
    return validate(EncoderConfig, ours, f"{snapshot.name}/config.json")


def read_weights(snapshot: Snapshot, encoder: EncoderConfig, wanted: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The checkpoint's weights by our paths. `wanted` gives each path's shape; only a whole head may be absent.

    A second encoder, and a block that was untied from one of the checkpoint's, start as copies.
    """
    config = _read_config(snapshot)
    family, stored = config["model_type"], _blocks(config)
    origins = {ours: theirs for ours, theirs in zip(encoder.blocks, stored, strict=False) if ours not in stored}
    tensors = {current_name(name, family): tensor for name, tensor in read_tensors(snapshot).items()}
    layers = {name.rpartition(".")[0] for name in tensors}
    weights, faults, used = {}, [], set()
    for path, target in wanted.items():
        source = path.removeprefix("sketchy/")
        for copy, origin in origins.items():
            source = source.replace(f"encoder/block_{copy}/", f"encoder/block_{origin}/")
        name = tensor_name(source, family, config["inner_group_num"])
        if name is None or name not in tensors:
            if name and (source.startswith("encoder/") or name.rpartition(".")[0] in layers):
                faults.append(f"the weight {name} is missing.")
            continue
        used.add(name)
        # PyTorch stores a linear layer as [outputs, inputs].
        weights[path] = np.array(tensors[name].T if path.endswith("/kernel") else tensors[name], np.float32, order="C")
        if weights[path].shape != target.shape:
            faults.append(f"{name} has the shape {weights[path].shape}, but the config implies {target.shape}.")
    faults += [
        f"the weight {name} is unused." for name in tensors if not (name in used or name.startswith(_NOT_NEEDED))
    ]
    if faults:
        raise QajaxError(fault_list(snapshot.name, list(dict.fromkeys(faults))))
    return weights


def _blocks(config: Mapping[str, Any]) -> list[int]:
    """Step i runs every block of group floor(i * groups / steps), in turn."""
    steps, groups, per_group = (config[key] for key in _DEPTH_KEYS)
    return [step * groups // steps * per_group + inner for step in range(steps) for inner in range(per_group)]


def _read_config(snapshot: Snapshot) -> dict[str, Any]:
    """In ALBERT's terms, which are the most general: the others have a group for each layer."""
    source, families = f"{snapshot.name}/config.json", get_args(Family)
    config = read_json(snapshot.folder / "config.json")
    family = config.get("model_type") if isinstance(config, dict) else None
    if family not in families:
        raise QajaxError(f"{source}: model_type is {family!r}, but must be one of {', '.join(families)}.")
    if config.get("position_embedding_type", "absolute") != "absolute":
        raise QajaxError(f"{source}: only absolute position embeddings are supported.")
    if config.get("is_decoder"):
        raise QajaxError(f"{source}: is_decoder is true, but a reader needs an encoder that looks both ways.")

    # No size has a fallback: transformers' defaults for ALBERT are those of albert-xxlarge.
    least = {"max_position_embeddings": 1, "hidden_size": 1, "num_hidden_layers": 1}
    if family == "albert":
        least |= {"num_hidden_groups": 1, "inner_group_num": 1}
    else:
        config.setdefault("layer_norm_eps", _BERT_NORM_EPSILON)  # Google's own configs predate the key.
        config |= {"num_hidden_groups": config.get("num_hidden_layers"), "inner_group_num": 1}
    if family in ("bert", "roberta"):
        config["embedding_size"] = config.get("hidden_size")
    if family == "roberta":
        least["pad_token_id"] = 0
    faults = [f"{key} is missing." for key in {*_CONFIG_KEYS.values(), "hidden_act", *least} - set(config)]
    faults += [
        f"{key} must be a whole number of at least {lowest}."
        for key, lowest in least.items()
        if key in config and (type(config[key]) is not int or config[key] < lowest)
    ]
    if faults:
        raise QajaxError(fault_list(source, sorted(faults)))
    return config
