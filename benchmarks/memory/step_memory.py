"""Measures the memory that the compiler reserves for one training step of albert-xxlarge-v2, with and without remat.

Nothing is run and no weights are made, so it needs neither that memory nor the network.

The figure is for float32, and includes the weights and Adam's state. The model has no dropout. With dropout, remat
saves less, since a shared block is then unrolled to keep its masks.
"""

import argparse

import jax
import numpy as np

from benchmarks import programs
from benchmarks.random_models import ALBERT_BASE, random_batch
from qajax.models.retro_reader import RetroReaderConfig
from qajax.runtime.target import Target, local_target
from qajax.tasks.span_qa.task import by_example
from qajax.training.devices import shard_batch

ALBERT_XXLARGE = ALBERT_BASE.model_copy(update={"width": 4096, "heads": 64, "ffn_width": 16_384})


def step_gigabytes(config: RetroReaderConfig, target: Target, remat: bool, rows: int, length: int) -> float:
    """Returns the memory per device for the training state, which the step overwrites, and the step's temporaries."""
    module, devices = config.build(target, remat), jax.local_device_count()
    state = programs.stacked(programs.state_shapes(programs.param_shapes(config, module), devices), devices)
    batch = shard_batch(by_example(random_batch(config, rows * devices, length)), rows)
    memory = (
        programs.training_step(config, module).lower(state, batch, np.zeros(devices, int)).compile().memory_analysis()
    )
    return (memory.argument_size_in_bytes + memory.temp_size_in_bytes) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=8, help="per device")
    parser.add_argument("--length", type=int, default=384)
    parser.add_argument("--precision", default="auto", choices=["auto", "bfloat16", "float32"])
    options = parser.parse_args()
    config, target = RetroReaderConfig(encoder=ALBERT_XXLARGE), local_target(options.precision)
    for remat in (False, True):
        print(
            f"remat={str(remat).lower()}: {step_gigabytes(config, target, remat, options.rows, options.length):.1f} GB"
        )


if __name__ == "__main__":
    main()
