"""Writes an encoder, span head and tokenizer as files that transformers' `AutoModelForQuestionAnswering` loads."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import tokenizers

from qajax.data.tokenizers.subwords import TOKENIZER_FILE, SubwordTokenizer
from qajax.huggingface.families import FAMILIES
from qajax.huggingface.families.bert import HubConfig
from qajax.models.encoders.bert import EncoderConfig
from qajax.outputs import write_json
from qajax.params import Params, by_path

FILES = ("model.safetensors", "config.json", TOKENIZER_FILE, "tokenizer_config.json")

_ACTIVATIONS = {"gelu": "gelu", "gelu_tanh": "gelu_new", "relu": "relu"}
_BLOCK = re.compile(r"encoder/block_\d+/")


def write_checkpoint(folder: Path, encoder: EncoderConfig, params: Params, tokenizer: SubwordTokenizer) -> None:
    weights_file, config_file, _, tokenizer_config_file = (folder / name for name in FILES)
    family = FAMILIES[encoder.family]
    backend = tokenizers.Tokenizer.from_str(tokenizer.definition)
    special = _special_tokens(backend, tokenizer)

    config = {theirs: getattr(encoder, ours) for ours, theirs in family.config_keys.items()}
    config |= {
        "model_type": encoder.family,
        "architectures": [f"{family.class_prefix}ForQuestionAnswering"],
        "hidden_act": _ACTIVATIONS[encoder.activation],
        "max_position_embeddings": encoder.first_position + encoder.max_positions,
        **family.depth_keys(encoder.blocks),
        "pad_token_id": encoder.first_position - 1
        if encoder.first_position
        else backend.token_to_id(special["pad_token"]),
    }
    write_json(config_file, config)
    safetensors.numpy.save_file(_tensors(encoder, params, config), weights_file, metadata={"format": "pt"})
    tokenizer.save(folder)
    settings = {
        # A family's own class would rebuild parts of the tokenizer, and ALBERT's would leave out the segment ids.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "token_type_ids", "attention_mask"],
        "model_max_length": encoder.max_positions,
        "split_special_tokens": True,
    }
    write_json(tokenizer_config_file, settings | special)


def _tensors(encoder: EncoderConfig, params: Params, config: HubConfig) -> dict[str, np.ndarray]:
    family, leaves, tensors = FAMILIES[encoder.family], by_path(params), {}
    sources = {path: path for path in leaves if not _BLOCK.match(path)}
    for ours, theirs in zip(encoder.blocks, family.blocks(config), strict=True):
        block = [path for path in leaves if path.startswith(f"encoder/block_{ours}/")]
        sources |= {_BLOCK.sub(f"encoder/block_{theirs}/", path): path for path in block}
    for path, source in sources.items():
        if name := family.tensor_name(path, config):
            leaf = np.asarray(leaves[source], np.float32)
            # safetensors ignores an array's strides, so it would scramble a transposed view.
            tensor = np.ascontiguousarray(leaf.T if path.endswith("/kernel") else leaf)
            tensors[name if path.startswith("heads/") else f"{encoder.family}.{name}"] = tensor
    return tensors


def _special_tokens(backend: tokenizers.Tokenizer, tokenizer: SubwordTokenizer) -> dict[str, Any]:
    layout = tokenizer.layout
    # Padding is masked, so any token will do if the vocabulary has no padding token.
    tokens = {"cls": backend.id_to_token(layout.before[0]), "pad": backend.id_to_token(0)}
    for role in ("sep", "pad", "unk", "mask"):
        spellings = (f"<{role}>", f"[{role.upper()}]", *(["</s>"] if role == "sep" else []))
        if known := [each for each in spellings if backend.token_to_id(each) is not None]:
            tokens[role] = known[0]
    return {f"{role}_token": token for role, token in tokens.items()}
