"""Training speed of qajax and of transformers' PyTorch ALBERT, in turn, on the same real questions.

qajax takes batches from a real epoch over DATA. PyTorch takes the same windows in random batches padded to
their longest, as transformers' data collator would. Both use bf16 if the hardware has it. Compilation is not timed.
"""

import argparse
import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from timing import median_seconds, one_of_each_shape, qajax_trainer, real_token_share
from torch_reader import torch_trainer
from transformers import AlbertModel

import qajax
from qajax.data.buckets import fit_buckets, shuffled_batches
from qajax.data.sources import read_questions
from qajax.data.windows import cut_windows
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.hardware import compute_dtype, describe_hardware, on_cpu
from qajax.runtime.memory import keep_freed_memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="SQuAD JSON or hf:NAME:SPLIT")
    parser.add_argument("--model", default="albert/albert-base-v2")
    parser.add_argument("--precision", default="auto", choices=["auto", "bfloat16", "float32"])
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--batches", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    keep_freed_memory()  # It serves both libraries.
    enable_compilation_cache()
    if jax.device_count() > 1:
        parser.error("PyTorch runs on one device here, so leave JAX one too: set CUDA_VISIBLE_DEVICES=0.")

    overrides = {"model.pretrained": options.model, "train.precision": options.precision}
    model = qajax.load(qajax.load_config("albert-squad2", overrides))
    windows = cut_windows(read_questions(options.data).questions, model.tokenizer, model.config.windows)
    lengths, size, rng = windows.lengths(), options.batch_size, np.random.default_rng(0)
    epoch = shuffled_batches(lengths, fit_buckets(lengths, model.config.windows.max_length), size, rng)
    # Evenly spaced through the epoch's lengths, so that a few batches stand for all of it.
    full = sorted((batch for batch in epoch if len(batch.indices) == size), key=lambda batch: batch.length)
    drawn = [full[int((index + 0.5) * len(full) / options.batches)] for index in range(options.batches)]
    mixed = rng.permutation(np.concatenate([batch.indices for batch in drawn])).reshape(-1, size)
    batches = {
        "qajax": [windows.batch(indices, size, length) for indices, length in drawn],
        "pytorch": [windows.batch(indices, size, lengths[indices].max()) for indices in mixed],
    }

    dtype = compute_dtype(options.precision)
    albert = AlbertModel.from_pretrained(options.model, add_pooling_layer=False)
    trainers = {
        "qajax": qajax_trainer(model.module, model.params),
        "pytorch": torch_trainer(albert, "cpu" if on_cpu() else "cuda", bf16=dtype == jnp.bfloat16),
    }
    trainers["qajax"](one_of_each_shape(batches["qajax"]))
    trainers["pytorch"]([max(batches["pytorch"], key=lambda batch: batch.is_token.size)])
    seconds = median_seconds({name: partial(trainers[name], batches[name]) for name in trainers}, options.rounds)

    questions = mixed.size * len(windows.questions) / len(windows.windows)
    rates = {name: questions / seconds[name] for name in seconds}
    shares = {name: real_token_share(batches[name]) for name in batches}
    ratio, precision = rates["qajax"] / rates["pytorch"], jnp.dtype(dtype).name
    if options.json:
        figures = {"train_ratio": ratio, "questions_per_second": rates, "real_token_share": shares}
        print(json.dumps(figures | {"precision": precision, "hardware": describe_hardware()}))
        return
    print(f"{precision} on {describe_hardware()}")
    for name, rate in rates.items():
        print(f"{name:<8} {rate:8.2f} questions/s  {shares[name]:.0%} real tokens")
    print(f"qajax trains {ratio:.2f} times as fast")


if __name__ == "__main__":
    main()
