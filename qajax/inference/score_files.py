"""Scores a predictions file against a labelled data set. It imports no JAX."""

import logging
import math

from qajax.data.qa.prediction_files import ANSWERS, SCORES, read_by_id
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.sentinels import is_sentinel
from qajax.data.qa.sources import read_questions
from qajax.errors import QajaxError, first_few
from qajax.files.reading import PathLike
from qajax.metrics import squad

log = logging.getLogger(__name__)


def score_files(
    data: PathLike,
    predictions: PathLike,
    na_probs: PathLike | None = None,
    threshold: float | None = None,
    skip_bad: bool = False,
) -> dict[str, float]:
    questions = read_questions(data, skip_bad).require_labels()
    golds = questions.golds()
    answers = _read_answers(predictions, questions)
    if na_probs is None:
        if threshold is not None:
            raise QajaxError("--threshold applies to no-answer scores, so it needs --na-probs.")
        return squad.score(golds, answers, questions.version)
    if questions.version == "1.1":
        raise QajaxError(f"{data}: is SQuAD 1.1, whose rules have no use for no-answer scores.")

    scores = _read_scores(na_probs, answers)
    if threshold is None:
        threshold = squad.OFFICIAL_THRESHOLD
        if overruled := sum(bool(text) and scores[key] > threshold for key, text in answers.items()):
            log.warning(
                f"{na_probs}: {overruled:,} answers have a score above the official default threshold of 1, "
                "so they count as abstentions. Pass --threshold inf to score the answers as they stand."
            )
    elif math.isnan(threshold):
        raise QajaxError("The threshold must be a number or inf, not nan.")
    return squad.score(golds, answers, questions.version, scores, threshold)


def _read_answers(path: PathLike, data: QuestionSet) -> dict[str, str]:
    contexts, source = {question.id: question.context for question in data.questions}, data.source
    answers = read_by_id(path, ANSWERS)
    missing = [key for key in contexts if key not in answers]
    if len(missing) == len(contexts):
        raise QajaxError(f"{path}: none of its ids is in {source}.")
    if missing:
        log.warning(f"{path}: {len(missing):,} questions have no prediction and score 0 ({first_few(missing)}).")
    if extra := [key for key in answers if key not in contexts]:
        log.warning(f"{path}: {len(extra):,} ids are not in {source} and are ignored ({first_few(extra)}).")
    # A model that was trained with a sentinel text for "no answer" abstains by answering with that text.
    return {key: "" if is_sentinel(text, contexts[key]) else text for key, text in answers.items() if key in contexts}


def _read_scores(path: PathLike, answers: dict[str, str]) -> dict[str, float]:
    scores = read_by_id(path, SCORES)
    if missing := [key for key in answers if key not in scores]:
        raise QajaxError(f"{path}: {len(missing):,} predictions have no score ({first_few(missing)}).")
    if not_finite := [key for key, value in scores.items() if not -math.inf < value < math.inf]:
        raise QajaxError(f"{path}: {len(not_finite):,} scores are not finite ({first_few(not_finite)}).")
    return scores
