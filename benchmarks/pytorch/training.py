"""Trains any of the PyTorch models on qajax's batches."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch

from qajax.data.tokenizers.tokens import ReaderBatch


def to_torch(batch: ReaderBatch, device: str = "cpu") -> Any:
    def convert(array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array.astype(np.int64) if array.dtype == np.int32 else array).to(
            device, non_blocking=True
        )

    return jax.tree.map(convert, batch)


def torch_trainer(reader: torch.nn.Module, device: str, bf16: bool) -> Callable[[list[ReaderBatch]], None]:
    """Returns a function that makes one update per batch, with clipping and fused AdamW, and waits for the last."""
    reader.to(device).train()
    optimizer = torch.optim.AdamW(reader.parameters(), lr=3e-5, eps=1e-6, fused=True)

    def train(batches: list[ReaderBatch]) -> None:
        for batch in batches:
            optimizer.zero_grad()
            torch.compiler.cudagraph_mark_step_begin()
            with torch.autocast(device, torch.bfloat16, enabled=bf16):
                loss = reader(to_torch(batch, device))
            loss.backward()
            torch.nn.utils.clip_grad_norm_(reader.parameters(), 1.0)
            optimizer.step()
        loss.item()

    return train
