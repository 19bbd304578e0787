"""DistilBERT is BERT without segments, under other names.

`sinusoidal_pos_embds` says only how the position table was first filled. The checkpoint holds the table either way.
"""

from typing import Any, ClassVar

from qajax.huggingface.families.bert import Bert
from qajax.huggingface.families.family import HubConfig, Settings


class DistilBert(Bert):
    model_type, class_prefix, tensor_prefix = "distilbert", "DistilBert", "distilbert"
    config_keys: ClassVar[dict[str, str]] = {
        "vocab_size": "vocab_size",
        "embedding_width": "dim",
        "width": "dim",
        "heads": "n_heads",
        "ffn_width": "hidden_dim",
        "activation": "activation",
        "dropout": "dropout",
        "attention_dropout": "attention_dropout",
        "span_dropout": "qa_dropout",
        "init_std": "initializer_range",
    }
    depth_key = "n_layers"
    defaults: ClassVar[dict[str, Any]] = {"qa_dropout": 0.1}
    minimums: ClassVar[dict[str, int]] = {"max_position_embeddings": 1, "dim": 1, "n_layers": 1}
    layers = Bert.layers | {"relevance/dense": "pre_classifier"}
    relevance_activation = "relu"
    block_prefix = "transformer.layer"
    block_layers: ClassVar[dict[str, str]] = {
        "attention/query": "attention.q_lin",
        "attention/key": "attention.k_lin",
        "attention/value": "attention.v_lin",
        "attention/output": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "ffn": "ffn.lin1",
        "ffn_output": "ffn.lin2",
        "ffn_norm": "output_layer_norm",
    }
    unused_tensors = (*Bert.unused_tensors, "pre_classifier.", "vocab_")

    def required(self, config: HubConfig) -> dict[str, Any]:
        # transformers reads BERT's names for these keys as aliases, which would win.
        aliases = {"hidden_size": "dim", "num_attention_heads": "n_heads", "num_hidden_layers": "n_layers"}
        return super().required(config) | {alias: config[key] for alias, key in aliases.items()}

    def settings(self, config: HubConfig) -> Settings:
        return super().settings(config) | {"segment_types": 0, "norm_epsilon": 1e-12}
