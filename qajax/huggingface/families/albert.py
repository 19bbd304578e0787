"""ALBERT is BERT with a narrow embedding, and with blocks that are shared across depths.

transformers arranges the blocks in `num_hidden_groups` groups of `inner_group_num`. Each of `num_hidden_layers` steps
runs all the blocks of one group.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

from qajax.huggingface.families.bert import Bert
from qajax.huggingface.families.family import HubConfig

_DEPTH_KEYS = ("num_hidden_layers", "num_hidden_groups", "inner_group_num")


class Albert(Bert):
    model_type, class_prefix, tensor_prefix = "albert", "Albert", "albert"
    config_keys = Bert.config_keys | {"embedding_width": "embedding_size"}
    defaults: ClassVar[dict[str, Any]] = {}
    minimums = Bert.minimums | dict.fromkeys(_DEPTH_KEYS, 1)
    layers = Bert.layers | {
        "encoder/embeddings/projection": "encoder.embedding_hidden_mapping_in",
        "pooler": "pooler",
        "relevance/dense": "pooler",
    }
    block_layers: ClassVar[dict[str, str]] = {
        "attention/query": "attention.query",
        "attention/key": "attention.key",
        "attention/value": "attention.value",
        "attention/output": "attention.dense",
        "attention_norm": "attention.LayerNorm",
        "ffn": "ffn",
        "ffn_output": "ffn_output",
        "ffn_norm": "full_layer_layer_norm",
    }

    def blocks(self, config: HubConfig) -> list[int]:
        """Returns the block that runs at each depth. Step i runs the blocks of group floor(i * groups / steps)."""
        steps, groups, per_group = (config[key] for key in _DEPTH_KEYS)
        return [step * groups // steps * per_group + inner for step in range(steps) for inner in range(per_group)]

    def depth_keys(self, blocks: Sequence[int]) -> dict[str, int]:
        count = len(set(blocks))
        for per_group in range(1, count + 1):
            keys = dict(zip(_DEPTH_KEYS, (len(blocks) // per_group, count // per_group, per_group), strict=True))
            if self.blocks(keys) == list(blocks):
                return keys
        return dict(zip(_DEPTH_KEYS, (len(blocks), len(blocks), 1), strict=True))

    def block_name(self, number: int, config: HubConfig) -> str:
        group, inner = divmod(number, config["inner_group_num"])
        return f"encoder.albert_layer_groups.{group}.albert_layers.{inner}"
