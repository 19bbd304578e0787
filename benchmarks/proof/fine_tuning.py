"""Fine-tunes a reader as a PyTorch user would. Only the batches, the new heads and the settings come from qajax."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForQuestionAnswering

from benchmarks.pytorch.albert import TorchReader
from benchmarks.pytorch.training import to_torch
from qajax.data.batching.pair_batches import PairBatch
from qajax.training.optimizer import OptimizerConfig

log = logging.getLogger(__name__)

_ROWS_PER_PASS = 8  # A whole batch of long windows would need 18 GB.


def load_reader(checkpoint: str, heads: Mapping[str, Any], attention: str) -> TorchReader:
    """Returns the checkpoint as transformers reads it, under the given heads. Evaluation mode turns dropout off."""
    options = {"dtype": torch.float32, "attn_implementation": attention}
    reader = TorchReader(AutoModelForQuestionAnswering.from_pretrained(checkpoint, **options))
    reader.copy_heads(heads)
    return reader.eval()


def weights_of(reader: TorchReader) -> dict[str, np.ndarray]:
    """Returns a copy of each tensor, named without the prefixes of the modules that wrap the encoder."""
    prefix = f"{reader.model.base_model_prefix}."
    return {
        name.removeprefix("model.").removeprefix(prefix): tensor.detach().numpy().copy()
        for name, tensor in reader.named_parameters()
    }


def is_decayed(name: str) -> bool:
    """Says whether a tensor has weight decay. As in BERT and in transformers' `Trainer`, its name decides."""
    return not any(part in name for part in ("bias", "LayerNorm", "layer_norm"))


def share_of_peak(done: int, warmup: int, total: int) -> float:
    """Returns the learning rate after `done` updates, as a share of its peak.

    transformers' linear schedule rises as `done / warmup`, so its first update has the rate 0. The recipe's does not.
    """
    return (done + 1) / (warmup + 1) if done < warmup else (total - done) / (total - warmup)


def fine_tune(reader: TorchReader, batches: Sequence[PairBatch], settings: OptimizerConfig) -> list[dict[str, float]]:
    """Makes one update for each batch, and returns each step's loss, gradient norm before clipping, and rate."""
    tensors, total = dict(reader.named_parameters()), len(batches)
    groups = [
        {"params": [tensors[name] for name in tensors if is_decayed(name)], "weight_decay": settings.weight_decay},
        {"params": [tensors[name] for name in tensors if not is_decayed(name)], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, settings.learning_rate, (settings.beta1, settings.beta2), settings.epsilon)
    warmup = int(settings.warmup * total)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: share_of_peak(done, warmup, total))
    rows = []
    for step, batch in enumerate(batches, start=1):
        optimizer.zero_grad()
        # qajax fills a short batch with empty rows, which a PyTorch loader would not have.
        real, loss = np.flatnonzero(batch.weight), 0.0
        for part in np.array_split(real, -(-len(real) // _ROWS_PER_PASS)):
            share = reader(to_torch(PairBatch(*(array[part] for array in batch)))) * len(part) / len(real)
            share.backward()
            loss += share.item()
        norm = torch.nn.utils.clip_grad_norm_(tensors.values(), settings.clip_norm or torch.inf)
        rows.append({"loss": loss, "gradient_norm": norm.item(), "learning_rate": schedule.get_last_lr()[0]})
        optimizer.step()
        schedule.step()
        log.info(f"PyTorch, step {step} of {total}: loss {rows[-1]['loss']:.4f}")
    return rows
