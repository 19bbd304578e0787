"""Implements the training loop's `Task` for fine-tuning GPT on a sentence task."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import flax.linen as nn
import numpy as np
import optax
from jaxtyping import PRNGKeyArray

from qajax.data.batching.buckets import Bucketed, fit_buckets, real_token_share, shuffled_batches
from qajax.data.sentences.examples import ExampleSet
from qajax.data.sentences.transformations import SentenceBatch
from qajax.data.splits import Splits
from qajax.models.gpt import GPTConfig
from qajax.params import Params
from qajax.tasks.inference import apply_module
from qajax.tasks.reporting import Evaluation
from qajax.tasks.sentences.loss import fine_tuning_loss
from qajax.tasks.sentences.predictor import SentencePredictor
from qajax.training.task import LossSum, Validation


class SentenceTask:
    unit = "examples"
    validate_start = None

    def __init__(
        self,
        module: nn.Module,
        config: GPTConfig,
        predictor: SentencePredictor,
        splits: Splits[ExampleSet],
        *,
        batch_size: int,
        seed: int,
    ) -> None:
        self._module, self._config, self._predictor, self._splits = module, config, predictor, splits
        self._batch_size, self._seed = batch_size, seed
        self._train = predictor.transform(splits.train)
        self._holdout = predictor.transform(splits.holdout) if splits.holdout else None
        self._targets = predictor.targets.of(splits.train)
        self._buckets = fit_buckets(self._train.lengths, predictor.max_length)
        self._epoch = lru_cache(maxsize=1)(self._shuffle)
        self._is_constant = False

        self.metric = predictor.metric
        self.units_per_epoch, self.steps_per_epoch = len(self._targets), len(self._epoch(0))

    def batch(self, step: int) -> SentenceBatch:
        epoch, index = divmod(step, self.steps_per_epoch)
        indices, length = self._epoch(epoch)[index]
        return self._train.batch(indices.tolist(), self._batch_size, length, self._targets)

    def loss(self, params: Params, batch: SentenceBatch, key: PRNGKeyArray) -> LossSum:
        terms = fine_tuning_loss(apply_module(self._module, params, batch[:2], key), batch, self._config)
        is_example = batch.lengths[:, 0] > 0
        sums = {name: term.sum(where=is_example) for name, term in terms.items()}
        return LossSum(optax.tree.sum(sums), is_example.sum(dtype=np.float32), sums)

    def validate(self, params: Params) -> Validation:
        if not (self._splits.holdout and self._holdout):
            return Validation(None, {})
        holdout, predictions = self._splits.holdout, self._predictor.predict(params, self._holdout)
        self._is_constant = bool(np.ptp(self._predictor.targets.of(holdout)) and not np.ptp(predictions.values))
        figures = self._predictor.figures(holdout, predictions)
        return Validation(figures[self.metric], {"metric": self.metric, **figures})

    def evaluate(self, params: Params, holdout: Mapping[str, Any]) -> Evaluation:
        assert self._splits.eval
        return self._predictor.evaluate(params, self._splits.eval)

    def symptoms(self, params: Params, recent_loss: float | None) -> list[str]:
        """Reports if the last validation predicted the same value for every example, although the targets differ.

        `recent_loss` is ignored, since most of it may be the auxiliary language-model loss.
        """
        return ["it gives every example of the holdout the same answer."] if self._is_constant else []

    def training_paragraphs(self) -> frozenset[str]:
        return frozenset()

    def workload(self) -> None:
        return None

    def describe(self) -> dict[str, Any]:
        tokens = np.array([np.mean([*map(len, sequences)]) for sequences in self._train.sequences])
        return {
            "examples": self.units_per_epoch,
            "unit": self.unit,
            "bucket_lengths": self._buckets,
            "real_token_share": real_token_share(tokens, self._epoch(0), self._batch_size),
            "shortened_examples": len(self._train.shortened),
        }

    def _shuffle(self, epoch: int) -> list[Bucketed]:
        rng = np.random.default_rng([self._seed, epoch])
        return shuffled_batches(self._train.lengths, self._buckets, self._batch_size, rng)
