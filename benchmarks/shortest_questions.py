"""Cuts SQuAD 2.0 down to its shortest questions and paragraphs, for studies of ALBERT on a CPU.

A step's cost grows with its tokens, and the 4,000 shortest training pairs have a third as many as 4,000 random
ones. No text is changed. It writes train.json, holdout.json and dev.json into OUT.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from qajax.data.questions import Question, QuestionSet
from qajax.data.sources import read_questions
from qajax.data.splits import hold_out
from qajax.data.squad import in_squad_layout
from qajax.data.tokens import Tokenizer
from qajax.files import write_json
from qajax.pretrained.hub import fetch
from qajax.pretrained.tokenizer import read_tokenizer


def shortest(data: QuestionSet, count: int, tokenizer: Tokenizer) -> list[Question]:
    texts = list({text for question in data.questions for text in (question.text, question.context)})
    lengths = {text: len(tokens.ids) for text, tokens in zip(texts, tokenizer.encode(texts), strict=True)}
    return sorted(data.questions, key=lambda question: lengths[question.text] + lengths[question.context])[:count]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("dev")
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    train, holdout = hold_out(read_questions(options.train), fraction=0.05, seed=0)
    tokenizer = read_tokenizer(fetch("albert/albert-base-v2").folder)
    parts = {"train": (train, 4000), "holdout": (holdout, 300), "dev": (read_questions(options.dev), 2000)}
    for name, (data, count) in parts.items():
        questions = shortest(data, count, tokenizer)
        write_json(options.out / f"{name}.json", in_squad_layout(replace(data, questions=questions, articles={})))
        print(f"{name}: {len(questions):,} questions from {len({each.title for each in questions})} articles")


if __name__ == "__main__":
    main()
