"""Implements the training loop's `Task` for span question answering."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from qajax.data.batching.buckets import Bucketed, fit_buckets, real_token_share, shuffled_batches
from qajax.data.batching.sampling import Sampler, WindowIndices, has_distractors
from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.qa.negatives import with_negatives
from qajax.data.qa.overlap import count_trained_on, without_trained_on
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.same_text import text_hash
from qajax.data.splits import DataConfig, Splits
from qajax.data.tokenizers.tokens import ReaderBatch, Tokenizer
from qajax.metrics.threshold import from_json, to_json
from qajax.models.reader import ReaderConfig
from qajax.params import Params
from qajax.tasks.reporting import Evaluation
from qajax.tasks.span_qa import scoring
from qajax.tasks.span_qa.decoding import DecodingConfig
from qajax.tasks.span_qa.holdout import Holdout
from qajax.tasks.span_qa.loss import LossConfig, make_objective, summed_loss
from qajax.tasks.span_qa.prediction import Prediction
from qajax.tasks.span_qa.predictor import ModelPredictor, predict_windows
from qajax.tasks.span_qa.reading_time import time_reading
from qajax.tasks.span_qa.runner import WindowRunner
from qajax.tasks.span_qa.symptoms import COLLAPSED_SPREAD, NEAR_CHANCE, chance_loss, token_spread
from qajax.training.pace import Workload
from qajax.training.task import LossSum, Validation

_VALIDATION_FIGURES = ("exact", "f1", "HasAns_f1", "NoAns_f1")
_CHANCE_SAMPLE = 512


class SpanTask:
    unit, metric = "questions", "f1"

    def __init__(
        self,
        module: nn.Module,
        reader: ReaderConfig,
        tokenizer: Tokenizer,
        runner_for: Callable[[Params], WindowRunner],
        splits: Splits[QuestionSet],
        *,
        data: DataConfig,
        windows: WindowConfig,
        decoding: DecodingConfig,
        loss: LossConfig,
        batch_size: int,
        start_threshold: float | None,
        trained_on: frozenset[str],
        seed: int,
        teacher_threshold: float = math.inf,
    ) -> None:
        """Prepares the training batches and the holdout's windows.

        `start_threshold` is the starting model's no-answer threshold, or None if that model cannot answer yet.
        `trained_on` has the hashes of the paragraphs that the starting model has already been trained on.
        `teacher_threshold` is finite if the reader learns when to decline from a teacher.
        """
        self._module, self._reader, self._runner_for = module, reader, runner_for
        self._objective, self._weights = make_objective(loss, reader.objective), loss.weights
        self._knows_chance = loss.type is None  # A user's objective may need more of the output than its logits.
        self._batch_size, self._seed = batch_size, seed
        self._eval, self._decoding, self._trained_on = splits.eval, decoding, trained_on
        holdout = splits.holdout and without_trained_on(splits.holdout, trained_on, "the holdout")
        self._tokenizer, self._window_config = tokenizer, windows
        assert data.unanswerable_rate != "auto", "loading the data settles it"
        self._holdout = Holdout(holdout, data.unanswerable_rate) if holdout else None
        if holdout:
            self._holdout_windows = cut_windows(holdout.questions, tokenizer, windows)
            self._holdout_windows.warn_of_truncation(f"{holdout.source} (holdout)", "They still count.")

        self._start_threshold, train = start_threshold, splits.train
        self.validate_start = None if start_threshold is None else self._validate_start
        known_threshold = teacher_threshold if teacher_threshold < math.inf else start_threshold
        self._threshold = _threshold_before_tuning(reader, known_threshold, splits)
        samples_negatives = reader.paragraph_sampling != "own" and has_distractors(train)
        if reader.abstains and not samples_negatives and known_threshold not in (None, math.inf):
            train = _with_negatives(splits, data, seed, teacher_threshold < math.inf)
        self._negatives = len(train.questions) - len(splits.train.questions)

        self._sampler = sampler = Sampler(
            train,
            tokenizer,
            windows,
            sampling=reader.paragraph_sampling,
            abstains=reader.abstains,
            seed=seed,
            data_config=data,
        )
        self._buckets = fit_buckets(sampler.lengths(sampler.draw(0)), sampler.longest())
        self._epoch = lru_cache(maxsize=1)(self._shuffle)

        self.units_per_epoch = sampler.questions
        self.steps_per_epoch = len(self._epoch(0)[1])

    def batch(self, step: int) -> ReaderBatch:
        epoch, index = divmod(step, self.steps_per_epoch)
        examples, batches = self._epoch(epoch)
        indices, length = batches[index]
        return by_example(self._rows(examples[indices], length), self._sampler.rows)

    def _rows(self, examples: WindowIndices, length: int) -> ReaderBatch:
        return self._sampler.batch(examples, self._batch_size, length)

    def loss(self, params: Params, batch: ReaderBatch, key: PRNGKeyArray) -> LossSum:
        return summed_loss(self._module, self._objective, params, batch, key, self._weights)

    def validate(self, params: Params) -> Validation:
        if not self._holdout:
            return Validation(None, {"threshold": to_json(self._threshold)})
        predictions = predict_windows(self._runner_for(params), self._holdout_windows, self._decoding)
        threshold, fitted = self._threshold, {}
        if self._decoding.fit_weight and self._reader.abstains:
            weight = self._holdout.answerability_weight(predictions, threshold, self._decoding.answerability_weight)
            predictions, fitted = [each.weighted(weight) for each in predictions], {"answerability_weight": weight}
        if self._reader.abstains:
            threshold = self._holdout.threshold(predictions, threshold)
        return _scored(self._holdout, predictions, threshold, fitted)

    def _validate_start(self, params: Params) -> Validation:
        """Scores the starting model as its user would have run it, with nothing fitted."""
        assert self._start_threshold is not None
        if not self._holdout:
            return Validation(None, {"threshold": to_json(self._start_threshold)})
        predictions = predict_windows(self._runner_for(params), self._holdout_windows, self._decoding)
        return _scored(self._holdout, predictions, self._start_threshold, {})

    def training_paragraphs(self) -> frozenset[str]:
        return frozenset(map(text_hash, {question.context for question in self._sampler.windows.questions}))

    def evaluate(self, params: Params, holdout: Mapping[str, Any]) -> Evaluation:
        data, threshold = self._eval, from_json(holdout["threshold"])
        assert data
        runner, abstains = self._runner_for(params), self._reader.abstains
        predictor = ModelPredictor(runner, self._tokenizer, self._window_config, self._decoding, abstains)
        predictions = predictor.predict(data.questions, data.source)
        if "answerability_weight" in holdout:
            predictions = [each.weighted(holdout["answerability_weight"]) for each in predictions]
        metrics = scoring.squad_metrics(data, predictions, threshold)
        this_run = self.training_paragraphs() if holdout["step"] else frozenset()
        metrics |= count_trained_on(data, self._trained_on | this_run)
        return Evaluation(metrics, scoring.per_question(data, predictions, threshold, abstains))

    def symptoms(self, params: Params, recent_loss: float | None) -> list[str]:
        found = []
        if "encoder" in params and (spread := self._token_spread(params)) < COLLAPSED_SPREAD:
            found.append(
                f"the encoder has collapsed: it gives every token the same vector (they differ by {spread:.0e} of "
                "their size). A reset of a shared layer or too high a learning rate can do this."
            )
        if self._knows_chance and recent_loss is not None and recent_loss > NEAR_CHANCE * self._chance_loss:
            found.append(
                f"the loss is at chance: it is {recent_loss:.2f}, and a model that reads nothing can reach "
                f"{self._chance_loss:.2f}."
            )
        return found

    @cached_property
    def _token_spread(self) -> Callable[[Params], float]:
        windows = self._sampler.windows
        return token_spread(self._module, windows.batch([0], 1, int(windows.lengths()[0])))

    @cached_property
    def _chance_loss(self) -> float:
        sampler, examples = self._sampler, self._sampler.draw(0)
        examples = np.random.default_rng(0).permutation(examples)[:_CHANCE_SAMPLE]
        batch = sampler.batch(examples, len(examples), int(sampler.lengths(examples).max()))
        return chance_loss(batch, self._objective, self._weights)

    def describe(self) -> dict[str, Any]:
        sampler, (examples, batches) = self._sampler, self._epoch(0)
        holdout_windows = len(self._holdout_windows.windows) if self._holdout else 0
        documents = sampler.window_counts() | {"holdout_windows": holdout_windows} if sampler.has_documents else {}
        return {
            "examples": len(examples),
            "unit": "windows" if examples.shape[1] == 1 else "pairs of windows",
            "windows_per_example": examples.shape[1],
            "bucket_lengths": self._buckets,
            "real_token_share": real_token_share(sampler.tokens(examples), batches, self._batch_size * sampler.rows),
            "negatives": self._negatives,
            "shortened_questions": len(sampler.windows.shortened),
            "unreachable_answers": len(sampler.windows.unreachable),
            **({"documents": documents} if documents else {}),
        }

    def workload(self) -> Workload | None:
        # A run from scratch on paragraphs is nearly all steps, whose progress bar soon gives the time that is left.
        if not (self.validate_start or self._sampler.has_documents):
            return None
        lengths = np.array([batch.length for batch in self._epoch(0)[1]])
        step = int(np.abs(lengths - lengths.mean()).argmin())
        return Workload(self.batch(step), lengths.mean() / lengths[step], len(set(lengths)), self._time_scoring)

    def _time_scoring(self, params: Params) -> tuple[float, float]:
        holdout = at_end = 0.0
        if self._holdout:
            holdout = time_reading(self._runner_for(params), self._holdout_windows, self._decoding)
        if self._eval:
            windows = cut_windows(self._eval.questions, self._tokenizer, self._window_config)
            at_end = time_reading(self._runner_for(params), windows, self._decoding)
        return holdout, at_end * (2 if self.validate_start else 1)  # The starting model is scored too.

    def _shuffle(self, epoch: int) -> tuple[WindowIndices, list[Bucketed]]:
        examples, rng = self._sampler.draw(epoch), np.random.default_rng([self._seed, epoch])
        # The buckets were fitted to the first epoch, and a later one may draw a longer distractor.
        buckets = [*self._buckets, max(self._buckets[-1], self._sampler.longest())]
        return examples, shuffled_batches(self._sampler.lengths(examples), buckets, self._batch_size, rng)


def _with_negatives(splits: Splits[QuestionSet], config: DataConfig, seed: int, has_judge: bool) -> QuestionSet:
    """Returns the training set with added unanswerable questions. Long documents need none, as most windows are so."""
    train, scored = splits.train, [part for part in (splits.holdout, splits.eval) if part]
    short = train.with_questions([each for each in train.questions if not config.is_sampled(each.context)])
    grown = with_negatives(short, config.min_unanswerable, seed, scored, has_judge, config.fields is not None)
    return train.with_questions([*train.questions, *grown.questions[len(short.questions) :]])


def _threshold_before_tuning(reader: ReaderConfig, start: float | None, splits: Splits[QuestionSet]) -> float:
    """Returns the no-answer threshold that tuning on the holdout starts from. Infinity means never abstaining.

    `start` is the threshold of a teacher or a starting model, and is kept if that model could abstain. Any other reader
    that is trained to abstain starts from 0, provided that the data has unanswerable questions.
    """
    if not reader.abstains:
        return math.inf
    if start is not None and start < math.inf:
        return start
    parts = [part for part in (splits.train, splits.holdout) if part]
    return 0.0 if any(question.is_unanswerable for part in parts for question in part.questions) else math.inf


def _scored(
    holdout: Holdout, predictions: Sequence[Prediction], threshold: float, fitted: Mapping[str, float]
) -> Validation:
    figures, example_scores = (
        scoring.squad_metrics(holdout.data, predictions, threshold),
        holdout.example_scores(predictions, threshold),
    )
    kept = {name: figures[name] for name in _VALIDATION_FIGURES if name in figures}
    # Rounding keeps the order of summation from breaking a tie.
    score = round(float(example_scores.sum()), 9)
    return Validation(
        score, {**kept, **fitted, "threshold": to_json(threshold), "total": len(example_scores)}, example_scores
    )


def by_example(batch: ReaderBatch, rows: int = 1) -> ReaderBatch:
    """Reshapes [examples * rows, ...] to [examples, rows, ...].

    Shards and micro-batches split only the first axis, so an example's rows always stay together.
    """
    return jax.tree.map(lambda leaf: leaf.reshape(-1, rows, *leaf.shape[1:]), batch)
