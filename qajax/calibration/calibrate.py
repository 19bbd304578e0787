"""Fits a model's confidence and its abstention cut-off to labelled questions that it was not trained on."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt

from qajax.config import Config, validate
from qajax.data.formats.in_memory import DataSource
from qajax.data.qa.overlap import unrecorded_paragraphs, without_trained_on
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.same_text import comparable, text_hash
from qajax.data.qa.splits import documents_of, is_squads_training_set
from qajax.documents.document import Document
from qajax.ensemble import Ensemble, Member
from qajax.errors import QajaxError
from qajax.files.reading import PathLike
from qajax.inference.answers import RankedSpans
from qajax.inference.decision import DEFAULT_PASSAGES, Decision
from qajax.inference.predictors import make_predictor, training_paragraphs
from qajax.inference.reader import as_questions
from qajax.inference.reading import Asked, read_contexts, read_in_turn
from qajax.metrics import squad
from qajax.metrics.calibration import Calibration, ConfidenceCurve, Level, calibration_error, reliability, risk_coverage
from qajax.metrics.precision_bound import RISK, certified_cut
from qajax.metrics.threshold import tune_threshold
from qajax.retrieval.choice import choose_retriever
from qajax.retrieval.collection import Collection
from qajax.retrieval.retriever import Retriever
from qajax.storage.loading import Source, is_run, load_trained, open_models
from qajax.storage.manifests import is_run_or_export, read_export_settings
from qajax.tasks.span_qa.prediction import Predictor

log = logging.getLogger(__name__)

_FEW_QUESTIONS = 200


class _Settings(Config):
    precision: float | None = Field(gt=0, lt=1)
    level: Level
    min_f1: float | None = Field(gt=0, le=1)
    by: Literal["paragraph", "article"]
    passages: PositiveInt
    absent: float = Field(ge=0, lt=1)


def calibrate(
    model: Source,
    data: DataSource | QuestionSet,
    *,
    precision: float | None = None,
    level: Level = "paragraph",
    min_f1: float | None = None,
    by: Literal["paragraph", "article"] = "article",
    passages: int = DEFAULT_PASSAGES,
    absent: float = 0.5,
    ranker: PathLike | None = "auto",
    trained_on: DataSource | Sequence[PathLike] | None = None,
) -> Member | Ensemble:
    """Returns a copy of `model` whose confidence is a probability, fitted to the labelled questions in `data`.

    With `precision`, the model also abstains often enough that, with 95% confidence, at least that share of its answers
    are right. Right means an exact match, or an F1 of at least `min_f1`. `by` names the units that this bound takes to
    be independent: whole articles, or paragraphs if new questions will be about the same articles. A list of models is
    calibrated as one `Ensemble`.

    Paragraphs that the model was trained on are left out of `data`. An export that was made elsewhere has no record of
    them, so it needs `trained_on`: its run folder or its training data, a list of those, or "none" if `data` is known
    to be new to it.

    The level "paragraph" is for a given context, and "document" for `Reader.ask` over many passages. At document level,
    the model reads at most `passages` passages, `ranker` is as for `Reader`, and the share `absent` of the questions
    are asked without their own article. `docs/ask/calibration.md` has the assumptions.
    """
    given = dict(precision=precision, level=level, min_f1=min_f1, by=by, passages=passages, absent=absent)  # noqa: C408
    settings, data = validate(_Settings, given, "calibrate"), as_questions(data).require_labels()
    if not any(question.article for question in data.questions):
        settings = settings.model_copy(update={"by": "paragraph"})  # The promise must not speak of articles.
    model = load_trained(model)
    listed = trained_on if isinstance(trained_on, list | tuple) else [trained_on]
    are_rows = any(isinstance(each, Mapping) for each in listed)
    sources = [] if trained_on is None else [trained_on] if are_rows else listed
    total, data = len(data.questions), _without_training_paragraphs(model, data, sources)

    golds = list(data.golds().values())
    predictor, decision, reranking = make_predictor(model), Decision(model.threshold), None
    if level == "paragraph":
        readings = list(read_contexts(predictor, data))
    else:
        is_absent = np.random.default_rng(0).permutation(len(golds)) < round(absent * len(golds))
        retriever = choose_retriever(ranker, "auto", models=model.members)
        readings = _in_documents(predictor, retriever, decision, data, is_absent.tolist(), passages)
        reranking = retriever.pinned_settings()
        golds = [[] if gone else answers for answers, gone in zip(golds, is_absent, strict=True)]
    fitted = _fit(readings, golds, data, settings, decision)
    fitted = fitted.model_copy(update={"left_out": total - len(data.questions), "reranking": reranking})
    return replace(model, calibrations={**model.calibrations, level: fitted})


def _in_documents(
    predictor: Predictor,
    retriever: Retriever,
    decision: Decision,
    data: QuestionSet,
    is_absent: Sequence[bool],
    passages: int,
) -> list[RankedSpans]:
    """Reads each question against all of the articles, or against all but its own where `is_absent` is true."""
    paragraphs: dict[str, dict[str, None]] = defaultdict(dict)
    for key, article in data.articles.items():
        paragraphs[comparable(key)] |= dict.fromkeys(article)
    for question in data.questions:
        paragraphs[_article(question)][question.context] = None
    if len(paragraphs) < 2 and any(is_absent):
        raise QajaxError(
            f"{data.source}: has one article, so none can be taken away to make questions that the documents do not "
            "answer. Give the paragraphs titles, or set --absent 0 and include unanswerable questions."
        )
    collection = Collection([Document("\n\n".join(texts), key) for key, texts in paragraphs.items()])

    def asked(index: int) -> Asked:
        question = data.questions[index]
        searched = collection.without(_article(question) if is_absent[index] else None)
        return question.text, retriever.retrieve(question.text, searched, passages)

    decision = decision.for_search(collection, retriever, passages)
    return [ranked for _, ranked in read_in_turn(predictor, decision, asked, len(data.questions), top_k=1)]


def _article(question: Question) -> str:
    return comparable(question.article) or comparable(question.context)


def _fit(
    readings: Sequence[RankedSpans],
    golds: Sequence[Sequence[str]],
    data: QuestionSet,
    settings: _Settings,
    decision: Decision,
) -> Calibration:
    evidence = np.array([ranked.evidence for ranked in readings])
    if not (has_span := np.isfinite(evidence)).any():
        raise QajaxError(f"{data.source}: every context is blank, so there is no answer to calibrate.")
    exact, f1 = np.array(
        [
            squad.score_answer(ranked.best_text, answers, data.version) if ranked.best_text and answers else (0.0, 0.0)
            for ranked, answers in zip(readings, golds, strict=True)
        ]
    ).T
    is_right = exact == 1 if settings.min_f1 is None else f1 >= settings.min_f1 - 1e-9
    numbers: dict[str, int] = {}
    keys = documents_of(data, by_article=settings.by == "article")
    groups = np.array([numbers.setdefault(key, len(numbers)) for key in keys])

    least_evidence = None
    if settings.precision:
        least_evidence = certified_cut(evidence, is_right, groups, settings.precision)
        if least_evidence is None:
            raise QajaxError(f"{data.source}: {_why_no_cut(evidence, is_right, groups, settings)}")
    elif settings.level == "document":
        tuned = tune_threshold(-evidence, f1, np.array([bool(answers) for answers in golds])).threshold
        least_evidence = -tuned if tuned < math.inf else None

    curve = ConfidenceCurve.fit(evidence[has_span], is_right[has_span])
    is_answered = np.array([*map(replace(decision, least_evidence=least_evidence).is_answered, readings)])
    return Calibration(
        curve=curve,
        least_evidence=least_evidence,
        precision=settings.precision,
        min_f1=settings.min_f1,
        passages=settings.passages if settings.level == "document" else None,
        source=PurePath(data.source).name if not data.source.startswith("hf:") else data.source,
        questions=len(readings),
        unanswerable=sum(not answers for answers in golds),
        by=settings.by,
        groups=len(numbers),
        answered=int(is_answered.sum()),
        right=int(is_right[is_answered].sum()),
        calibration_error=calibration_error(curve(evidence), is_right),
        reliability=reliability(curve(evidence), is_right),
        risk_coverage=risk_coverage(evidence, is_right),
    )


def _why_no_cut(evidence: np.ndarray, is_right: np.ndarray, groups: np.ndarray, settings: _Settings) -> str:
    """Returns the message that explains why no cut-off can guarantee the requested precision."""
    surest = is_right[np.argsort(-evidence)[: -(-len(evidence) // 10)]]
    is_good_enough = bool(surest.mean() > (settings.precision or 0))
    remedy = f"more {settings.by}s" if is_good_enough else "a better model or --min-f1"
    is_short_of_articles = is_good_enough and settings.by == "article"
    return (
        f"no threshold can promise a precision of {settings.precision:g} with {1 - RISK:.0%} confidence. Of the surest "
        f"tenth of the answers, {surest.sum():,} of {len(surest):,} are right, and the {len(evidence):,} questions "
        f"come from {groups.max() + 1:,} {settings.by}s. Ask for a lower precision, or try {remedy}."
    ) + " If new questions will be about these same articles, --by paragraph will do." * is_short_of_articles


def _without_training_paragraphs(model: Member | Ensemble, data: QuestionSet, sources: Sequence[Any]) -> QuestionSet:
    """Returns `data` without the paragraphs that any member was trained on. It is an error if none is left."""
    is_unrecorded_source = any(
        each.trained_on is None and data.source == each.config.data.train for each in model.members
    )
    seen = set(map(text_hash, data.contexts())) if is_unrecorded_source else training_paragraphs(model, whole_file=True)
    given = frozenset[str]().union(*(_paragraphs_of(each) for each in sources if not _is_none(each)))
    if (missing := unrecorded_paragraphs(seen)) > len(given) and not any(map(_is_none, sources)):
        short = f"--trained-on has only {len(given):,} of its {missing:,} or more paragraphs. " if sources else ""
        raise QajaxError(
            f"{data.source}: may have paragraphs that the model was trained on, and the record of its training is not "
            f"on this machine, since an export does not carry it. {short}Give --trained-on its run folder, or each "
            "file that it or its starting model was trained on, or none if you know that this data is new to it."
        )
    everything = (paragraph for article in data.articles.values() for paragraph in article)
    # Where qajax itself trained on SQuAD, its record says which part. Otherwise the model has probably met it all.
    if not sources and is_squads_training_set(data) and seen.isdisjoint(map(text_hash, everything)):
        raise QajaxError(
            f"{data.source}: is SQuAD's training set, on which nearly every published reader was trained. Calibrate on "
            "other data, or pass --trained-on none if you know that this model never was."
        )
    new = without_trained_on(data, {*seen, *given}, "the calibration")
    if new is None:
        raise QajaxError(
            f"{data.source}: the model was trained on all of its paragraphs, so they say nothing of how it does on new "
            "ones. Calibrate on questions about other paragraphs; `qajax check --split` sets some aside."
        )
    if len(new.questions) < _FEW_QUESTIONS:
        log.warning(f"{data.source}: {len(new.questions):,} questions are few to fit a confidence to.")
    return new


def _is_none(source: Any) -> bool:
    return isinstance(source, str) and source == "none"


def _paragraphs_of(source: DataSource) -> frozenset[str]:
    """Returns the hashes of the paragraphs that a saved model was trained on, or that some data has."""
    if isinstance(source, str | os.PathLike) and (is_run_or_export(source) or read_export_settings(source)):
        hashes = training_paragraphs(open_models(source, "latest" if is_run(source) else "best"), whole_file=True)
        return frozenset(each for each in hashes if not unrecorded_paragraphs([each]))
    return frozenset(map(text_hash, as_questions(source).contexts()))
