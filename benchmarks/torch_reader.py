"""The same reader on transformers' ALBERT: the peer in the benchmarks and the reference in the parity tests."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from qajax.data.windows import WindowBatch


class TorchReader(torch.nn.Module):
    def __init__(self, albert: Any) -> None:
        super().__init__()
        self.albert = albert
        self.qa_outputs = torch.nn.Linear(albert.config.hidden_size, 2)
        self.verifier = torch.nn.Linear(albert.config.hidden_size, 2)

    def copy_heads(self, heads: Mapping[str, Any]) -> None:
        for layer, ours in ((self.qa_outputs, heads["span"]), (self.verifier, heads["answerability"])):
            layer.load_state_dict({"weight": torch.tensor(ours["kernel"].T), "bias": torch.tensor(ours["bias"])})

    def encode(self, batch: Any) -> torch.Tensor:
        inputs = {"input_ids": batch.token_ids, "token_type_ids": batch.segment_ids, "attention_mask": batch.is_token}
        return self.albert(**inputs).last_hidden_state

    def forward(self, batch: Any) -> torch.Tensor:
        states = self.encode(batch)
        start, end = self.qa_outputs(states).masked_fill(~batch.can_point[..., None], -torch.inf).unbind(-1)
        is_unanswerable = (batch.answer[:, 0] == 0).long()
        return (
            cross_entropy(start, batch.answer[:, 0])
            + cross_entropy(end, batch.answer[:, 1])
            + cross_entropy(self.verifier(states[:, 0]), is_unanswerable)
        ) / 3


def to_torch(batch: WindowBatch, device: str = "cpu") -> Any:
    arrays = (array.astype(np.int64) if array.dtype == np.int32 else array for array in batch)
    return WindowBatch(*(torch.from_numpy(array).to(device) for array in arrays))


def torch_trainer(albert: Any, device: str, bf16: bool) -> Callable[[list[WindowBatch]], None]:
    """A function that makes one update per batch, with clipping and fused AdamW, and waits for the last."""
    reader = TorchReader(albert).to(device).train()
    optimizer = torch.optim.AdamW(reader.parameters(), lr=3e-5, eps=1e-6, fused=True)

    def train(batches: list[WindowBatch]) -> None:
        for batch in batches:
            with torch.autocast(device, torch.bfloat16, enabled=bf16):
                loss = reader(to_torch(batch, device))
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(reader.parameters(), 1.0)
            optimizer.step()
        loss.item()

    return train
