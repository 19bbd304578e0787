"""Computes GPT's pre-training loss in PyTorch, with a randomly initialized model from transformers."""

from typing import Any

import torch
from torch.nn.functional import cross_entropy

from qajax.models.gpt import DecoderConfig


class TorchLanguageModel(torch.nn.Module):
    def __init__(self, sizes: DecoderConfig) -> None:
        # GPT-2's class does the same arithmetic in another order, and unlike GPT's it has fused attention.
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        config = GPT2Config(vocab_size=sizes.vocab_size, n_embd=sizes.width, n_layer=sizes.depth, n_head=sizes.heads)
        self.model = GPT2LMHeadModel(config)

    def forward(self, batch: Any) -> torch.Tensor:
        logits = self.model(batch.token_ids[:, :-1], use_cache=False).logits
        return cross_entropy(logits.flatten(0, 1), batch.token_ids[:, 1:].flatten())
