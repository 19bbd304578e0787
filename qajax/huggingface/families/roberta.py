"""RoBERTa is BERT with positions that do not count from 0."""

from qajax.huggingface.families.bert import Bert, HubConfig


class Roberta(Bert):
    model_type, class_prefix = "roberta", "Roberta"
    minimums = Bert.minimums | {"pad_token_id": 0}

    def first_position(self, config: HubConfig) -> int:
        return config["pad_token_id"] + 1
