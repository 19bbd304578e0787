"""Length buckets against packing several windows into each full-length row.

Packing gets its best case: windows are packed first-fit, longest first; a batch may have any number of rows;
and the block-diagonal attention mask that it would need costs nothing.
"""

import argparse
from functools import partial

import numpy as np
from timing import median_seconds, one_of_each_shape, qajax_trainer

import qajax
from qajax.data.buckets import fit_buckets, real_token_share, shuffled_batches
from qajax.data.sources import read_questions
from qajax.data.windows import cut_windows
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.hardware import compute_dtype
from qajax.runtime.memory import keep_freed_memory

TIMED_ROWS = 8
TIMED_DEPTH = 2  # Every layer costs the same, and short steps let the rivals alternate often.


def rows_needed(lengths: np.ndarray, row_length: int) -> int:
    free: list[int] = []
    for length in sorted(lengths, reverse=True):
        row = next((index for index, room in enumerate(free) if room >= length), len(free))
        if row == len(free):
            free.append(row_length)
        free[row] -= length
    return len(free)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="SQuAD JSON or hf:NAME:SPLIT")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    keep_freed_memory()
    enable_compilation_cache()

    model = qajax.load(qajax.load_config("albert-squad2"))
    windows = cut_windows(read_questions(options.data).questions, model.span_tokenizer, model.config.windows)
    lengths, row_length, rng = windows.lengths(), model.config.windows.max_length, np.random.default_rng(0)
    buckets = fit_buckets(lengths, row_length)

    # A step's cost depends on its shape alone. The two shapes hold about as many positions, and the
    # bucketed one has the length that the average position is padded to.
    padded = np.array(buckets)[np.searchsorted(buckets, lengths)]
    typical = 8 * round(np.average(padded, weights=padded) / 8)
    shortest = [int(lengths.argmin())]
    batches = {
        "buckets": windows.batch(shortest, TIMED_ROWS, typical),
        "packing": windows.batch(shortest, round(TIMED_ROWS * typical / row_length), row_length),
    }
    shallow = qajax.load_config(model.config, {"model.encoder.blocks": [0] * TIMED_DEPTH})
    train = qajax_trainer(shallow.reader, compute_dtype("auto"), model.params)
    train(one_of_each_shape(list(batches.values())))
    seconds = median_seconds({name: partial(train, [batch]) for name, batch in batches.items()}, options.rounds)

    for size in (8, 32):
        groups = np.array_split(rng.permutation(lengths), len(lengths) // size)
        shares = {
            "buckets": real_token_share(lengths, shuffled_batches(lengths, buckets, size, rng), size),
            "packing": lengths.sum() / sum(row_length * rows_needed(group, row_length) for group in groups),
        }
        rates = {name: share * batches[name].is_token.size / seconds[name] for name, share in shares.items()}
        print(
            f"batch {size}: real tokens {shares['buckets']:.0%} in buckets, {shares['packing']:.0%} packed; "
            f"packing is {rates['packing'] / rates['buckets']:.2f} times as fast"
        )


if __name__ == "__main__":
    main()
