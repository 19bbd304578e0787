"""Implements the training loop's `Task` for language-model pre-training."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import flax.linen as nn
import numpy as np
import scipy
from jaxtyping import Int, PRNGKeyArray

from qajax.data.corpus.sources import Corpus
from qajax.data.corpus.token_stream import TokenBatch, sequence_starts, sequences_at
from qajax.data.splits import DataConfig, Splits
from qajax.errors import QajaxError
from qajax.params import Params
from qajax.tasks.language_model.perplexity import CorpusScorer, sequence_losses
from qajax.tasks.reporting import Evaluation
from qajax.training.task import LossSum, Validation

_CHANCE_SAMPLE = 2**20


class LanguageModelTask:
    unit, metric = "tokens", "bits_per_byte"
    validate_start = None

    def __init__(
        self,
        module: nn.Module,
        scorer: CorpusScorer,
        splits: Splits[Corpus],
        data: DataConfig,
        *,
        length: int,
        batch_size: int,
        seed: int,
    ) -> None:
        self._module, self._scorer, self._splits, self._data = module, scorer, splits, data
        self._length, self._batch_size, self._seed = length, batch_size, seed
        self._stream, *_ = [scorer.tokens(corpus) for corpus in splits if corpus]
        whole = (len(self._stream) - 1) // length
        if not whole:
            raise QajaxError(
                f"{splits.train.source}: has {len(self._stream) - 1:,} tokens to train on, which is shorter than one "
                f"sequence of {length}. Add text, or lower corpus.sequence_length."
            )
        self._starts = sequence_starts(whole * length + 1, length, data.train_limit)
        self._epoch = lru_cache(maxsize=1)(self._shuffle)

        self.units_per_epoch = len(self._starts) * length
        self.steps_per_epoch = -(-len(self._starts) // batch_size)

    def batch(self, step: int) -> TokenBatch:
        epoch, index = divmod(step, self.steps_per_epoch)
        starts = self._epoch(epoch)[index * self._batch_size : (index + 1) * self._batch_size]
        return sequences_at(self._stream, starts.tolist(), self._batch_size, self._length)

    def loss(self, params: Params, batch: TokenBatch, key: PRNGKeyArray) -> LossSum:
        return summed_token_loss(self._module, params, batch, key)

    def validate(self, params: Params) -> Validation:
        if not self._splits.holdout:
            return Validation(None, {})
        metrics = self._scorer.score(params, self._splits.holdout, self._data.holdout_size).metrics
        return Validation(
            -metrics[self.metric], {key: metrics[key] for key in ("metric", self.metric, "perplexity", "loss")}
        )

    def evaluate(self, params: Params, holdout: Mapping[str, Any]) -> Evaluation:
        assert self._splits.eval
        return self._scorer.score(params, self._splits.eval, self._data.eval_limit)

    def symptoms(self, params: Params, recent_loss: float | None) -> list[str]:
        if recent_loss is None or recent_loss < self._chance_loss:
            return []
        return [
            f"the loss is at chance: it is {recent_loss:.2f}, and a model that knows only how common each token is "
            f"can reach {self._chance_loss:.2f}."
        ]

    @cached_property
    def _chance_loss(self) -> float:
        """The loss that counts as chance: just under the tokens' unigram entropy.

        A model that ignores the context approaches that entropy from above.
        """
        counts = np.bincount(self._stream[:: 1 + len(self._stream) // _CHANCE_SAMPLE])
        return 0.99 * float(scipy.special.entr(counts / counts.sum()).sum())

    def training_paragraphs(self) -> frozenset[str]:
        return frozenset()

    def workload(self) -> None:
        return None

    def describe(self) -> dict[str, Any]:
        return {
            "examples": len(self._starts),
            "unit": "sequences",
            "bucket_lengths": [self._length],
            "real_token_share": len(self._starts) / (self.steps_per_epoch * self._batch_size),
            "tokens": len(self._stream),
        }

    def _shuffle(self, epoch: int) -> Int[np.ndarray, "sequences"]:
        """Returns the start offsets of an epoch's sequences, shuffled.

        Each epoch shifts the offsets by a random amount, so the text is cut at different places. A `train_limit` sample
        is not shifted, or it would cover more text with every epoch.
        """
        rng = np.random.default_rng([self._seed, epoch])
        shift = 0 if self._data.train_limit else rng.integers(self._length)
        return rng.permutation(np.minimum(self._starts + shift, len(self._stream) - 1 - self._length))


def summed_token_loss(module: nn.Module, params: Params, batch: TokenBatch, key: PRNGKeyArray) -> LossSum:
    total = sequence_losses(module, params, batch, key).sum()
    return LossSum(total, batch.targets.sum().astype(total.dtype))
