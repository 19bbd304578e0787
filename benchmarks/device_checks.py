"""The checks that `accelerator.py` runs on the device: parity with the CPU, and the speed of a training step."""

import importlib.util
import statistics
import timeit
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks import programs
from benchmarks.random_models import random_batch
from benchmarks.speed.timing import forward_flops, product_rate, qajax_trainer
from qajax.models.gpt import GPTConfig
from qajax.models.model_config import ModelConfig
from qajax.models.reader import ReaderConfig
from qajax.models.recurrent_reader import RecurrentReaderConfig
from qajax.models.retro_reader import RetroReaderConfig
from qajax.params import Params
from qajax.runtime.hardware import on_cpu
from qajax.runtime.target import Target, local_target
from qajax.tasks.language_model.loss import next_token_loss
from qajax.tasks.span_qa.jax_runner import apply_reader
from qajax.training.devices import default_rows_per_device

# Each pair is the relative error allowed in the logits and in the gradient.
_TOLERANCES = {jnp.float32: (1e-4, 1e-3), jnp.bfloat16: (5e-2, 1e-1)}


class NoPeerError(Exception):
    """Says why PyTorch cannot be timed on a model."""


def check_parity(config: ModelConfig) -> dict[str, Any]:
    """Compares the device's logits and gradient with float32 on the CPU. A CPU emulates a GPU's arithmetic too."""
    params, half = _random_params(config), local_target("bfloat16")
    reference = _logits_and_gradient(config, params, Target("cpu"), jax.devices("cpu")[0])
    targets = {"bfloat16": half}
    if on_cpu():
        targets["bfloat16_as_on_a_gpu"] = replace(half, platform="gpu", fused_attention="xla")
    else:
        targets["float32"] = local_target("float32")
    checks = {}
    for name, target in targets.items():
        found = _logits_and_gradient(config, params, target, jax.devices()[0])
        errors = [float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(found, reference, strict=True)]
        passed = all(error < limit for error, limit in zip(errors, _TOLERANCES[target.dtype], strict=True))
        checks[name] = {"logits_error": errors[0], "gradient_error": errors[1], "passed": passed}
    return checks


def time_qajax(config: ModelConfig, rows: int | None, length: int) -> dict[str, Any]:
    """Times the training step on every device. The rate is for one device, as PyTorch's is."""
    target, rows = local_target(), _rows(config, rows)
    train = qajax_trainer(config, target, _random_params(config))
    rate = rows * length * _steps_per_second(train, random_batch(config, rows * jax.local_device_count(), length))
    figures = {"precision": jnp.dtype(target.dtype).name, "rows_per_device": rows, "length": length, "rate": rate}
    if flops := _flops_per_token(config, length):
        figures["qajax_tflops"] = 3 * flops * rate / 1e12
        figures["share_of_product_rate"] = 3 * flops * rate / product_rate(target.dtype)
    return figures


def time_pytorch(config: ModelConfig, rows: int | None, length: int, compiled: bool) -> dict[str, Any]:
    """Times PyTorch's training step on one device, eagerly or with `torch.compile` and CUDA graphs."""
    if not importlib.util.find_spec("torch"):
        raise NoPeerError("torch is not installed")
    import torch

    from benchmarks.pytorch.training import torch_trainer

    if not on_cpu() and not (jax.default_backend() == "gpu" and torch.cuda.is_available()):
        raise NoPeerError("this PyTorch cannot use the device")
    torch.compiler.reset()
    torch.cuda.empty_cache()
    model, rows = _pytorch_model(config), _rows(config, rows)
    model = torch.compile(model, mode="reduce-overhead") if compiled else model
    train = torch_trainer(model, "cpu" if on_cpu() else "cuda", bf16=local_target().dtype == jnp.bfloat16)
    return {"rate": rows * length * _steps_per_second(train, random_batch(config, rows, length))}


def _random_params(config: ModelConfig) -> Params:
    # They are drawn on the CPU, where the initializers compile soonest.
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.device_get(
            jax.jit(partial(programs.initial_params, config, config.build(Target("cpu"), remat=False)))()
        )


def _logits_and_gradient(config: ModelConfig, params: Params, target: Target, device: Any) -> list[np.ndarray]:
    module = config.build(target, remat=False)

    def loss(params: Params, batch: Any) -> tuple[jax.Array, Any]:
        if not isinstance(config, ReaderConfig):
            logits: Any = module.apply({"params": params}, batch.token_ids[:, :-1])
            return next_token_loss(logits, batch.token_ids[:, 1:], batch.targets).mean(), logits
        output = apply_reader(module, params, batch)
        return jnp.mean(sum(config.objective(output, batch).values())), output

    placed = jax.device_put((params, random_batch(config, 3, 64)), device)
    gradient, output = jax.jit(jax.grad(loss, has_aux=True))(*placed)
    return [np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)]) for tree in (output, gradient)]


def _rows(config: ModelConfig, asked: int | None) -> int:
    return asked or config.default_micro_batch_size or default_rows_per_device()


def _steps_per_second(train: Callable[[list[Any]], None], batch: Any) -> float:
    """Returns the median of three rounds. A round before them compiles the step, and records any CUDA graph."""
    steps = 1 if on_cpu() else 30
    _, *seconds = timeit.repeat(partial(train, [batch] * steps), "gc.enable()", number=1, repeat=4)
    return steps / statistics.median(seconds)


def _pytorch_model(config: ModelConfig) -> Any:
    from benchmarks.pytorch.albert import random_reader
    from benchmarks.pytorch.gpt import TorchLanguageModel
    from benchmarks.pytorch.recurrent import recurrent_reader

    if isinstance(config, RecurrentReaderConfig):
        return recurrent_reader(config)
    if not importlib.util.find_spec("transformers"):
        raise NoPeerError("transformers is not installed")
    if isinstance(config, GPTConfig):
        return TorchLanguageModel(config.sizes)
    if isinstance(config, RetroReaderConfig) and not config.sketchy:
        return random_reader(config.sizes)
    raise NoPeerError("this model has no PyTorch version here")


def _flops_per_token(config: ModelConfig, length: int) -> float | None:
    if isinstance(config, GPTConfig):
        sizes = config.sizes
        return forward_flops(sizes, sizes.depth, length) + 2 * sizes.width * (sizes.vocab_size or 0)
    if isinstance(config, RetroReaderConfig):
        return (1 + config.sketchy) * forward_flops(config.sizes, len(config.sizes.blocks), length)
    return None
