"""transformers' `config.json` for ALBERT, BERT, RoBERTa and ELECTRA. It loads no JAX."""

from collections.abc import Mapping
from typing import Any

from qajax.errors import QajaxError, fault_list, quoted
from qajax.files import read_json
from qajax.huggingface.hub import Snapshot

ARCHITECTURES = {"albert": "Albert", "bert": "Bert", "roberta": "Roberta", "electra": "Electra"}
DECODER_TYPES = ("openai-gpt", "gpt2")
CONFIG_KEYS = {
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
ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "relu": "relu"}
_BERT_NORM_EPSILON = 1e-12


def is_decoder(snapshot: Snapshot) -> bool:
    config = read_json(snapshot.folder / "config.json")
    return isinstance(config, dict) and config.get("model_type") in DECODER_TYPES


def first_position(config: Mapping[str, Any]) -> int:
    """RoBERTa numbers its tokens from just above its padding token."""
    return config["pad_token_id"] + 1 if config["model_type"] == "roberta" else 0


def block_order(config: Mapping[str, Any]) -> list[int]:
    """Step i runs every block of group floor(i * groups / steps), in turn."""
    steps, groups, per_group = (config[key] for key in _DEPTH_KEYS)
    return [step * groups // steps * per_group + inner for step in range(steps) for inner in range(per_group)]


def read_config(snapshot: Snapshot) -> dict[str, Any]:
    """In ALBERT's terms, which are the most general: the others have a group for each layer."""
    source, families = f"{snapshot.name}/config.json", tuple(ARCHITECTURES)
    config = read_json(snapshot.folder / "config.json")
    family = config.get("model_type") if isinstance(config, dict) else None
    if family not in families:
        raise QajaxError(f"{source}: model_type is {quoted(family)}, but must be one of {', '.join(families)}.")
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
    faults = [f"{key} is missing." for key in {*CONFIG_KEYS.values(), "hidden_act", *least} - set(config)]
    faults += [
        f"{key} must be a whole number of at least {lowest}."
        for key, lowest in least.items()
        if key in config and (type(config[key]) is not int or config[key] < lowest)
    ]
    if faults:
        raise QajaxError(fault_list(source, sorted(faults)))
    return config
