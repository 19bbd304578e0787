"""Maps BERT's config keys and tensor names between transformers and qajax. Other families subclass `Bert`."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

HubConfig = Mapping[str, Any]
"""The contents of a `config.json`."""

_LEAVES = {"kernel": "weight", "embedding": "weight", "scale": "weight", "bias": "bias"}


class Bert:
    model_type = "bert"
    class_prefix = "Bert"
    """The prefix of the family's class names in transformers, as in `BertForQuestionAnswering`."""

    config_keys: ClassVar[dict[str, str]] = {
        "vocab_size": "vocab_size",
        "max_positions": "max_position_embeddings",
        "segment_types": "type_vocab_size",
        "embedding_width": "hidden_size",
        "width": "hidden_size",
        "heads": "num_attention_heads",
        "ffn_width": "intermediate_size",
        "norm_epsilon": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
        "init_std": "initializer_range",
    }
    """The key in `config.json` for each field of `EncoderConfig` that is copied as it is."""
    defaults: ClassVar[dict[str, Any]] = {"layer_norm_eps": 1e-12}
    """Values for keys that a config may lack. Google's own configs predate `layer_norm_eps`."""
    minimums: ClassVar[dict[str, int]] = {"max_position_embeddings": 1, "hidden_size": 1, "num_hidden_layers": 1}
    """The lowest value of each integer key that qajax computes with before the rest of the config is validated."""

    layers: ClassVar[dict[str, str]] = {
        "encoder/embeddings/word": "embeddings.word_embeddings",
        "encoder/embeddings/position": "embeddings.position_embeddings",
        "encoder/embeddings/segment": "embeddings.token_type_embeddings",
        "encoder/embeddings/norm": "embeddings.LayerNorm",
        "pooler": "pooler.dense",
        "heads/span": "qa_outputs",
    }
    """transformers' name for each layer outside the blocks, by qajax's path."""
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
    unused_tensors: tuple[str, ...] = (
        "pooler.",
        "qa_outputs.",
        "classifier.",
        "cls.",
        "lm_head.",
        "predictions.",
        "sop_classifier.",
        "discriminator_predictions.",
        "generator_predictions.",
        "generator_lm_head.",
        "embeddings_project.",  # Google's full-width ELECTRAs carry a projection that they never use.
        "embeddings.position_ids",
        "embeddings.token_type_ids",
    )
    """Prefixes of tensors that a model may leave unread: any family's heads, and buffers that old versions saved."""

    def first_position(self, config: HubConfig) -> int:
        """Returns the row of the position table that a sequence's first token uses."""
        return 0

    def blocks(self, config: HubConfig) -> list[int]:
        """Returns the number of the block that runs at each depth."""
        return list(range(config["num_hidden_layers"]))

    def depth_keys(self, blocks: Sequence[int]) -> dict[str, int]:
        """Returns the keys of `config.json` that describe a model with these blocks. It is the inverse of `blocks`.

        Where transformers cannot share blocks in the same way, the keys describe a separate copy at each depth.
        """
        return {"num_hidden_layers": len(blocks)}

    def block_name(self, number: int, config: HubConfig) -> str:
        return f"encoder.layer.{number}"

    def tensor_name(self, path: str, config: HubConfig) -> str | None:
        """Returns transformers' name for a parameter, without the `model_type` prefix, or None if it has none."""
        layer, _, leaf = path.rpartition("/")
        if layer.startswith("encoder/block_"):
            number, _, inside = layer.removeprefix("encoder/block_").partition("/")
            return f"{self.block_name(int(number), config)}.{self.block_layers[inside]}.{_LEAVES[leaf]}"
        return f"{self.layers[layer]}.{_LEAVES[leaf]}" if layer in self.layers and leaf in _LEAVES else None

    def normalized_name(self, stored: str) -> str:
        """Returns a stored tensor's name as `tensor_name` spells it. The oldest checkpoints use TensorFlow's names."""
        name = stored.removeprefix(f"{self.model_type}.")
        return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
