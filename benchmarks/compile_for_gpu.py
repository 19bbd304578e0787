"""Compiles qajax's training step for an H100 with XLA's CUDA compiler, and prints its kernels, bytes and memory.

It needs no GPU, since nothing is run. `make gpu-compiler` installs the compiler.

Autotuning and Triton's products are off, since they need the card, so a real compilation may choose other kernels. A
kernel is counted as reading its operands whole and writing its results once. In a loop over time, which holds most of
the kernels of BiDAF and DocQA, only the launches are counted.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import programs
from benchmarks.gpu.compiler import described_h100s
from benchmarks.gpu.kernels import summary
from benchmarks.random_models import BASE_DEPTH, DEBERTA_V2_XXLARGE, full_size_models, random_batch
from qajax import params
from qajax.runtime.target import target_for

LARGE = {"deberta-v2-xxlarge": DEBERTA_V2_XXLARGE}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=[*full_size_models(depth=1), *LARGE])
    parser.add_argument("--rows", type=int, default=32, help="per device")
    parser.add_argument("--length", type=int, default=192)
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--micro-batches", type=int, default=1, help="each has --rows rows")
    parser.add_argument("--depth", type=int, default=BASE_DEPTH, help="a transformer's")
    parser.add_argument("--precision", default="bfloat16", choices=["bfloat16", "float32"])
    parser.add_argument("--remat", action="store_true")
    parser.add_argument("--predict", action="store_true", help="compile prediction instead of training")
    parser.add_argument("--hlo", type=Path, metavar="FILE", help="also write the compiled program's text")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    devices = described_h100s(options.devices)
    config = (full_size_models(options.depth) | LARGE)[options.model]
    target = target_for("gpu", getattr(jnp, options.precision), is_present=False)
    module = config.build(target, options.remat)
    shapes, batch = programs.param_shapes(config, module), random_batch(config, options.rows, options.length)
    if options.predict:
        blank = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        program, arguments = programs.prediction(config, module, devices), [config.for_prediction(blank, target), batch]
    else:
        micro_batches = programs.stacked(programs.as_examples(config, batch), options.micro_batches)
        step_number = wants_stop = np.int32(0)
        program, arguments = (
            programs.training_step(config, module, devices),
            [programs.state_shapes(shapes, len(devices)), micro_batches, step_number, wants_stop],
        )

    started = time.monotonic()
    compiled = program.lower(*programs.stacked(arguments, len(devices))).compile()
    seconds = time.monotonic() - started

    hlo, memory = compiled.as_text(), compiled.memory_analysis()
    if options.hlo:
        options.hlo.write_text(hlo)
    figures = {
        **summary(hlo),
        "scratch_gigabytes": round(memory.temp_size_in_bytes / 1e9, 2),
        "argument_gigabytes": round(memory.argument_size_in_bytes / 1e9, 2),
        "parameters": params.count(shapes),
        "compile_seconds": round(seconds, 1),
        "jax": jax.__version__,
    }
    print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
