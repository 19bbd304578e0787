"""What transformers calls each of our parameters, in each family of encoders."""

from qajax.models.encoders.bert import FamilyName

_EMBEDDINGS = {
    "encoder/embeddings/word": "embeddings.word_embeddings",
    "encoder/embeddings/position": "embeddings.position_embeddings",
    "encoder/embeddings/segment": "embeddings.token_type_embeddings",
    "encoder/embeddings/norm": "embeddings.LayerNorm",
}
_ALBERT_LAYERS = _EMBEDDINGS | {
    "encoder/embeddings/projection": "encoder.embedding_hidden_mapping_in",
    "pooler": "pooler",
    "heads/span": "qa_outputs",
}
_BERT_LAYERS = _EMBEDDINGS | {
    "encoder/embeddings/projection": "embeddings_project",
    "pooler": "pooler.dense",
    "heads/span": "qa_outputs",
}
_ALBERT_BLOCK = {
    "attention/query": "attention.query",
    "attention/key": "attention.key",
    "attention/value": "attention.value",
    "attention/output": "attention.dense",
    "attention_norm": "attention.LayerNorm",
    "ffn": "ffn",
    "ffn_output": "ffn_output",
    "ffn_norm": "full_layer_layer_norm",
}
_BERT_BLOCK = {
    "attention/query": "attention.self.query",
    "attention/key": "attention.self.key",
    "attention/value": "attention.self.value",
    "attention/output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "ffn": "intermediate.dense",
    "ffn_output": "output.dense",
    "ffn_norm": "output.LayerNorm",
}
_LEAVES = {"kernel": "weight", "embedding": "weight", "scale": "weight", "bias": "bias"}


def tensor_name(path: str, family: FamilyName, per_group: int = 1) -> str | None:
    """Without the family's prefix; None if transformers has no such weight. Only ALBERT has groups of blocks."""
    layer, _, leaf = path.rpartition("/")
    if layer.startswith("encoder/block_"):
        block, _, inside = layer.removeprefix("encoder/block_").partition("/")
        if family != "albert":
            return f"encoder.layer.{block}.{_BERT_BLOCK[inside]}.{_LEAVES[leaf]}"
        group, inner = divmod(int(block), per_group)
        return f"encoder.albert_layer_groups.{group}.albert_layers.{inner}.{_ALBERT_BLOCK[inside]}.{_LEAVES[leaf]}"
    layers = _ALBERT_LAYERS if family == "albert" else _BERT_LAYERS
    return f"{layers[layer]}.{_LEAVES[leaf]}" if layer in layers and leaf in _LEAVES else None


def current_name(stored: str, family: FamilyName) -> str:
    """A checkpoint's name as `tensor_name` spells it. The oldest keep TensorFlow's names for a norm's weights."""
    name = stored.removeprefix(f"{family}.")
    return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")
