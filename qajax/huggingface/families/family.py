"""Defines `Family`, which maps config keys and tensor names between transformers and qajax, in both directions."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

HubConfig = Mapping[str, Any]
"""The contents of a `config.json`."""
Settings = dict[str, Any]
"""The fields of an `EncoderConfig`, as plain values."""

ACTIVATIONS = {
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "relu": "relu",
    "silu": "silu",
    "swish": "silu",
    "tanh": "tanh",
}
"""qajax's name for each of transformers' activations."""
_THEIR_ACTIVATIONS = {ours: theirs for theirs, ours in reversed(ACTIVATIONS.items())}
_LEAVES = {"kernel": "weight", "embedding": "weight", "scale": "weight", "bias": "bias"}


class Tensor(NamedTuple):
    """Where transformers keeps a parameter: in one of the equal parts of a tensor's outputs."""

    name: str
    part: int = 0
    parts: int = 1


class Family:
    model_type: str
    class_prefix: str
    """The prefix of the family's class names in transformers, as in `BertForQuestionAnswering`."""
    tensor_prefix: str
    """The prefix of the encoder's tensors in a model that also has a head."""
    config_keys: ClassVar[dict[str, str]]
    """The key in `config.json` for each field of the encoder's config that is copied, or only renamed."""
    depth_key = "num_hidden_layers"
    defaults: ClassVar[dict[str, Any]] = {}
    """Values for keys that a config may lack."""
    minimums: ClassVar[dict[str, int]]
    """The lowest value of each integer key that qajax computes with before the rest of the config is validated."""
    layers: ClassVar[dict[str, str]]
    """transformers' name for each layer outside the blocks, by qajax's path."""
    relevance_activation: str | None = None
    """The activation between the two layers of a cross-encoder's head, or None if qajax cannot read that head."""
    block_prefix: str
    block_layers: ClassVar[dict[str, str]]
    """transformers' name for each layer of a block. Layers with one name are parts of one tensor, in this order."""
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

    # From transformers

    def required(self, config: HubConfig) -> dict[str, Any]:
        """Returns the keys that would change the computation, each with the one value that qajax implements."""
        return {"is_decoder": False, "is_causal": False, "add_cross_attention": False, "quantization_config": None}

    def faults(self, config: HubConfig) -> list[str]:
        """Returns what else is wrong with a config that has the family's keys."""
        return []

    def settings(self, config: HubConfig) -> Settings:
        settings = {ours: config[theirs] for ours, theirs in self.config_keys.items()}
        settings |= {key: ACTIVATIONS[settings[key]] for key in settings if key.endswith("activation")}
        return settings | {"family": self.model_type, "blocks": self.blocks(config)}

    def first_position(self, config: HubConfig) -> int:
        """Returns the row of the position table that a sequence's first token uses."""
        return 0

    def blocks(self, config: HubConfig) -> list[int]:
        """Returns the number of the block that runs at each depth."""
        return list(range(config[self.depth_key]))

    # To transformers

    def hub_config(self, settings: Settings) -> dict[str, Any]:
        """Returns the `config.json` of a reader with this encoder. It is the inverse of `settings`."""
        config = {
            theirs: _THEIR_ACTIVATIONS[settings[ours]] if ours.endswith("activation") else settings[ours]
            for ours, theirs in self.config_keys.items()
        }
        names = {"model_type": self.model_type, "architectures": [f"{self.class_prefix}ForQuestionAnswering"]}
        return config | names | self.depth_keys(settings["blocks"])

    def depth_keys(self, blocks: Sequence[int]) -> dict[str, int]:
        """Returns the keys of `config.json` that describe a model with these blocks. It is the inverse of `blocks`.

        Where transformers cannot share blocks in the same way, the keys describe a separate copy at each depth.
        """
        return {self.depth_key: len(blocks)}

    # Tensors

    def block_name(self, number: int, config: HubConfig) -> str:
        return f"{self.block_prefix}.{number}"

    def tensor(self, path: str, config: HubConfig) -> Tensor | None:
        """Returns the tensor that holds a parameter, named without `tensor_prefix`, or None if there is none."""
        layer, _, leaf = path.rpartition("/")
        if layer.startswith("encoder/block_"):
            number, _, inside = layer.removeprefix("encoder/block_").partition("/")
            name = self.block_layers[inside]
            fused = [ours for ours, theirs in self.block_layers.items() if theirs == name]
            block = self.block_name(int(number), config)
            return Tensor(f"{block}.{name}.{_LEAVES[leaf]}", fused.index(inside), len(fused))
        return Tensor(f"{self.layers[layer]}.{_LEAVES[leaf]}") if layer in self.layers and leaf in _LEAVES else None

    def normalized_name(self, stored: str) -> str:
        """Returns a stored tensor's name as `tensor` spells it. The oldest checkpoints use TensorFlow's names."""
        name = stored.removeprefix(f"{self.tensor_prefix}.")
        return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
