"""Reads transformers' GPT and GPT-2 checkpoints into qajax's config, parameters and tokenizer."""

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
from qajax.huggingface.families.family import ACTIVATIONS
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
_NOT_NEEDED = ("lm_head.", "score.", "multiple_choice_head.", "position_ids")
_MASKS = (".attn.bias", ".attn.masked_bias")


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
    weights, faults, used = {}, [], set()
    for path, target in wanted.items():
        name, third = _tensor_name(path, model_type)
        if name is None:
            continue
        used.add(name)
        shape = target.shape if third is None else (*target.shape[:-1], 3 * target.shape[-1])
        if name not in tensors:
            faults.append(f"the weight {name} is missing.")
        elif tensors[name].shape != shape:
            faults.append(f"{name} has the shape {tensors[name].shape}, but the config implies {shape}.")
        else:
            # Unlike PyTorch's linear layers, GPT's kernels are stored as [inputs, outputs] already.
            tensor = tensors[name] if third is None else np.split(tensors[name], 3, axis=-1)[third]
            weights[path] = np.array(tensor, np.float32, order="C")
    unused = [name for name in tensors if not (name in used or name.startswith(_NOT_NEEDED) or name.endswith(_MASKS))]
    if faults := faults + [f"the weight {name} is unused." for name in unused]:
        raise QajaxError(fault_list(snapshot.name, list(dict.fromkeys(faults))))
    return weights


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


def _tensor_name(path: str, model_type: str) -> tuple[str | None, int | None]:
    """Returns transformers' name for a parameter (None if it has none), and which third of that tensor to take.

    Query, key and value are each a third of one fused tensor. For any other parameter, the third is None.
    """
    *layer, leaf = path.split("/")
    suffix = "bias" if leaf == "bias" else "weight"
    match layer:
        case ["decoder", "embeddings", table] if table in _TABLES[model_type]:
            return f"{_TABLES[model_type][table]}.weight", None
        case ["decoder", "norm"]:
            return f"ln_f.{suffix}", None
        case ["decoder", block, *parts] if block.startswith("block_"):
            inside = "/".join(parts)
            name = f"h.{block.removeprefix('block_')}.{_BLOCK[inside]}.{suffix}"
            return name, _FUSED.index(inside) if inside in _FUSED else None
    return None, None
