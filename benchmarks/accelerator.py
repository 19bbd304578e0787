"""Checks the device that JAX finds against the CPU, and times each model's training step on it beside PyTorch.

It needs no network and no data: the models have their published sizes with random weights, and read random
tokens. It exits with status 1 if a parity check fails.
"""

import argparse
import importlib.util
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

# This script is often copied to a machine where the checkout is not installed.
sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.random_models import ALBERT_BASE, full_size_models, random_batch
from benchmarks.speed.timing import forward_flops, median_seconds, product_rate, qajax_trainer
from qajax.models.gpt import GPTConfig
from qajax.models.model_config import ModelConfig
from qajax.models.reader import ReaderConfig
from qajax.models.recurrent_reader import RecurrentReaderConfig
from qajax.models.retro_reader import RetroReaderConfig
from qajax.params import Params
from qajax.runtime.hardware import compute_dtype, describe_hardware, on_cpu
from qajax.runtime.memory import keep_freed_memory
from qajax.tasks.language_model.loss import next_token_loss
from qajax.tasks.span_qa.predictor import apply_reader
from qajax.training.devices import default_rows_per_device

# Each pair is the relative error allowed in the logits and in the gradient.
TOLERANCES = {jnp.float32: (1e-4, 1e-3), jnp.bfloat16: (5e-2, 1e-1)}


def logits_and_gradient(config: ModelConfig, params: Params, dtype: Any, device: Any) -> list[np.ndarray]:
    def loss(params: Params, batch: Any) -> tuple[jax.Array, Any]:
        module = config.build(dtype, remat=False)
        if not isinstance(config, ReaderConfig):
            logits: Any = module.apply({"params": params}, batch.token_ids[:, :-1])
            return next_token_loss(logits, batch.token_ids[:, 1:], batch.targets).mean(), logits
        output = apply_reader(module, params, batch)
        return config.objective(output, batch).mean(), output

    placed = jax.device_put((params, random_batch(config, 3, 64)), device)
    gradient, output = jax.jit(jax.grad(loss, has_aux=True))(*placed)
    return [np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)]) for tree in (output, gradient)]


def check_parity(config: ModelConfig, params: Params) -> dict[str, Any]:
    """Compares the device's logits and gradient with float32 on the CPU. On a CPU, only bf16 is left to check."""
    reference = logits_and_gradient(config, params, jnp.float32, jax.devices("cpu")[0])
    checks = {}
    for dtype in [jnp.bfloat16] if on_cpu() else TOLERANCES:
        found = logits_and_gradient(config, params, dtype, jax.devices()[0])
        errors = [float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(found, reference, strict=True)]
        passed = all(error < limit for error, limit in zip(errors, TOLERANCES[dtype], strict=True))
        checks[jnp.dtype(dtype).name] = {"logits_error": errors[0], "gradient_error": errors[1], "passed": passed}
    return checks


def pytorch_rival(config: ModelConfig, bf16: bool) -> Callable[[list[Any]], None] | str:
    """Returns a PyTorch training function for the same model and device, or the reason why there is none."""
    if not importlib.util.find_spec("torch"):
        return "torch is not installed"
    import torch

    from benchmarks.pytorch.albert import random_albert_reader
    from benchmarks.pytorch.gpt import TorchLanguageModel
    from benchmarks.pytorch.recurrent import recurrent_reader
    from benchmarks.pytorch.training import torch_trainer

    if not on_cpu() and not (jax.default_backend() == "gpu" and torch.cuda.is_available()):
        return "this PyTorch cannot use the device"
    if isinstance(config, RecurrentReaderConfig):
        reader = recurrent_reader(config)
    elif not importlib.util.find_spec("transformers"):
        return "transformers is not installed"
    elif isinstance(config, GPTConfig):
        reader = TorchLanguageModel(config.sizes)
    elif isinstance(config, RetroReaderConfig) and config.encoder and not config.sketchy:
        reader = random_albert_reader(config.encoder)
    else:
        return "this model has no PyTorch version here"
    return torch_trainer(reader, "cpu" if on_cpu() else "cuda", bf16)


def flops_per_token(config: ModelConfig, length: int) -> float | None:
    if isinstance(config, GPTConfig):
        sizes = config.sizes
        return forward_flops(sizes, sizes.depth, length) + 2 * sizes.width * (sizes.vocab_size or 0)
    if isinstance(config, RetroReaderConfig) and config.encoder:
        return (1 + config.sketchy) * forward_flops(config.encoder, len(config.encoder.blocks), length)
    return None


def time_steps(config: ModelConfig, params: Params, rows: int, length: int) -> dict[str, Any]:
    """Times training steps in qajax and PyTorch. Rates are per device: qajax uses every device, and PyTorch one."""
    dtype, steps = compute_dtype("auto"), 1 if on_cpu() else 30
    figures: dict[str, Any] = {"precision": jnp.dtype(dtype).name, "rows_per_device": rows, "length": length}
    ours = qajax_trainer(config, dtype, params)
    rivals = {"qajax": partial(ours, [random_batch(config, rows * jax.local_device_count(), length)] * steps)}
    theirs = pytorch_rival(config, bf16=dtype == jnp.bfloat16)
    if isinstance(theirs, str):
        figures["pytorch_not_timed"] = theirs
    else:
        rivals["pytorch"] = partial(theirs, [random_batch(config, rows, length)] * steps)

    for warm_up in rivals.values():
        warm_up()
    rates = {name: steps * rows * length / seconds for name, seconds in median_seconds(rivals, rounds=3).items()}
    figures["tokens_per_second"] = rates
    if flops := flops_per_token(config, length):
        figures["qajax_tflops"] = 3 * flops * rates["qajax"] / 1e12
        figures["share_of_product_rate"] = 3 * flops * rates["qajax"] / product_rate(dtype)
    if "pytorch" in rates:
        figures["train_ratio"] = rates["qajax"] / rates["pytorch"]
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="per device; by default, each model's micro-batch size")
    parser.add_argument("--length", type=int, default=192)
    parser.add_argument("--depth", type=int, default=len(ALBERT_BASE.blocks), help="ALBERT's and GPT's")
    parser.add_argument("--models", nargs="+", choices=full_size_models(depth=1), help="by default, all")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs some of the GPU too.
    keep_freed_memory()

    report: dict[str, Any] = {}
    models = full_size_models(options.depth)
    for name in options.models or models:
        config = models[name]
        initialize = jax.jit(config.build(jnp.float32, remat=False).init)
        params = jax.device_get(initialize(jax.random.key(0), *config.blank_inputs())["params"])
        rows = options.rows or config.default_micro_batch_size or default_rows_per_device()
        report[name] = {
            "parity": check_parity(config, params),
            "speed": time_steps(config, params, rows, options.length),
        }
    print(json.dumps({"hardware": describe_hardware(), "jax": jax.__version__, **report}, indent=2))
    sys.exit(0 if all(check["passed"] for model in report.values() for check in model["parity"].values()) else 1)


if __name__ == "__main__":
    main()
