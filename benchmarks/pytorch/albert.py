"""qajax's transformer reader in PyTorch: the peer in the benchmarks and the reference in the parity tests."""

from collections.abc import Mapping
from typing import Any

import torch
from torch.nn.functional import cross_entropy

from qajax.huggingface.families import FAMILIES
from qajax.models.encoders.bert import EncoderConfig


class TorchReader(torch.nn.Module):
    def __init__(self, body: Any) -> None:
        super().__init__()
        self.body = body
        self.qa_outputs = torch.nn.Linear(body.config.hidden_size, 2)
        self.verifier = torch.nn.Linear(body.config.hidden_size, 2)

    def copy_heads(self, heads: Mapping[str, Any]) -> None:
        for layer, ours in ((self.qa_outputs, heads["span"]), (self.verifier, heads["answerability"])):
            layer.load_state_dict({"weight": torch.tensor(ours["kernel"].T), "bias": torch.tensor(ours["bias"])})

    def encode(self, batch: Any) -> torch.Tensor:
        inputs = {"input_ids": batch.token_ids, "token_type_ids": batch.segment_ids, "attention_mask": batch.is_token}
        # RoBERTa finds a token's position by counting the ids that are not its padding.
        inputs["input_ids"] = batch.token_ids.masked_fill(~batch.is_token.bool(), self.body.config.pad_token_id)
        return self.body(**inputs).last_hidden_state

    def forward(self, batch: Any) -> torch.Tensor:
        states = self.encode(batch)
        start, end = self.qa_outputs(states).masked_fill(~batch.can_point[..., None], -torch.inf).unbind(-1)
        is_unanswerable = (batch.answer[:, 0] == 0).long()
        return (
            cross_entropy(start, batch.answer[:, 0])
            + cross_entropy(end, batch.answer[:, 1])
            + cross_entropy(self.verifier(states[:, 0]), is_unanswerable)
        ) / 3


def random_reader(sizes: EncoderConfig) -> TorchReader:
    from transformers import AutoConfig, AutoModel

    keys = {theirs: getattr(sizes, ours) for ours, theirs in FAMILIES[sizes.family].config_keys.items()}
    keys["max_position_embeddings"] += sizes.first_position
    config = AutoConfig.for_model(sizes.family, num_hidden_layers=len(sizes.blocks), **keys)
    return TorchReader(AutoModel.from_config(config, add_pooling_layer=False))
