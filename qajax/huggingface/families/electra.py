"""ELECTRA is BERT with an embedding that may be narrower than its blocks."""

from qajax.huggingface.families.bert import Bert


class Electra(Bert):
    model_type, class_prefix, tensor_prefix = "electra", "Electra", "electra"
    config_keys = Bert.config_keys | {"embedding_width": "embedding_size"}
    layers = Bert.layers | {
        "encoder/embeddings/projection": "embeddings_project",
        "relevance/dense": "classifier.dense",
        "relevance/output": "classifier.out_proj",
    }
    relevance_activation = "gelu"
