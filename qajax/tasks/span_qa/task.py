"""Span question answering, as the training loop sees it."""

from functools import lru_cache
from typing import Any

import flax.linen as nn
import numpy as np
from jaxtyping import PRNGKeyArray

from qajax.data.buckets import Bucketed, fit_buckets, real_token_share, shuffled_batches
from qajax.data.splits import Splits
from qajax.data.tokens import Tokenizer
from qajax.data.windows import WindowBatch, WindowConfig, cut_windows
from qajax.errors import QajaxError
from qajax.metrics.threshold import to_json
from qajax.params import Params
from qajax.tasks.span_qa import scoring
from qajax.tasks.span_qa.loss import summed_loss
from qajax.tasks.span_qa.predictor import Predictor
from qajax.training.devices import replicate
from qajax.training.task import LossSum, Validation

_VALIDATION_FIGURES = ("exact", "f1", "HasAns_f1", "NoAns_f1")


class SpanTask:
    unit = "questions"

    def __init__(
        self,
        module: nn.Module,
        tokenizer: Tokenizer,
        predictor: Predictor,
        splits: Splits,
        *,
        windows: WindowConfig,
        batch_size: int,
        unanswerable_rate: float | None,
        seed: int,
    ) -> None:
        self._module, self._predictor = module, predictor
        self._batch_size, self._unanswerable_rate, self._seed = batch_size, unanswerable_rate, seed
        self._holdout = splits.holdout
        self._holdout_windows = cut_windows(splits.holdout.questions, tokenizer, windows)
        self._holdout_windows.warn_of_losses(f"{splits.holdout.source} (holdout)", "They still count.")

        self._windows = train = cut_windows(splits.train.questions, tokenizer, windows)
        train.warn_of_losses(splits.train.source, "They are left out of training.")
        # Kept in, they would teach the model that an answerable question has no answer.
        unreachable = set(train.unreachable)
        self._usable = np.flatnonzero([train.questions[w.question].id not in unreachable for w in train.windows])
        if not len(self._usable):
            raise QajaxError(f"{splits.train.source}: no question is left to train on.")
        self._lengths = train.lengths()[self._usable]
        self._buckets = fit_buckets(self._lengths, windows.max_length)
        self._epoch = lru_cache(maxsize=1)(self._shuffle)

        self.units_per_epoch = len({train.windows[index].question for index in self._usable.tolist()})
        self.steps_per_epoch = len(self._epoch(0))

    def batch(self, step: int) -> WindowBatch:
        epoch, index = divmod(step, self.steps_per_epoch)
        indices, length = self._epoch(epoch)[index]
        return self._windows.batch(self._usable[indices], self._batch_size, length)

    def loss(self, params: Params, batch: WindowBatch, key: PRNGKeyArray) -> LossSum:
        return summed_loss(self._module, params, batch, key)

    def validate(self, params: Params) -> Validation:
        predictions = self._predictor.predict(replicate(params), self._holdout_windows)
        tuned = scoring.tune(self._holdout, predictions, self._unanswerable_rate)
        figures = scoring.figures(self._holdout, predictions, tuned.threshold)
        kept = {name: figures[name] for name in _VALIDATION_FIGURES if name in figures}
        return Validation(tuned.f1, {**kept, "threshold": to_json(tuned.threshold)})

    def describe(self) -> dict[str, Any]:
        return {
            "windows": len(self._usable),
            "bucket_lengths": self._buckets,
            "real_token_share": real_token_share(self._lengths, self._epoch(0), self._batch_size),
            "shortened_questions": len(self._windows.shortened),
            "unreachable_answers": len(self._windows.unreachable),
        }

    def _shuffle(self, epoch: int) -> list[Bucketed]:
        rng = np.random.default_rng([self._seed, epoch])
        return shuffled_batches(self._lengths, self._buckets, self._batch_size, rng)
