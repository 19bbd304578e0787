"""Checks the device that JAX finds against the CPU, and times a training step on it beside PyTorch.

It needs no network and no data: the model has albert-base-v2's sizes with random weights, and reads random
tokens. It exits with status 1 if a parity check fails.
"""

import argparse
import importlib.util
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import median_seconds, qajax_trainer

from qajax.data.windows import WindowBatch
from qajax.models.encoder import EncoderConfig
from qajax.models.retro_reader import RetroReader
from qajax.params import Params
from qajax.runtime.hardware import compute_dtype, describe_hardware, on_cpu
from qajax.runtime.memory import keep_freed_memory
from qajax.tasks.span_qa.loss import reader_loss
from qajax.tasks.span_qa.predictor import apply_reader
from qajax.training.devices import default_rows_per_device

BASE = EncoderConfig(
    vocab_size=30_000,
    max_positions=512,
    segment_types=2,
    embedding_width=128,
    width=768,
    heads=12,
    ffn_width=3072,
    blocks=(0,) * 12,
    activation="gelu_tanh",
    norm_epsilon=1e-12,
    dropout=0,
    attention_dropout=0,
    init_std=0.02,
)
# The relative error allowed in the logits and in the gradient.
TOLERANCES = {jnp.float32: (1e-4, 1e-3), jnp.bfloat16: (5e-2, 1e-1)}


def random_batch(rows: int, length: int) -> WindowBatch:
    rng, positions = np.random.default_rng(0), np.arange(length)
    is_token = positions < rng.integers(length * 7 // 8, length + 1, (rows, 1))
    in_context = is_token & (positions >= length // 8)
    answer = np.where(np.arange(rows)[:, None] % 3 == 1, 0, [length // 2, length // 2 + 2])
    return WindowBatch(
        token_ids=rng.integers(5, BASE.vocab_size, (rows, length), np.int32),
        segment_ids=in_context.astype(np.int32),
        is_token=is_token,
        can_point=in_context | (positions == 0),
        answer=answer.astype(np.int32),
        weight=np.ones(rows, np.float32),
    )


def logits_and_gradient(config: EncoderConfig, params: Params, dtype: Any, device: Any) -> list[np.ndarray]:
    def loss(params: Params, batch: WindowBatch) -> tuple[jax.Array, Any]:
        output = apply_reader(RetroReader(config, dtype), params, batch)
        return reader_loss(output, batch).mean(), output

    gradient, output = jax.jit(jax.grad(loss, has_aux=True))(*jax.device_put((params, random_batch(3, 64)), device))
    return [np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)]) for tree in (output, gradient)]


def check_parity(config: EncoderConfig, params: Params) -> dict[str, Any]:
    """Against float32 on the CPU. Where the device is that CPU, only bf16 is left to check."""
    reference = logits_and_gradient(config, params, jnp.float32, jax.devices("cpu")[0])
    checks = {}
    for dtype in [jnp.bfloat16] if on_cpu() else TOLERANCES:
        found = logits_and_gradient(config, params, dtype, jax.devices()[0])
        errors = [float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(found, reference, strict=True)]
        passed = all(error < limit for error, limit in zip(errors, TOLERANCES[dtype], strict=True))
        checks[jnp.dtype(dtype).name] = {"logits_error": errors[0], "gradient_error": errors[1], "passed": passed}
    return checks


def pytorch_rival(config: EncoderConfig, bf16: bool) -> Callable[[list[WindowBatch]], None] | str:
    """A trainer on the same device, or the reason why there is none."""
    if not all(importlib.util.find_spec(name) for name in ("torch", "transformers")):
        return "torch and transformers are not both installed"
    import torch
    from torch_reader import torch_trainer
    from transformers import AlbertConfig, AlbertModel

    if not on_cpu() and not (jax.default_backend() == "gpu" and torch.cuda.is_available()):
        return "this PyTorch cannot use the device"
    sizes = AlbertConfig(
        hidden_size=config.width,
        num_attention_heads=config.heads,
        intermediate_size=config.ffn_width,
        num_hidden_layers=len(config.blocks),
    )
    return torch_trainer(AlbertModel(sizes, add_pooling_layer=False), "cpu" if on_cpu() else "cuda", bf16)


def time_steps(config: EncoderConfig, params: Params, rows: int, length: int) -> dict[str, Any]:
    """Rates are per device: qajax runs `rows` on each of them, and PyTorch on the first."""
    dtype, steps = compute_dtype("auto"), 1 if on_cpu() else 30
    figures: dict[str, Any] = {"precision": jnp.dtype(dtype).name, "rows_per_device": rows, "length": length}
    ours = qajax_trainer(RetroReader(config, dtype), params)
    rivals = {"qajax": partial(ours, [random_batch(rows * jax.local_device_count(), length)] * steps)}
    theirs = pytorch_rival(config, bf16=dtype == jnp.bfloat16)
    if isinstance(theirs, str):
        figures["pytorch_not_timed"] = theirs
    else:
        rivals["pytorch"] = partial(theirs, [random_batch(rows, length)] * steps)

    for warm_up in rivals.values():
        warm_up()
    rates = {name: steps * rows * length / seconds for name, seconds in median_seconds(rivals, rounds=3).items()}
    # Two operations per multiply-add, and the backward pass costs twice the forward one.
    flops_per_token = 6 * len(config.blocks) * config.width * (4 * config.width + 2 * config.ffn_width + 2 * length)
    figures |= {"tokens_per_second": rates, "qajax_tflops": rates["qajax"] * flops_per_token / 1e12}
    if "pytorch" in rates:
        figures["train_ratio"] = rates["qajax"] / rates["pytorch"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="per device; 8 on a CPU and 32 elsewhere")
    parser.add_argument("--length", type=int, default=192)
    parser.add_argument("--depth", type=int, default=len(BASE.blocks))
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs some of the GPU too.
    keep_freed_memory()

    config = BASE.model_copy(update={"blocks": (0,) * options.depth})
    params = jax.device_get(jax.jit(RetroReader(config).init)(jax.random.key(0), *random_batch(1, 8)[:3])["params"])
    parity = check_parity(config, params)
    speed = time_steps(config, params, options.rows or default_rows_per_device(), options.length)
    report = {"hardware": describe_hardware(), "jax": jax.__version__, "albert": {"parity": parity, "speed": speed}}
    print(json.dumps(report, indent=2))
    sys.exit(0 if all(check["passed"] for check in parity.values()) else 1)


if __name__ == "__main__":
    main()
