"""Reads transformers' GPT and GPT-2 checkpoints into qajax's config, parameters and tokenizer."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from qajax.config import validate
from qajax.data.tokenizers.bpe import BytePairTokenizer, BytePairVariant
from qajax.data.tokenizers.subwords import TOKENIZER_FILE
from qajax.errors import QajaxError, fault_list, first_line, quoted
from qajax.files.reading import read_json, read_text
from qajax.huggingface.configs import DECODER_TYPES, stored_config
from qajax.huggingface.encoders import cut_tensors
from qajax.huggingface.families.family import ACTIVATIONS, Tensor
from qajax.huggingface.hub import Snapshot, read_tensors
from qajax.models.gpt import DecoderConfig

_CONFIG_KEYS = {
    "vocab_size": "vocab_size",
    "max_positions": "n_positions",
    "width": "n_embd",
    "depth": "n_layer",
    "heads": "n_head",
    "norm_epsilon": "layer_norm_epsilon",
    "dropout": "resid_pdrop",
    "embedding_dropout": "embd_pdrop",
    "attention_dropout": "attn_pdrop",
    "init_std": "initializer_range",
}
_REQUIRED = {
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
    "tie_word_embeddings": True,
}
_TABLES = {
    "openai-gpt": {"word": "tokens_embed", "position": "positions_embed"},
    "gpt2": {"word": "wte", "position": "wpe"},
}
_FUSED = ("attention/query", "attention/key", "attention/value")
_BLOCK = dict.fromkeys(_FUSED, "attn.c_attn") | {
    "attention/output": "attn.c_proj",
    "attention_norm": "ln_1",
    "ffn": "mlp.c_fc",
    "ffn_output": "mlp.c_proj",
    "ffn_norm": "ln_2",
}
# These tensors are ignored: the tied output layer, other tasks' heads, and buffers that older transformers saved.
_NOT_NEEDED = re.compile(r"^(lm_head|score|multiple_choice_head)\.|^position_ids|\.attn\.(masked_)?bias$")


def read_decoder_config(snapshot: Snapshot) -> DecoderConfig:
    source, theirs = f"{snapshot.name}/config.json", _read_config(snapshot)
    faults = [f"{key} is missing." for key in _CONFIG_KEYS.values() if key not in theirs]
    faults += [
        f"{key} must be {str(value).lower()}." for key, value in _REQUIRED.items() if theirs.get(key, value) != value
    ]
    if faults:
        raise QajaxError(fault_list(source, faults))
    ours = {name: theirs[key] for name, key in _CONFIG_KEYS.items()}
    ours["ffn_width"] = theirs.get("n_inner") or (4 * ours["width"] if type(ours["width"]) is int else 1)
    # GPT and GPT-2 blocks have the same tensor names and shapes, so only `model_type` tells pre-norm from post-norm.
    if theirs["model_type"] == "gpt2":
        activation = str(theirs.get("activation_function", "gelu_new"))
        ours |= {"norm": "pre", "activation": ACTIVATIONS.get(activation, activation)}
    else:
        activation = theirs.get("afn", "gelu")
        ours |= {"norm": "post", "activation": "gelu_tanh" if activation == "gelu" else activation}
    return validate(DecoderConfig, ours, source)


def read_decoder_weights(snapshot: Snapshot, wanted: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Returns the checkpoint's weights, keyed by qajax's parameter paths. `wanted` gives each path's shape."""
    model_type = _read_config(snapshot)["model_type"]
    tensors = {name.removeprefix("transformer."): tensor for name, tensor in read_tensors(snapshot).items()}
    places = {path: tensor for path in wanted if (tensor := _tensor(path, model_type))}
    # Unlike PyTorch's linear layers, GPT's kernels are stored as [inputs, outputs] already.
    shapes = {path: wanted[path].shape for path in places}
    weights = cut_tensors(snapshot, tensors, places, shapes, -1, lambda name: bool(_NOT_NEEDED.search(name)))
    return {path: np.array(leaf, np.float32, order="C") for path, leaf in weights.items()}


def read_byte_pairs(folder: Path) -> BytePairTokenizer:
    """Reads a BPE tokenizer from `tokenizer.json`, or from the `vocab.json` and `merges.txt` of older checkpoints."""
    file = next((folder / name for name in (TOKENIZER_FILE, "merges.txt") if (folder / name).is_file()), None)
    if file is None:
        raise QajaxError(f"{folder}: holds no tokenizer: neither {TOKENIZER_FILE} nor merges.txt.")
    try:
        if file.name == TOKENIZER_FILE:
            return BytePairTokenizer(read_text(file))
        kind: BytePairVariant = "bytes" if read_json(folder / "config.json")["model_type"] == "gpt2" else "lowercase"
        lines = read_text(file).replace("\r\n", "\n").split("\n")
        merges = [line.split(" ") for line in lines if line and not line.startswith("#version")]
        return BytePairTokenizer.from_tables(kind, read_json(folder / "vocab.json"), merges)
    except QajaxError:
        raise
    except Exception as error:  # `tokenizers` raises bare Exceptions.
        raise QajaxError(f"{file}: not a usable tokenizer: {first_line(error)}") from error


def _read_config(snapshot: Snapshot) -> dict[str, Any]:
    config = stored_config(snapshot)
    if (model_type := config.get("model_type")) not in DECODER_TYPES:
        raise QajaxError(
            f"{snapshot.name}/config.json: model_type is {quoted(model_type)}, but a gpt model starts from "
            f"{' or '.join(DECODER_TYPES)}."
        )
    return config


def _tensor(path: str, model_type: str) -> Tensor | None:
    """Returns the tensor that holds a parameter, if there is one. Query, key and value are thirds of a fused one."""
    *layer, leaf = path.split("/")
    suffix = "bias" if leaf == "bias" else "weight"
    match layer:
        case ["decoder", "embeddings", table] if table in _TABLES[model_type]:
            return Tensor(f"{_TABLES[model_type][table]}.weight")
        case ["decoder", "norm"]:
            return Tensor(f"ln_f.{suffix}")
        case ["decoder", block, *parts] if block.startswith("block_"):
            inside = "/".join(parts)
            name = f"h.{block.removeprefix('block_')}.{_BLOCK[inside]}.{suffix}"
            return Tensor(name, _FUSED.index(inside), len(_FUSED)) if inside in _FUSED else Tensor(name)
    return None
