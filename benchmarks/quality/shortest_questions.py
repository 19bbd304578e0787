"""Cuts SQuAD 2.0 down to its shortest questions and paragraphs, for studies of ALBERT on a CPU.

A step's cost grows with its tokens, and the 4,000 shortest training pairs have a third as many as 4,000 random
ones. With --window, each training pair keeps only one window of that many tokens.
It writes train.json, holdout.json and dev.json into OUT.

The dev pairs are never cut. `reinit-tuning` was run on the output without --window, with `--seeds 0
data.train_limit=640 train.epochs=1 train.batch_size=8 train.evaluations=1`.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import hold_out
from qajax.data.qa.squad import in_squad_layout
from qajax.data.tokenizers.tokens import Tokenizer
from qajax.files.writing import write_json
from qajax.huggingface.hub import fetch
from qajax.huggingface.tokenizer import read_tokenizer


def shortest(data: QuestionSet, count: int, tokenizer: Tokenizer) -> list[Question]:
    texts = list({text for question in data.questions for text in (question.text, question.context)})
    lengths = {text: len(tokens.ids) for text, tokens in zip(texts, tokenizer.encode(texts), strict=True)}
    return sorted(data.questions, key=lambda question: lengths[question.text] + lengths[question.context])[:count]


def one_window(question: Question, tokens: int, tokenizer: Tokenizer, rng: np.random.Generator) -> Question:
    """Returns `question` with its context cut to the first or the last window of `tokens` tokens.

    The window is chosen at random among those that hold the answer. If neither does, the context stays whole.
    """
    asked, context = tokenizer.encode([question.text, question.context])
    room = tokens - tokenizer.layout.overhead(len(asked.ids))
    if not 0 < room < len(context.ids):
        return question
    golds = question.answers or ()
    # The last window starts at a word's start, since the tail of a word would be tokenized into more pieces.
    last_start = question.context.find(" ", int(context.ends[-room - 1])) + 1
    windows = [(0, int(context.ends[room - 1])), (last_start, len(question.context))]
    for start, end in rng.permutation(windows).tolist():
        if all(start <= gold.start and gold.end <= end for gold in golds):
            moved = tuple(gold._replace(start=gold.start - start) for gold in golds)
            return replace(question, context=question.context[start:end], answers=moved)
    return question


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("dev")
    parser.add_argument("out", type=Path)
    parser.add_argument("--window", type=int)
    options = parser.parse_args()
    train, holdout = hold_out(read_questions(options.train), fraction=0.05, seed=0)
    tokenizer = read_tokenizer(fetch("albert/albert-base-v2").folder, "ALBERT")
    parts = {"train": (train, 4000), "holdout": (holdout, 300), "dev": (read_questions(options.dev), 2000)}
    for name, (data, count) in parts.items():
        questions = shortest(data, count, tokenizer)
        if name == "train" and options.window:
            rng = np.random.default_rng(0)
            questions = [one_window(question, options.window, tokenizer, rng) for question in questions]
        write_json(options.out / f"{name}.json", in_squad_layout(replace(data, questions=questions, articles={})))
        print(f"{name}: {len(questions):,} questions from {len({each.title for each in questions})} articles")


if __name__ == "__main__":
    main()
