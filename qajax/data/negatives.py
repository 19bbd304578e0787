"""Questions paired with paragraphs that lack their answer.

A model that is trained only on questions with answers learns that there always is one, and stops abstaining.
"""

import math
from collections import defaultdict
from functools import cache

import numpy as np

from qajax.data.questions import Question, QuestionSet
from qajax.data.same_text import comparable
from qajax.data.sources import read_questions

_OWN_EVERY = 3
_TRIES = 8
_STREAM = 2  # Keeps these draws apart from the sampler's.


def with_negatives(data: QuestionSet, share: float, seed: int) -> QuestionSet:
    """Returns `data` with some questions asked again on other paragraphs, until `share` of all have no answer.

    Some pairs take another of the data's own paragraphs, so that being on topic is not enough for an answer. Most take
    an unrelated one from the shipped sample, because an own paragraph may answer the question in other words.
    """
    answerable = [question for question in data.questions if question.is_answerable]
    wanted = math.ceil(len(answerable) * share / (1 - share)) - (len(data.questions) - len(answerable))
    if wanted <= 0:
        return data

    key = cache(comparable)
    own, unrelated = sorted(data.contexts()), sorted(read_questions("sample:train").contexts())
    # The same question may be labelled on several paragraphs, and none of those can be its negative.
    answering: dict[str, set[str]] = defaultdict(set)
    for question in answerable:
        answering[key(question.text)].add(key(question.context))

    def lacks_answer(paragraph: str, question: Question) -> bool:
        has_words = any(key(gold) in key(paragraph) for gold in question.golds)
        return not has_words and key(paragraph) not in answering[key(question.text)]

    rng, negatives = np.random.default_rng([seed, _STREAM]), []
    for number, index in enumerate(rng.permutation(len(answerable))[:wanted]):
        question = answerable[index]
        pools = (own, unrelated) if number % _OWN_EVERY == 0 else (unrelated,)
        drawn = [pool[place] for pool in pools for place in rng.integers(len(pool), size=_TRIES)]
        if paragraph := next((each for each in drawn if lacks_answer(each, question)), None):
            negatives.append(Question(f"{question.id} on another paragraph", question.text, paragraph, ()))
    return data.with_questions([*data.questions, *negatives])
