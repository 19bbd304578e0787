"""Tiny models of each family of encoders, with random weights."""

import json
from dataclasses import replace

import jax
import numpy as np
import toy

from qajax.huggingface.encoders import read_encoder_config
from qajax.huggingface.hub import Snapshot
from qajax.kinds import kind_of

BERT = {key: value for key, value in toy.CONFIG.items() if key != "embedding_size" and "group" not in key}
CONFIGS = {
    "bert": BERT,
    "xlm-roberta": BERT | {"pad_token_id": 1},
    "distilbert": BERT
    | {"dim": 32, "n_heads": 2, "n_layers": 2, "hidden_dim": 48, "activation": "gelu"}
    | {"dropout": 0.1, "attention_dropout": 0.1},
    "modernbert": BERT
    | {"num_hidden_layers": 3, "hidden_activation": "gelu", "local_attention": 8}
    | dict.fromkeys(("mlp_dropout", "attention_dropout", "embedding_dropout"), 0.1)
    | dict.fromkeys(("attention_bias", "mlp_bias", "norm_bias"), False),
    "deberta-v2": BERT
    | {"relative_attention": True, "position_buckets": 8, "pos_att_type": "p2c|c2p", "position_biased_input": False}
    | {"share_att_key": True, "norm_rel_ebd": "layer_norm", "conv_kernel_size": 3, "type_vocab_size": 0},
}


def encoder_of(folder, family, **changes):
    (folder / "config.json").write_text(json.dumps(CONFIGS[family] | {"model_type": family} | changes))
    return read_encoder_config(Snapshot("toy", folder, None))


def random_model(folder, family, model):
    settings = model.config.model.model_copy(update={"encoder": encoder_of(folder, family)})
    config, rng = model.config.model_copy(update={"model": settings}), np.random.default_rng(0)

    def draw(path, leaf):
        return np.float32(rng.normal(path[-1].key == "scale", 0.1, leaf.shape))

    return replace(
        model, config=config, params=jax.tree.map_with_path(draw, kind_of(config).param_shapes(config.model))
    )
