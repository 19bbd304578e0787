"""Divides questions into training, holdout and evaluation sets."""

import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter

import numpy as np

from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.same_text import comparable
from qajax.data.qa.sources import read_questions
from qajax.data.qa.stretches import stretch_key
from qajax.data.qa.unlabelled import read_unlabelled, split_by_labels, with_unlabelled
from qajax.data.splits import DataConfig, Splits, TextKey, holdout_count
from qajax.errors import QajaxError

log = logging.getLogger(__name__)

_FEW_DOCUMENTS = 20
_TOLERATED_HOLDOUT = 0.15
_MOST_LONG_QUESTIONS = 200  # Each takes dozens of windows, in every scoring of the holdout.
_SQUAD_TRAINING_TITLES = ("IPod", "Solar_energy", "Sino-Tibetan_relations_during_the_Ming_dynasty")
_SQUAD_UNANSWERABLE_RATE = 0.5

_DocumentOf = Callable[[Question], str] | None
"""A function that names a question's document, or None if each paragraph stands alone."""
ReadSource = Callable[[DataConfig, str, bool], QuestionSet]
"""A function that reads one of a recipe's data sources, given whether it is the one to train on."""


def _read_source(config: DataConfig, source: str, for_training: bool) -> QuestionSet:
    return read_questions(source, config.skip_bad, for_training=for_training)


def load_splits(
    config: DataConfig, has_teacher: bool = False, more: str | None = None, read_source: ReadSource = _read_source
) -> Splits[QuestionSet]:
    """Reads and splits the data. With a teacher, training takes unlabelled questions too, and those of `more`."""

    def read(source: str) -> QuestionSet:
        return read_source(config, source, False).require_labels()

    train = read_source(config, config.train, True)
    unlabelled = [read_unlabelled(more, config.skip_bad)] if more else []
    if has_teacher and (parts := split_by_labels(train))[1].questions:
        train, unlabelled = parts[0], [parts[1], *unlabelled]
    train = train.require_labels()
    holdout = read(config.holdout) if isinstance(config.holdout, str) else None
    evaluation = read(config.eval) if config.eval else None
    key = config.text_key(text for part in (train, *unlabelled, holdout) if part for text in part.paragraphs())
    if isinstance(config.holdout, float) and train.questions:
        train, holdout = hold_out(train, config.holdout, config.sample_seed, key)
    elif isinstance(config.holdout, float):
        log.warning(f"{train.source}: has no labels to hold out, so the run keeps its last checkpoint, unscored.")
    for part in unlabelled:
        train = with_unlabelled(train, part, holdout, key)

    splits = Splits(
        sample(train, config.train_limit, config.sample_seed),
        sample(holdout, _holdout_size(holdout, config), config.sample_seed) if holdout else None,
        sample(evaluation, config.eval_limit, config.sample_seed) if evaluation else None,
    )
    _warn_of_shared_contexts(splits, key)
    return splits


