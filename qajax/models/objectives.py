"""The readers' objectives. Each is a function from a reader's output and its batch to one loss for each example.

Padding takes no part in any of them. If it did, the loss would depend on the length that a batch is padded to.
"""

import flax.linen as nn
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from qajax.data.tokenizers.tokens import NULL_POSITION, ReaderBatch
from qajax.layers.masking import mask_logits
from qajax.models.reader import ReaderOutput, RetroReaderOutput


def intensive_reader_loss(output: ReaderOutput, batch: ReaderBatch) -> Float[Array, "batch"]:
    """Returns the mean of the start, end and answerability cross-entropies (Zhang, Yang and Zhao 2021)."""
    return (boundary_loss(output, batch, abstains=True) + answerability_loss(output.unanswerable_logit, batch)) / 3


def retro_reader_loss(output: RetroReaderOutput, batch: ReaderBatch) -> Float[Array, "batch"]:
    """Returns the sum of the intensive and the sketchy reader's losses.

    The two readers share no parameter, so each learns as if it were trained alone.
    """
    intensive = ReaderOutput(output.start_logits, output.end_logits, output.internal_logit)
    return intensive_reader_loss(intensive, batch) + answerability_loss(output.unanswerable_logit, batch)


def answerability_loss(unanswerable_logit: Float[Array, "batch"], batch: ReaderBatch) -> Float[Array, "batch"]:
    """Returns the binary cross-entropy of whether each row holds an answer."""
    return optax.sigmoid_binary_cross_entropy(unanswerable_logit, ~_has_answer(batch))


def boundary_loss(output: ReaderOutput, batch: ReaderBatch, *, abstains: bool) -> Float[Array, "batch"]:
    """Returns BiDAF's loss: one softmax cross-entropy for the start, plus one for the end.

    For a reader that `abstains`, the null position is one more choice in each softmax.
    """
    choices = batch.can_point if abstains else _in_context(batch)
    start, end = (
        optax.softmax_cross_entropy_with_integer_labels(mask_logits(logits, choices), batch.answer[:, side])
        for side, logits in enumerate(output[:2])
    )
    return start + end


def span_loss(output: ReaderOutput, batch: ReaderBatch, *, abstains: bool, rows: int) -> Float[Array, "examples"]:
    """Returns DocQA's loss: one softmax over every pair of a start and an end, and over no answer if it `abstains`.

    An example is `rows` neighbouring rows, which share that softmax. The sum over all pairs is the product of a sum
    over starts and a sum over ends, so no array of pairs is needed.
    """
    all_spans = gold = jnp.zeros(len(batch.answer) // rows)
    has_answer = _has_answer(batch).reshape(-1, rows)
    for side, logits in enumerate(output[:2]):
        all_spans += nn.logsumexp(mask_logits(logits, _in_context(batch)).reshape(len(gold), -1), axis=1)
        at_gold = jnp.take_along_axis(logits, batch.answer[:, side, None], axis=1).reshape(-1, rows)
        gold += jnp.where(has_answer, at_gold, 0).sum(axis=1)
    if not abstains:
        return all_spans - gold

    # As in decoding, an example's null score is the lowest among its rows.
    null = output.start_logits[:, NULL_POSITION] + output.end_logits[:, NULL_POSITION]
    null = -mask_logits(-null, batch.weight > 0).reshape(-1, rows).max(axis=1)
    return jnp.logaddexp(all_spans, null) - jnp.where(has_answer.any(axis=1), gold, null)


def sigmoid_loss(output: ReaderOutput, batch: ReaderBatch) -> Float[Array, "batch"]:
    """Returns the loss of DocQA's sigmoid mode: a binary cross-entropy for each word as the start, and as the end."""
    positions = jnp.arange(output.start_logits.shape[1])
    start, end = (
        optax.sigmoid_binary_cross_entropy(logits, positions == batch.answer[:, side, None])
        for side, logits in enumerate(output[:2])
    )
    return jnp.where(_in_context(batch), start + end, 0).sum(axis=1)


def _has_answer(batch: ReaderBatch) -> Bool[Array, "batch"]:
    return batch.answer[:, 0] != NULL_POSITION


def _in_context(batch: ReaderBatch) -> Bool[Array, "batch length"]:
    return batch.can_point & (jnp.arange(batch.can_point.shape[1]) != NULL_POSITION)
