"""The method by which transformers' `run_qa` example makes training windows. It uses nothing of qajax's."""

import gzip
import json
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

NO_ANSWER = (0, 0)
"""The label of a window without the answer: the position of [CLS], twice."""


class Example(NamedTuple):
    """A question exactly as SQuAD's file has it."""

    question: str
    context: str
    answer: tuple[int, int] | None
    """The first answer's start and exclusive end, in characters."""


class Feature(NamedTuple):
    """One window, without padding."""

    token_ids: list[int]
    segment_ids: list[int]
    context: list[int]
    """The positions of the context's tokens."""
    label: tuple[int, int]


def read_examples(path: Path) -> dict[str, Example]:
    """Returns the questions of a SQuAD file, which may be gzipped, by id."""
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    examples = {}
    for paragraph in (each for article in json.loads(content)["data"] for each in article["paragraphs"]):
        for asked in paragraph["qas"]:
            spans = [(each["answer_start"], each["answer_start"] + len(each["text"])) for each in asked["answers"]]
            examples[asked["id"]] = Example(asked["question"], paragraph["context"], spans[0] if spans else None)
    return examples


def make_features(
    tokenizer: Any, example: Example, max_length: int, stride: int
) -> tuple[list[Feature], list[list[tuple[int, int]]]]:
    """Returns the example's windows, and the character offsets of each window's tokens."""
    encoded = tokenizer(
        example.question.lstrip(),
        example.context,
        truncation="only_second",
        max_length=max_length,
        stride=stride,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
        return_token_type_ids=True,
    )
    features = []
    for row, offsets in enumerate(encoded["offset_mapping"]):
        context = [position for position, part in enumerate(encoded.sequence_ids(row)) if part == 1]
        label = find_label(offsets, context, example.answer)
        features.append(Feature(encoded["input_ids"][row], encoded["token_type_ids"][row], context, label))
    return features, encoded["offset_mapping"]


def find_label(offsets: list[tuple[int, int]], context: list[int], answer: tuple[int, int] | None) -> tuple[int, int]:
    """Walks inwards from both ends of the window's context, for as long as the answer stays within the tokens.

    As in `run_qa`, nothing stops the walk at the context's end, and a special token has the offsets (0, 0).
    """
    if answer is None or offsets[context[0]][0] > answer[0] or offsets[context[-1]][1] < answer[1]:
        return NO_ANSWER
    forwards = takewhile(lambda position: offsets[position][0] <= answer[0], range(context[0], len(offsets)))
    backwards = takewhile(lambda position: offsets[position][1] >= answer[1], range(context[-1], -1, -1))
    return max(forwards), min(backwards)
