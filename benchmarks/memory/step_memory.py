"""Measures the memory that the compiler reserves for one training step of albert-xxlarge-v2, with and without remat.

Nothing is run and no weights are made, so it needs neither that memory nor the network.
"""

import argparse
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.random_models import ALBERT_BASE, random_batch
from qajax.models.retro_reader import RetroReaderConfig
from qajax.runtime.hardware import compute_dtype
from qajax.tasks.span_qa.loss import summed_loss
from qajax.tasks.span_qa.task import by_example
from qajax.training.devices import shard_batch
from qajax.training.optimizer import OptimizerConfig, make_optimizer
from qajax.training.step import TrainState, make_step

ALBERT_XXLARGE = ALBERT_BASE.model_copy(update={"width": 4096, "heads": 64, "ffn_width": 16_384})


def step_gigabytes(config: RetroReaderConfig, dtype: Any, remat: bool, rows: int, length: int) -> float:
    """Returns the memory per device for the training state, which the step overwrites, and the step's temporaries."""
    module, optimizer = config.build(dtype, remat), make_optimizer(OptimizerConfig(), total_steps=10_000)
    devices = jax.local_device_count()

    def replicated_state() -> TrainState:
        params = module.init(jax.random.key(0), *config.blank_inputs())["params"]
        return jax.tree.map(lambda leaf: jnp.stack([leaf] * devices), TrainState(params, optimizer.init(params)))

    step: Any = make_step(partial(summed_loss, module, config.objective), optimizer, seed=0)
    batch = shard_batch(by_example(random_batch(config, rows * devices, length)), rows)
    memory = step.lower(jax.eval_shape(replicated_state), batch, np.zeros(devices, int)).compile().memory_analysis()
    return (memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8, help="per device")
    parser.add_argument("--length", type=int, default=384)
    parser.add_argument("--precision", default="auto", choices=["auto", "bfloat16", "float32"])
    options = parser.parse_args()
    config, dtype = RetroReaderConfig(encoder=ALBERT_XXLARGE), compute_dtype(options.precision)
    for remat in (False, True):
        print(
            f"remat={str(remat).lower()}: {step_gigabytes(config, dtype, remat, options.rows, options.length):.1f} GB"
        )


if __name__ == "__main__":
    main()