def _holdout_size(holdout: QuestionSet, config: DataConfig) -> int:
    long = sum(config.is_sampled(question.context) for question in holdout.questions)
    if config.holdout_limit or config.eval_limit or long <= _MOST_LONG_QUESTIONS:
        return config.holdout_size
    return min(config.holdout_size, len(holdout.questions) * _MOST_LONG_QUESTIONS // long)


def expected_unanswerable_rate(train: QuestionSet) -> float | None:
    """Returns the value of `data.unanswerable_rate: auto`: 0.5 for SQuAD's training set, and None for other data.

    SQuAD 2.0's training set is a third unanswerable, but its dev and test sets were built to be half. Other data is
    assumed to have the rate that occurs in use.
    """
    return _SQUAD_UNANSWERABLE_RATE if is_squads_training_set(train) else None


def is_squads_training_set(data: QuestionSet) -> bool:
    """Recognizes that set by its article titles, so that a local copy counts too."""
    return all(title in data.articles for title in _SQUAD_TRAINING_TITLES)


def hold_out(
    data: QuestionSet, fraction: float, seed: int, key: TextKey | None = None
) -> tuple[QuestionSet, QuestionSet]:
    """Returns (train, holdout), split by whole documents, or by paragraphs if the documents are few or very uneven.

    Paragraphs with the same `key` stay together. Unless it is given, they are those that overlap.
    """
    key = key or stretch_key(data.paragraphs())
    if len({key(question.title) for question in data.questions}) >= _FEW_DOCUMENTS:
        train, holdout = _hold_out_units(data, fraction, seed, key, attrgetter("title"))
        is_swollen = len(holdout.questions) > max(2 * fraction, _TOLERATED_HOLDOUT) * len(data.questions)
        if not is_swollen and _kinds(train) == _kinds(data):
            return train, holdout
    train, holdout = _hold_out_units(data, fraction, seed, key, document_of=None)
    for kind in _kinds(data) - _kinds(train):
        log.warning(f"{data.source}: every {kind} question fell in the holdout, so none is trained on.")
    return train, holdout


def split_by_document(data: QuestionSet, fraction: float) -> tuple[QuestionSet, QuestionSet]:
    """Returns (train, holdout), holding out about `fraction` of the documents.

    Unlike `hold_out`, this never falls back to paragraphs, however few or uneven the documents are.
    """
    key, article = stretch_key(data.paragraphs()), attrgetter("article")
    if len({*_units(data, key, article).values()}) < 2:
        raise QajaxError(f"{data.source}: is one document, so it cannot be split by document. Give it several titles.")
    return _hold_out_units(data, fraction, 0, key, article)


def documents_of(data: QuestionSet, by_article: bool) -> list[str]:
    """Returns a key for each question's document: its article, or else its stretch of overlapping paragraphs."""
    key = stretch_key(data.paragraphs())
    units = _units(data, key, attrgetter("article") if by_article else None)
    return [units[key(question.context)] for question in data.questions]


def _units(data: QuestionSet, key: TextKey, document_of: _DocumentOf) -> dict[str, str]:
    """Maps each paragraph's key to its document's, or to itself. One that is in two documents stays with the first."""
    units: dict[str, str] = {}
    for question in data.questions:
        paragraph = key(question.context)
        units.setdefault(paragraph, (document_of and key(document_of(question))) or paragraph)
    return units


def _kinds(data: QuestionSet) -> set[str]:
    return {"answerable" if question.is_answerable else "unanswerable" for question in data.questions}


def _hold_out_units(
    data: QuestionSet, fraction: float, seed: int, key: TextKey, document_of: _DocumentOf
) -> tuple[QuestionSet, QuestionSet]:
    """Holds out `fraction` of the units (documents or paragraphs), stratified by having an unanswerable question.

    A third of SQuAD 2.0's training articles have no unanswerable question at all, so a plain draw can leave
    a holdout that says little about when to abstain.
    """
    unit_of = _units(data, key, document_of)
    asked: dict[str, list[Question]] = defaultdict(list)
    for question in data.questions:
        asked[unit_of[key(question.context)]].append(question)
    if len(asked) < 2:
        raise QajaxError(
            f"{data.source}: all questions share one paragraph, or passages that overlap one another, so none can be "
            "held out. Set data.holdout=null to train on all of them, or set it to another file."
        )

    def is_main_stretch(questions: Sequence[Question]) -> bool:
        is_most = not document_of and len(questions) > len(data.questions) / 2
        return is_most and len({comparable(question.context) for question in questions}) > 1

    # A chain of overlapping passages can have nearly all the questions, and then training needs it.
    units = [unit for unit, questions in asked.items() if not is_main_stretch(questions)]
    size = holdout_count(fraction, len(asked))
    has_unanswerable = [not all(question.is_answerable for question in asked[unit]) for unit in units]
    held = {units[index] for index in _stratified(has_unanswerable, size, seed)}
    return (
        # Held-out paragraphs are not shown even as distractors.
        data.without_paragraphs({text for text in data.paragraphs() if unit_of.get(key(text)) in held}),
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
    contexts = {name: part.contexts() if part else () for name, part in splits._asdict().items()}
    for used, judged in (("train", "holdout"), ("train", "eval"), ("holdout", "eval")):
        known = set(map(key, contexts[used]))
        if shared := {comparable(text) for text in contexts[judged] if key(text) in known}:
            log.warning(
                f"data.{judged} shares {len(shared):,} paragraphs with data.{used}, so its scores will flatter."
            )
