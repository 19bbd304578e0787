"""Training speed of qajax and of the same model in PyTorch, in turn, on the same real questions.

qajax takes batches from a real epoch over DATA. For ALBERT, PyTorch takes the same windows in random batches
padded to their longest, as transformers' data collator would. For BiDAF and DocQA it takes qajax's own batches,
cut to their longest, since both originals group by length. Both use bf16 if the hardware has it.
Compilation is not timed.
"""

import argparse
import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from timing import median_seconds, one_of_each_shape, qajax_trainer
from torch_albert import TorchReader
from torch_recurrent import recurrent_reader
from torch_training import torch_trainer

import qajax
from qajax.data.buckets import Bucketed, fit_buckets, real_token_share, shuffled_batches
from qajax.data.sources import read_questions
from qajax.data.tokens import ReaderBatch
from qajax.data.windows import Windows, cut_windows
from qajax.data.word_batches import WordBatch, Words
from qajax.models.word_reader import WordReaderConfig
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.hardware import compute_dtype, describe_hardware, divide_cpu, on_cpu
from qajax.runtime.memory import keep_freed_memory
from qajax.saved.starting import starting_model

RECURRENT_RECIPES = {"bidaf": "bidaf-squad1", "docqa": "docqa-squad1"}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="SQuAD JSON or hf:NAME:SPLIT")
    parser.add_argument("--model", default="albert/albert-base-v2", help="an ALBERT checkpoint, bidaf or docqa")
    parser.add_argument("--glove", default=qajax.Recipe().data.glove, help="for bidaf and docqa")
    parser.add_argument("--precision", default="auto", choices=["auto", "bfloat16", "float32"])
    parser.add_argument("--batch-size", type=int, help="8 for ALBERT, and the recipe's for the others")
    parser.add_argument("--batches", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    keep_freed_memory()  # It serves both libraries.
    enable_compilation_cache()
    divide_cpu(recipe_for(options).model.cpu_devices)
    if jax.device_count() > 1 and not on_cpu():
        parser.error("PyTorch runs on one device here, so leave JAX one too: set CUDA_VISIBLE_DEVICES=0.")
    return options


def recipe_for(options: argparse.Namespace) -> qajax.Recipe:
    if options.model in RECURRENT_RECIPES:
        recipe = qajax.load_config(RECURRENT_RECIPES[options.model], {"data.glove": options.glove})
    else:
        recipe = qajax.load_config("albert-squad2", {"model.pretrained": options.model, "train.batch_size": 8})
    size = options.batch_size or recipe.train.batch_size
    return qajax.load_config(recipe, {"train.precision": options.precision, "train.batch_size": size})


def typical_batches(windows: Windows, size: int, count: int) -> list[Bucketed]:
    """Evenly spaced through an epoch's lengths, so that a few batches stand for all of it."""
    lengths, rng = windows.lengths(), np.random.default_rng(0)
    epoch = shuffled_batches(lengths, fit_buckets(lengths, windows.config.max_length), size, rng)
    full = sorted((batch for batch in epoch if len(batch.indices) == size), key=lambda batch: batch.length)
    return [full[int((index + 0.5) * len(full) / count)] for index in range(count)]


def with_shortest_questions(batch: ReaderBatch) -> ReaderBatch:
    if not isinstance(batch, WordBatch):
        return batch
    longest = batch.question.is_word.sum(axis=1).max()
    return batch._replace(question=Words(*(array[:, :longest] for array in batch.question)))


def main() -> None:
    options = parse_options()
    data = read_questions(options.data)
    model = starting_model(recipe_for(options), data)
    config, size, dtype = model.config, model.config.train.batch_size, compute_dtype(options.precision)
    windows = cut_windows(data.questions, model.span_tokenizer, config.windows)
    lengths, drawn = windows.lengths(), typical_batches(windows, size, options.batches)

    groups = np.stack([batch.indices for batch in drawn])
    if isinstance(config.model, WordReaderConfig):
        peer = recurrent_reader(config.model)
    else:
        from transformers import AlbertModel

        peer = TorchReader(AlbertModel.from_pretrained(options.model, add_pooling_layer=False))
        groups = np.random.default_rng(0).permutation(groups.ravel()).reshape(-1, size)
    plans = {"qajax": drawn, "pytorch": [Bucketed(indices, lengths[indices].max()) for indices in groups]}
    batches = {name: [windows.batch(indices, size, length) for indices, length in plans[name]] for name in plans}
    batches["pytorch"] = list(map(with_shortest_questions, batches["pytorch"]))

    trainers = {
        "qajax": qajax_trainer(config.reader, dtype, model.params),
        "pytorch": torch_trainer(peer, "cpu" if on_cpu() else "cuda", bf16=dtype == jnp.bfloat16),
    }
    trainers["qajax"](one_of_each_shape(batches["qajax"]))
    trainers["pytorch"]([max(batches["pytorch"], key=lambda batch: batch.can_point.size)])
    seconds = median_seconds({name: partial(trainers[name], batches[name]) for name in trainers}, options.rounds)

    questions = groups.size * len(windows.questions) / len(windows.windows)
    rates = {name: questions / seconds[name] for name in seconds}
    shares = {name: real_token_share(lengths, plans[name], size) for name in plans}
    ratio, precision = rates["qajax"] / rates["pytorch"], jnp.dtype(dtype).name
    if options.json:
        figures = {"train_ratio": ratio, "questions_per_second": rates, "real_token_share": shares}
        print(json.dumps(figures | {"precision": precision, "hardware": describe_hardware()}))
        return
    print(f"{config.model.name} in {precision} on {describe_hardware()}")
    for name, rate in rates.items():
        print(f"{name:<8} {rate:8.2f} questions/s  {shares[name]:.0%} real tokens")
    print(f"qajax trains {ratio:.2f} times as fast")


if __name__ == "__main__":
    main()
