"""RoBERTa is BERT with positions that do not count from 0. XLM-RoBERTa and CamemBERT are the same network."""

from typing import Any

from qajax.huggingface.families.bert import Bert
from qajax.huggingface.families.family import HubConfig, Settings


class Roberta(Bert):
    model_type, class_prefix, tensor_prefix = "roberta", "Roberta", "roberta"
    minimums = Bert.minimums | {"pad_token_id": 0}
    layers = Bert.layers | {"relevance/dense": "classifier.dense", "relevance/output": "classifier.out_proj"}

    def first_position(self, config: HubConfig) -> int:
        return config["pad_token_id"] + 1

    def hub_config(self, settings: Settings) -> dict[str, Any]:
        return super().hub_config(settings) | {"pad_token_id": settings["first_position"] - 1}


class XlmRoberta(Roberta):
    model_type, class_prefix = "xlm-roberta", "XLMRoberta"


class Camembert(Roberta):
    model_type, class_prefix = "camembert", "Camembert"
