"""Scores a language model on a corpus, in bits per byte and perplexity."""

import math

import flax.linen as nn
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from qajax.data.corpus.sources import Corpus
from qajax.data.corpus.token_stream import TokenBatch, sequence_starts, sequences_at, token_stream
from qajax.data.tokenizers.bpe import BytePairTokenizer
from qajax.errors import QajaxError
from qajax.metrics.jackknife import grouped_jackknife
from qajax.params import Params
from qajax.tasks.inference import RowFunction, apply_module
from qajax.tasks.language_model.loss import next_token_loss
from qajax.tasks.reporting import Evaluation

_LARGEST_EXPONENT = 700


def sequence_losses(
    module: nn.Module, params: Params, batch: TokenBatch, key: PRNGKeyArray | None = None
) -> Float[Array, "batch"]:
    """Returns each sequence's summed next-token loss, in nats. If `key` is given, dropout is on."""
    logits = apply_module(module, params, [batch.token_ids[:, :-1]], key)
    return next_token_loss(logits, batch.token_ids[:, 1:], batch.targets)


class CorpusScorer:
    def __init__(self, module: nn.Module, tokenizer: BytePairTokenizer, length: int, rows: int | None) -> None:
        self._tokenizer, self._length = tokenizer, length
        self._losses = RowFunction(lambda params, batch: sequence_losses(module, params, batch), rows)

    def tokens(self, corpus: Corpus) -> np.ndarray:
        stream = token_stream(corpus, self._tokenizer)
        if len(stream) < 2:
            raise QajaxError(f"{corpus.source}: the corpus is empty: the tokenizer finds no token in it.")
        return stream

    def score(self, params: Params, corpus: Corpus, limit: int | None) -> Evaluation:
        """Scores the whole corpus, or `limit` evenly spaced sequences of it.

        Sequences do not overlap, so the first tokens of each are predicted from little context.
        """
        stream, length, rows = self.tokens(corpus), self._length, self._losses.rows
        starts = sequence_starts(len(stream), length, limit)
        groups = (range(first, min(first + rows, len(starts))) for first in range(0, len(starts), rows))
        batches = ((group, sequences_at(stream, starts[group].tolist(), rows, length)) for group in groups)
        nats, targets = self._losses(params, batches, len(starts)), np.minimum(length, len(stream) - 1 - starts)

        # This factor is exact for the whole corpus. A sample is assumed to have the same number of tokens per byte.
        bits_per_byte_per_nat = (len(stream) - 1) / corpus.summary()["bytes"] / math.log(2)
        loss = float(nats.sum() / targets.sum())
        spread = grouped_jackknife(
            lambda kept: bits_per_byte_per_nat * nats[kept].sum() / targets[kept].sum(), len(starts), contiguous=True
        )
        metrics = {
            "metric": "bits_per_byte",
            "bits_per_byte": bits_per_byte_per_nat * loss,
            "interval": spread.interval(),
            "perplexity": math.exp(min(loss, _LARGEST_EXPONENT)),
            "loss": loss,
            "tokens": int(targets.sum()),
            "lossless": self._tokenizer.is_lossless,
        }
        return Evaluation(metrics, [], spread.pseudo_values)
