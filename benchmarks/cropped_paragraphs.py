"""Crops SQuAD 2.0's training paragraphs to the part that each question is about, to train ALBERT on a small budget.

A step's cost grows with its tokens, so at 64 tokens the same time covers about three times as many questions.
It writes cropped.json and whole.json, which hold the same training questions, and an uncut holdout.json into OUT.
"""

import argparse
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from qajax.data.questions import Question
from qajax.data.sources import read_questions
from qajax.data.splits import hold_out, sample
from qajax.data.squad import in_squad_layout
from qajax.data.tokens import Tokenizer
from qajax.outputs import write_json
from qajax.pretrained.hub import fetch
from qajax.pretrained.tokenizer import read_tokenizer


def crop(question: Question, tokens: int, tokenizer: Tokenizer, rng: np.random.Generator) -> Question:
    """Of the runs of whole words that fit and hold the answer, the one most like the question. If none, the whole.

    An unanswerable question's run is chosen by the same rule, since a random one would be too easy to turn down.
    """
    asked, context = tokenizer.encode([question.text, question.context])
    room = tokens - tokenizer.layout.overhead(len(asked.ids))
    if not 0 < room < len(context.ids):
        return question

    # A token that the paragraph repeats says less about where to look.
    repeats = Counter(context.ids.tolist())
    likeness = np.isin(context.ids, asked.ids) / np.array([repeats[token] for token in context.ids.tolist()])
    likeness_before = np.concatenate([[0], np.cumsum(likeness)])
    word_starts, word_ends = np.array([word.span() for word in re.finditer(r"\S+", question.context)]).T
    tokens_before = np.searchsorted(context.ends, word_starts, side="right")
    tokens_through = np.searchsorted(context.ends, word_ends, side="right")

    golds, runs = question.answers or (), []
    for first in rng.permutation(len(word_starts)):  # Ties fall at random, so that the answer has no usual place.
        last = np.searchsorted(tokens_through, tokens_before[first] + room, side="right") - 1
        start, end = int(word_starts[first]), int(word_ends[last])
        is_full = first == 0 or tokens_through[-1] - tokens_before[first - 1] > room
        if last >= first and is_full and all(start <= gold.start and gold.end <= end for gold in golds):
            score = likeness_before[tokens_through[last]] - likeness_before[tokens_before[first]]
            runs.append((round(score, 6), start, end))
    if not runs:
        return question
    _, start, end = max(runs, key=lambda run: run[0])
    moved = tuple(gold._replace(start=gold.start - start) for gold in golds)
    return replace(question, context=question.context[start:end], answers=moved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train")
    parser.add_argument("out", type=Path)
    parser.add_argument("--tokens", type=int, default=64, help="of a question and its cropped paragraph together")
    parser.add_argument("--questions", type=int, help="how many to keep for training (default: all)")
    parser.add_argument("--uncropped", type=float, default=0, help="the share to leave whole in cropped.json")
    options = parser.parse_args()
    train, holdout = hold_out(read_questions(options.train), fraction=0.05, seed=0)
    whole = sample(train, options.questions, seed=0).questions
    tokenizer, rng = read_tokenizer(fetch("albert/albert-base-v2").folder), np.random.default_rng(0)
    cropped = [crop(question, options.tokens, tokenizer, rng) for question in whole]
    for index in rng.permutation(len(whole))[: round(options.uncropped * len(whole))]:
        cropped[index] = whole[index]
    for name, questions in {"cropped": cropped, "whole": whole, "holdout": holdout.questions}.items():
        write_json(options.out / f"{name}.json", in_squad_layout(replace(train, questions=questions, articles={})))
        print(f"{name}: {len(questions):,} questions")


if __name__ == "__main__":
    main()
