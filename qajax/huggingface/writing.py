"""Writes an encoder, span head and tokenizer as files that transformers' `AutoModelForQuestionAnswering` loads."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import tokenizers

from qajax.data.tokenizers.subwords import TOKENIZER_FILE, SubwordTokenizer
from qajax.files.writing import write_json
from qajax.huggingface.families import FAMILIES
from qajax.huggingface.families.family import HubConfig
from qajax.models.encoders.encoder import EncoderConfig
from qajax.params import Params, by_path

FILES = ("model.safetensors", "config.json", TOKENIZER_FILE, "tokenizer_config.json")

_BLOCK = re.compile(r"encoder/block_\d+/")


def write_checkpoint(folder: Path, encoder: EncoderConfig, params: Params, tokenizer: SubwordTokenizer) -> None:
    weights_file, config_file, _, tokenizer_config_file = (folder / name for name in FILES)
    family = FAMILIES[encoder.family]
    backend = tokenizers.Tokenizer.from_str(tokenizer.definition)
    special = _special_tokens(backend, tokenizer)

    config = {"pad_token_id": backend.token_to_id(special["pad_token"])} | family.hub_config(encoder.model_dump())
    write_json(config_file, config)
    safetensors.numpy.save_file(_tensors(encoder, params, config), weights_file, metadata={"format": "pt"})
    tokenizer.save(folder)
    settings = {
        # A family's own class would rebuild parts of the tokenizer, and ALBERT's would leave out the segment ids.
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", *(["token_type_ids"] if encoder.segment_types else []), "attention_mask"],
        "model_max_length": encoder.max_positions,
        "split_special_tokens": True,
    }
    write_json(tokenizer_config_file, settings | special)


def _tensors(encoder: EncoderConfig, params: Params, config: HubConfig) -> dict[str, np.ndarray]:
    family, leaves = FAMILIES[encoder.family], by_path(params)
    parts: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    sources = {path: path for path in leaves if not _BLOCK.match(path)}
    for ours, theirs in zip(encoder.blocks, family.blocks(config), strict=True):
        block = [path for path in leaves if path.startswith(f"encoder/block_{ours}/")]
        sources |= {_BLOCK.sub(f"encoder/block_{theirs}/", path): path for path in block}
    for path, source in sources.items():
        if tensor := family.tensor(path, config):
            name = tensor.name if path.startswith("heads/") else f"{family.tensor_prefix}.{tensor.name}"
            leaf = np.asarray(leaves[source], np.float32)
            parts[name][tensor.part] = leaf.T if path.endswith("/kernel") else leaf
    # safetensors ignores an array's strides, so it would scramble a transposed one.
    return {
        name: np.ascontiguousarray(np.concatenate([found[part] for part in sorted(found)]))
        for name, found in parts.items()
    }


def _special_tokens(backend: tokenizers.Tokenizer, tokenizer: SubwordTokenizer) -> dict[str, Any]:
    layout = tokenizer.layout
    # Padding is masked, so any token will do if the vocabulary has no padding token.
    tokens = {"cls": backend.id_to_token(layout.before[0]), "pad": backend.id_to_token(0)}
    for role in ("sep", "pad", "unk", "mask"):
        spellings = (f"<{role}>", f"[{role.upper()}]", *(["</s>"] if role == "sep" else []))
        if known := [each for each in spellings if backend.token_to_id(each) is not None]:
            tokens[role] = known[0]
    return {f"{role}_token": token for role, token in tokens.items()}
