"""Measures the time and memory that preparing a corpus takes, at its own size and at a multiple of it.

Preparing is reading the text, learning a vocabulary and writing the token file. Each size has a process of its own.
The larger corpus repeats the text, so it has no new words, which are what the vocabulary's memory grows with.
"""

import argparse
import multiprocessing
import os
import resource
import shutil
import tempfile
import time
from pathlib import Path

from qajax.data.corpus.sources import open_corpus
from qajax.data.corpus.token_stream import token_stream
from qajax.data.tokenizers.bpe import train_tokenizer


def prepare(folder: Path, merges: int) -> None:
    started, corpus = time.perf_counter(), open_corpus(folder, "text")
    tokens = token_stream(corpus, train_tokenizer("bytes", merges, corpus.pieces))
    usage, size = resource.getrusage(resource.RUSAGE_SELF), corpus.summary()["bytes"]
    print(
        f"{size / 1e6:7.1f} MB, {len(tokens):>11,} tokens: {time.perf_counter() - started:6.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:6.1f} s of CPU, peak {usage.ru_maxrss / 2**10:.0f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="of text files")
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--merges", type=int, default=40_000)
    options = parser.parse_args()
    for copies in (1, options.times):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_CACHE_HOME"] = scratch
            for copy in range(copies):
                shutil.copytree(options.folder, Path(scratch, "text", str(copy)))
            process = multiprocessing.Process(target=prepare, args=(Path(scratch, "text"), options.merges))
            process.start()
            process.join()
            if process.exitcode:
                raise SystemExit(process.exitcode)


if __name__ == "__main__":
    main()
