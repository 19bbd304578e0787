"""Times several models as they answer the same questions, in turns. The first is the one to compare with."""

import argparse
from functools import partial

import qajax
from benchmarks.speed.timing import median_seconds
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.runtime.memory import keep_freed_memory
from qajax.terminal.text import columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="SQuAD JSON or hf:NAME:SPLIT")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--questions", type=int, default=160)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    keep_freed_memory()
    data = sample(read_questions(options.data), options.questions, seed=0)

    def answer(reader: qajax.Reader) -> None:
        reader.predict(data)

    rivals = {name: partial(answer, qajax.Reader.load(name, ranker=None)) for name in options.models}
    for warm_up in rivals.values():
        warm_up()
    seconds = median_seconds(rivals, options.rounds)
    first = seconds[options.models[0]]
    rows = [(name, f"{len(data.questions) / spent:.1f}", f"{first / spent:.2f}") for name, spent in seconds.items()]
    print(columns([("model", "questions a second", "against the first"), *rows], numeric=(1, 2)))


if __name__ == "__main__":
    main()
