"""BERT's config keys and tensor names. The families with its architecture subclass `Bert`."""

from typing import Any, ClassVar

from qajax.huggingface.families.family import Family, HubConfig, Settings


class Bert(Family):
    model_type, class_prefix, tensor_prefix = "bert", "Bert", "bert"
    config_keys: ClassVar[dict[str, str]] = {
        "vocab_size": "vocab_size",
        "max_positions": "max_position_embeddings",
        "segment_types": "type_vocab_size",
        "embedding_width": "hidden_size",
        "width": "hidden_size",
        "heads": "num_attention_heads",
        "ffn_width": "intermediate_size",
        "activation": "hidden_act",
        "norm_epsilon": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
        "init_std": "initializer_range",
    }
    defaults: ClassVar[dict[str, Any]] = {"layer_norm_eps": 1e-12}  # Google's own configs predate this key.
    minimums: ClassVar[dict[str, int]] = {"max_position_embeddings": 1, "hidden_size": 1, "num_hidden_layers": 1}
    layers: ClassVar[dict[str, str]] = {
        "encoder/embeddings/word": "embeddings.word_embeddings",
        "encoder/embeddings/position": "embeddings.position_embeddings",
        "encoder/embeddings/segment": "embeddings.token_type_embeddings",
        "encoder/embeddings/norm": "embeddings.LayerNorm",
        "pooler": "pooler.dense",
        "heads/span": "qa_outputs",
        "relevance/dense": "pooler.dense",
        "relevance/output": "classifier",
    }
    relevance_activation = "tanh"
    block_prefix = "encoder.layer"
    block_layers: ClassVar[dict[str, str]] = {
        "attention/query": "attention.self.query",
        "attention/key": "attention.self.key",
        "attention/value": "attention.self.value",
        "attention/output": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "ffn": "intermediate.dense",
        "ffn_output": "output.dense",
        "ffn_norm": "output.LayerNorm",
    }

    def required(self, config: HubConfig) -> dict[str, Any]:
        return super().required(config) | {"position_embedding_type": "absolute"}

    def settings(self, config: HubConfig) -> Settings:
        first = self.first_position(config)
        positions = {"first_position": first, "max_positions": config["max_position_embeddings"] - first}
        return super().settings(config) | positions

    def hub_config(self, settings: Settings) -> dict[str, Any]:
        rows = settings["first_position"] + settings["max_positions"]
        return super().hub_config(settings) | {"max_position_embeddings": rows}
