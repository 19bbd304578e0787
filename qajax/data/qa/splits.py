"""Divides questions into training, holdout and evaluation sets."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.same_text import comparable
from qajax.data.qa.sources import read_questions
from qajax.data.qa.unlabelled import read_unlabelled, split_by_labels, with_unlabelled
from qajax.data.splits import DataConfig, Splits, TextKey
from qajax.errors import QajaxError

log = logging.getLogger(__name__)

_FEW_DOCUMENTS = 20
_TOLERATED_HOLDOUT = 0.15
_SQUAD_TRAINING_TITLES = ("IPod", "Solar_energy", "Sino-Tibetan_relations_during_the_Ming_dynasty")
_SQUAD_UNANSWERABLE_RATE = 0.5


def load_splits(config: DataConfig, has_teacher: bool = False, more: str | None = None) -> Splits[QuestionSet]:
    """Reads and splits the data. With a teacher, training takes unlabelled questions too, and those of `more`."""

    def read(source: str) -> QuestionSet:
        return read_questions(source, config.skip_bad).require_labels()

    train, holdout, key = read_questions(config.train, config.skip_bad, for_training=True), None, config.text_key
    unlabelled = [read_unlabelled(more, config.skip_bad)] if more else []
    if has_teacher and (parts := split_by_labels(train))[1].questions:
        train, unlabelled = parts[0], [parts[1], *unlabelled]
    train = train.require_labels()
    if isinstance(config.holdout, str):
        holdout = read(config.holdout)
    elif config.holdout and train.questions:
        train, holdout = hold_out(train, config.holdout, config.sample_seed, key)
    elif config.holdout:
        log.warning(f"{train.source}: has no labels to hold out, so the run keeps its last checkpoint, unscored.")
    for part in unlabelled:
        train = with_unlabelled(train, part, holdout, key)
    evaluation = read(config.eval) if config.eval else None

    splits = Splits(
        sample(train, config.train_limit, config.sample_seed),
        sample(holdout, config.holdout_size, config.sample_seed) if holdout else None,
        sample(evaluation, config.eval_limit, config.sample_seed) if evaluation else None,
    )
    _warn_of_shared_contexts(splits, key)
    return splits


def expected_unanswerable_rate(train: QuestionSet) -> float | None:
    """Returns the value of `data.unanswerable_rate: auto`: 0.5 for SQuAD's training set, and None for other data.

    SQuAD 2.0's training set is a third unanswerable, but its dev and test sets were built to be half. It is recognized
    by its article titles, so that a local copy counts too. Other data is assumed to have the rate that occurs in use.
    """
    is_squad = all(title in train.articles for title in _SQUAD_TRAINING_TITLES)
    return _SQUAD_UNANSWERABLE_RATE if is_squad else None


def hold_out(
    data: QuestionSet, fraction: float, seed: int, key: TextKey = comparable
) -> tuple[QuestionSet, QuestionSet]:
    """Returns (train, holdout), split by whole documents, or by paragraphs if the documents are few or very uneven."""
    if len({key(question.title) for question in data.questions}) >= _FEW_DOCUMENTS:
        train, holdout = _hold_out_units(data, fraction, seed, key, by_document=True)
        is_swollen = len(holdout.questions) > max(2 * fraction, _TOLERATED_HOLDOUT) * len(data.questions)
        if not is_swollen and _kinds(train) == _kinds(data):
            return train, holdout
    train, holdout = _hold_out_units(data, fraction, seed, key, by_document=False)
    for kind in _kinds(data) - _kinds(train):
        log.warning(f"{data.source}: every {kind} question fell in the holdout, so none is trained on.")
    return train, holdout


def split_by_document(data: QuestionSet, fraction: float) -> tuple[QuestionSet, QuestionSet]:
    """Returns (train, holdout), holding out about `fraction` of the documents.

    Unlike `hold_out`, this never falls back to paragraphs, however few or uneven the documents are.
    """
    articles, key = [replace(question, title=question.article) for question in data.questions], cache(comparable)
    if len({key(question.article) or key(question.context) for question in articles}) < 2:
        raise QajaxError(f"{data.source}: is one document, so it cannot be split by document. Give it several titles.")
    train, holdout = _hold_out_units(data.with_questions(articles), fraction, 0, key, by_document=True)
    held = {question.id for question in holdout.questions}
    return (
        train.with_questions([question for question in data.questions if question.id not in held]),
        data.with_questions([question for question in data.questions if question.id in held]),
    )


def _kinds(data: QuestionSet) -> set[str]:
    return {"answerable" if question.is_answerable else "unanswerable" for question in data.questions}


def _hold_out_units(
    data: QuestionSet, fraction: float, seed: int, key: TextKey, by_document: bool
) -> tuple[QuestionSet, QuestionSet]:
    """Holds out `fraction` of the units (documents or paragraphs), stratified by having an unanswerable question.

    A third of SQuAD 2.0's training articles have no unanswerable question at all, so a plain draw can leave
    a holdout that says little about when to abstain.
    """
    unit_of: dict[str, str] = {}  # A paragraph that is filed under two titles stays with the first.
    has_unanswerable: dict[str, bool] = defaultdict(bool)
    for question in data.questions:
        paragraph = key(question.context)
        unit = unit_of.setdefault(paragraph, (by_document and key(question.title)) or paragraph)
        has_unanswerable[unit] |= not question.is_answerable
    if len(has_unanswerable) < 2:
        raise QajaxError(
            f"{data.source}: all questions share one paragraph, so none can be held out. "
            "Set data.holdout=null to train on all of them, or set it to another file."
        )

    units = list(has_unanswerable)
    size = min(max(round(fraction * len(units)), 1), len(units) - 1)
    held = {units[index] for index in _stratified(list(has_unanswerable.values()), size, seed)}
    paragraphs = {question.context for question in data.questions}.union(*data.articles.values())
    return (
        # Held-out paragraphs are not shown even as distractors.
        data.without_paragraphs({text for text in paragraphs if unit_of.get(key(text)) in held}),
        data.with_questions([q for q in data.questions if unit_of[key(q.context)] in held]),
    )


def sample(data: QuestionSet, limit: int | None, seed: int) -> QuestionSet:
    """Returns at most `limit` random questions, in their original order and with about the same share unanswerable."""
    questions = data.questions
    if limit is None or limit >= len(questions):
        return data
    chosen = _stratified([not question.is_answerable for question in questions], limit, seed)
    return data.with_questions([questions[index] for index in chosen])


def _stratified(flags: Sequence[bool], size: int, seed: int) -> list[int]:
    """Returns the sorted indices of a random sample of `size` items, with flagged items in proportion.

    The number of flagged items is rounded up, so that rare ones are not missed.
    """
    order = np.random.default_rng(seed).permutation(len(flags))
    is_flagged = np.asarray(flags)[order]
    flagged = -(-size * int(is_flagged.sum()) // len(flags))
    return sorted([*order[is_flagged][:flagged].tolist(), *order[~is_flagged][: size - flagged].tolist()])


def _warn_of_shared_contexts(splits: Splits[QuestionSet], key: TextKey) -> None:
    contexts = {name: set(map(key, part.contexts())) for name, part in splits._asdict().items() if part}
    for used, judged in (("train", "holdout"), ("train", "eval"), ("holdout", "eval")):
        if shared := contexts.get(used, set()) & contexts.get(judged, set()):
            log.warning(
                f"data.{judged} shares {len(shared):,} paragraphs with data.{used}, so its scores will flatter."
            )
