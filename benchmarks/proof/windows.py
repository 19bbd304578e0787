"""Compares the windows and labels that qajax trains on with those of transformers' `run_qa` method, on SQuAD.

`run_qa`'s side reads the file itself, and uses transformers' tokenizer. Where the two differ, each known kind of
difference is applied to `run_qa`'s side as an exact rule, and counted if it changes anything. A question that still
differs in any token, segment, window or label is unexplained, and the status is then 1.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchmarks.proof.run_qa import NO_ANSWER, Example, Feature, make_features, read_examples
from qajax.data.batching.sampling import Sampler
from qajax.data.batching.windows import WindowConfig
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.huggingface.hub import fetch
from qajax.huggingface.tokenizer import read_tokenizer

MODELS = ("albert/albert-base-v2", "google-bert/bert-base-uncased", "deepset/roberta-base-squad2")
SIZES = (WindowConfig(), WindowConfig(max_length=96, overlap=32))
"""The recipe's windows, and some so short that most passages need several."""

SPACES = "white space in the question"
OVERLAP = "overlap above half a window"
PAST_END = "run_qa's start is past the context"
FIRST_CHARACTER = "tokens share the first character"
LAST_CHARACTER = "tokens share the last character"
SPLIT_CHARACTER = "a window ends within the last character"
LEFT_OUT = "no window holds the answer"
UNEXPLAINED = "unexplained"

Reference = tuple[list[Feature], list[list[tuple[int, int]]]]
"""A question's windows by `run_qa`'s method, and the offsets of their tokens."""


@dataclass
class Comparison:
    """The outcome for one tokenizer and one size of window."""

    questions: int = 0
    equal: int = 0
    """The questions whose windows are all the same before any rule is applied."""
    with_several_windows: int = 0
    our_windows: int = 0
    their_windows: int = 0
    kinds: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    """A description of each question that has a kind of difference. A question may have several kinds."""


def our_features(data: QuestionSet, model: str, config: WindowConfig) -> dict[str, list[Feature]]:
    """Returns each question's rows in an epoch of training, read back from the arrays that the model is given."""
    tokenizer = read_tokenizer(fetch(model).folder, model)
    sampler = Sampler(data, tokenizer, config, sampling="own", abstains=True, seed=0)
    windows, features = sampler.windows, defaultdict(list)
    for example in sampler.draw(0):
        batch = sampler.batch(example[None], 1, config.max_length)
        tokens, segments = (array[batch.is_token].tolist() for array in (batch.token_ids, batch.segment_ids))
        context = batch.can_point[0].nonzero()[0][1:].tolist()
        question = windows.questions[windows.windows[example[0]].question]
        features[question.id].append(Feature(tokens, segments, context, tuple(batch.answer[0].tolist())))
    return features


def compare(data: QuestionSet, examples: dict[str, Example], model: str, config: WindowConfig) -> Comparison:
    from transformers import AutoTokenizer

    tokenizer, by_id = AutoTokenizer.from_pretrained(model), our_features(data, model, config)
    result = Comparison(questions=len(data.questions))
    for question in data.questions:
        ours, example = by_id[question.id], examples[question.id]
        reference = _reference(tokenizer, example, config.max_length, config.overlap)
        result.our_windows += len(ours)
        result.their_windows += len(reference[0])
        result.with_several_windows += len(reference[0]) > 1
        if ours and ours == reference[0]:
            result.equal += 1
            continue
        for kind, detail in dict(explain(ours, reference, example, tokenizer, config)).items():
            result.kinds[kind].append(f"{question.id}: {detail}")
    return result


def _reference(tokenizer: Any, example: Example, max_length: int, stride: int) -> Reference:
    """Returns no windows if the question leaves too little room for the stride, where `run_qa` would stop."""
    room = _room(tokenizer, example, max_length)
    if room <= stride and len(tokenizer.tokenize(example.context)) > room:
        return [], []
    return make_features(tokenizer, example, max_length, stride)


def _room(tokenizer: Any, example: Example, max_length: int) -> int:
    question = tokenizer.tokenize(example.question.lstrip())
    return max_length - len(question) - tokenizer.num_special_tokens_to_add(pair=True)


