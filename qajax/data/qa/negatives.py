"""Adds unanswerable training questions to data that has too few of its own.

A model that is trained only on questions with answers learns that there always is one, and stops abstaining.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.same_text import comparable
from qajax.data.qa.sources import read_questions

_MOST_NEAR_MISSES = 32  # The shipped sample is small, and more of it would crowd out the user's data in a short run.
_OWN_EVERY = 3  # One in this many mismatched pairs tries the data's own paragraphs first.
_TRIES = 8
_STREAM = 2  # This seeds a random stream that is separate from the training sampler's.


def with_negatives(
    data: QuestionSet,
    share: float,
    seed: int,
    scored: Sequence[QuestionSet] = (),
    has_judge: bool = False,
    is_of_fields: bool = False,
) -> QuestionSet:
    """Returns `data` plus copies of its questions on other paragraphs, until `share` of all questions are unanswerable.

    A model declines such pairs so easily that they give almost no gradient, and it would still drift towards answering.
    So some near misses, the shipped sample's unanswerable questions, are added too. A paragraph of the sample is not
    used if `data` or one of the `scored` sets has it. An unlabelled question counts as answerable. Nothing shows
    that another paragraph of `data` lacks its answer, so it gets one only with `has_judge`: a teacher that declines.
    With `is_of_fields` no question gets one, since a document without a field's label most likely has that field too.
    """
    answerable = sum(not question.is_unanswerable for question in data.questions)
    wanted = math.ceil(answerable * share / (1 - share)) - (len(data.questions) - answerable)
    if wanted <= 0:
        return data

    taken = {comparable(paragraph) for part in (data, *scored) for paragraph in part.contexts()}
    sample = read_questions("sample:train")
    sample = sample.without_paragraphs({each for each in sample.contexts() if comparable(each) in taken})
    rng = np.random.default_rng([seed, _STREAM])
    own = [] if is_of_fields else sorted(data.contexts())
    pairs = _mismatched_pairs(data, own, sorted(sample.contexts()), wanted, rng, has_judge)
    unanswerable = [question for question in sample.questions if question.is_unanswerable]
    drawn = (unanswerable[index] for index in rng.permutation(len(unanswerable))[: min(wanted, _MOST_NEAR_MISSES)])
    near_misses = [Question(f"{each.id} of the sample", each.text, each.context, ()) for each in drawn]
    return data.with_questions([*data.questions, *pairs, *near_misses])


def _mismatched_pairs(
    data: QuestionSet, own: list[str], unrelated: list[str], count: int, rng: np.random.Generator, has_judge: bool
) -> list[Question]:
    """Returns up to `count` of the answerable questions, each paired with a paragraph that lacks its answer.

    Some get one of its `own` paragraphs, so that the model learns that being on topic does not imply an answer. Most
    get an `unrelated` paragraph, because one from `data` may answer the question in other words.
    """
    key = cache(comparable)
    answerable = [question for question in data.questions if not question.is_unanswerable]
    # The same question may be labelled on several paragraphs, and none of them may be used as its negative.
    answering: dict[str, set[str]] = defaultdict(set)
    for question in answerable:
        answering[key(question.text)].add(key(question.context))

    def lacks_answer(paragraph: str, question: Question) -> bool:
        has_words = any(key(gold) in key(paragraph) for gold in question.golds)
        return not has_words and key(paragraph) not in answering[key(question.text)]

    pairs = []
    for number, index in enumerate(rng.permutation(len(answerable))[:count]):
        question = answerable[index]
        related = own if has_judge or question.answers is not None else []
        pools = (related, unrelated) if number % _OWN_EVERY == 0 else (unrelated, related)
        drawn = [pool[place] for pool in pools if pool for place in rng.integers(len(pool), size=_TRIES)]
        if paragraph := next((each for each in drawn if lacks_answer(each, question)), None):
            answers = None if has_judge and question.answers is None else ()
            pairs.append(Question(f"{question.id} on another paragraph", question.text, paragraph, answers))
    return pairs