def explain(
    ours: list[Feature], reference: Reference, example: Example, tokenizer: Any, config: WindowConfig
) -> Iterator[tuple[str, str]]:
    """Applies the rules to `run_qa`'s side in turn, and yields the kind and a description of each that changes it."""

    def sizes(features: list[Feature]) -> list[int]:
        return [len(feature.context) for feature in features]

    def tokens(feature: Feature) -> list[str]:
        return tokenizer.convert_ids_to_tokens(feature.token_ids[feature.label[0] : feature.label[1] + 1])

    tidy = example._replace(question=" ".join(example.question.split()))
    tidied = _reference(tokenizer, tidy, config.max_length, config.overlap)
    if tidied[0] != reference[0]:
        yield SPACES, f"{example.question[:100]!r}, of {len(example.question):,} characters"
    overlap = min(config.overlap, _room(tokenizer, tidy, config.max_length) // 2)
    theirs, offsets = _reference(tokenizer, tidy, config.max_length, overlap)
    if theirs != tidied[0]:
        yield OVERLAP, f"an overlap of {overlap} gives contexts of {sizes(theirs)} tokens, not {sizes(tidied[0])}"

    answer = example.context[slice(*example.answer)] if example.answer else None
    for row, before in enumerate(theirs):
        for kind, rule in _LABEL_RULES.items() if before.label != NO_ANSWER else ():
            if (label := rule(theirs[row], offsets[row])) != theirs[row].label:
                theirs[row] = theirs[row]._replace(label=label)
                yield kind, f"{answer!r} is {tokens(theirs[row])} at {label}, not {tokens(before)} at {before.label}"
        if row < len(ours) and ours[row].label == NO_ANSWER and _is_cut(theirs[row], example, tokenizer):
            theirs[row] = theirs[row]._replace(label=NO_ANSWER)
            yield SPLIT_CHARACTER, f"window {row + 1} has {tokens(before)} of {answer!r}, and qajax gives it no label"

    if answer and theirs and not ours and all(feature.label == NO_ANSWER for feature in theirs):
        yield LEFT_OUT, f"run_qa labels all {len(theirs)} windows as without {answer!r}"
    elif not ours or ours != theirs:
        labels = [[feature.label for feature in side] for side in (ours, theirs)]
        yield UNEXPLAINED, f"{answer!r}: contexts of {sizes(ours)} and {sizes(theirs)} tokens, with the labels {labels}"


def _is_cut(feature: Feature, example: Example, tokenizer: Any) -> bool:
    """Says whether the label is at the end of its window, which lacks a token of the answer's last character."""
    start, end = feature.label
    if example.answer is None or end != feature.context[-1]:
        return False
    offsets = tokenizer(example.context, add_special_tokens=False, return_offsets_mapping=True)["offset_mapping"]
    return end - start + 1 < sum(left < example.answer[1] and right > example.answer[0] for left, right in offsets)


def _start_within_context(feature: Feature, offsets: list[tuple[int, int]]) -> tuple[int, int]:
    return min(feature.label[0], feature.context[-1]), feature.label[1]


def _first_of_equal_starts(feature: Feature, offsets: list[tuple[int, int]]) -> tuple[int, int]:
    start, end = feature.label
    sharing = [each for each in feature.context if offsets[each][0] == offsets[start][0] < offsets[each][1]]
    return min(sharing, default=start), end


def _last_of_equal_ends(feature: Feature, offsets: list[tuple[int, int]]) -> tuple[int, int]:
    start, end = feature.label
    sharing = [each for each in feature.context if offsets[each][0] < offsets[end][1] == offsets[each][1]]
    return start, max(sharing, default=end)


_LABEL_RULES: dict[str, Callable[[Feature, list[tuple[int, int]]], tuple[int, int]]] = {
    PAST_END: _start_within_context,
    FIRST_CHARACTER: _first_of_equal_starts,
    LAST_CHARACTER: _last_of_equal_ends,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="SQuAD JSON, which may be gzipped")
    parser.add_argument("--models", nargs="+", default=MODELS, help="the checkpoints whose tokenizers are compared")
    parser.add_argument("--questions", type=int, default=5000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--examples", type=int, default=3, help="how many to print of each kind of difference")
    options = parser.parse_args()
    data = sample(read_questions(options.data, for_training=True), options.questions, options.seed)
    examples, has_failed = read_examples(options.data), False
    for model in options.models:
        for config in SIZES:
            result = compare(data, examples, model, config)
            print(
                f"{model}, {config.max_length} tokens, overlap {config.overlap}: {result.equal:,} of "
                f"{result.questions:,} questions are equal, and {result.with_several_windows:,} have several windows. "
                f"qajax has {result.our_windows:,} windows, and run_qa {result.their_windows:,}."
            )
            for kind in dict.fromkeys([UNEXPLAINED, *result.kinds]):
                found = result.kinds.get(kind, [])
                print(f"  {kind}: {len(found):,}", *found[: options.examples], sep="\n    ", flush=True)
            has_failed |= UNEXPLAINED in result.kinds
    parser.exit(1 if has_failed else 0)


if __name__ == "__main__":
    main()
