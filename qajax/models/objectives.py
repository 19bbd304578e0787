"""The readers' objectives. Each is a function from a reader's output and its batch to the named terms of its loss.

A term has one value for each example, and the paper's loss is their sum. `smoothing` is the share of each label's
probability that is spread evenly over its choices (Szegedy et al. 2016).

Padding takes no part in any of them. If it did, the loss would depend on the length that a batch is padded to.
"""

import flax.linen as nn
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float

from qajax.data.tokenizers.tokens import NULL_POSITION, ReaderBatch
from qajax.layers.masking import mask_logits
from qajax.models.reader import ReaderOutput, RetroReaderOutput, Terms

SIDES = ("start", "end")


def intensive_reader_loss(output: ReaderOutput, batch: ReaderBatch, *, smoothing: float = 0.0) -> Terms:
    """Returns the terms of the mean of the start, end and answerability cross-entropies (Zhang, Yang and Zhao 2021)."""
    terms = boundary_loss(output, batch, abstains=True, smoothing=smoothing)
    terms["answerability"] = _answerability_loss(output[2], batch, smoothing)
    return {name: term / 3 for name, term in terms.items()}


def retro_reader_loss(output: RetroReaderOutput, batch: ReaderBatch, *, smoothing: float = 0.0) -> Terms:
    """Returns the intensive reader's terms and the sketchy reader's.

    The two readers share no parameter, so each learns as if it were trained alone.
    """
    intensive = ReaderOutput(output.start_logits, output.end_logits, output.internal_logit)
    sketchy = _answerability_loss(output.unanswerable_logit, batch, smoothing)
    return intensive_reader_loss(intensive, batch, smoothing=smoothing) | {"sketchy": sketchy}


def boundary_loss(output: ReaderOutput, batch: ReaderBatch, *, abstains: bool, smoothing: float = 0.0) -> Terms:
    """Returns BiDAF's loss: one softmax cross-entropy for the start, and one for the end.

    For a reader that `abstains`, the null position is one more choice in each softmax.
    """
    choices, terms = batch.can_point if abstains else in_context(batch), {}
    for side, name in enumerate(SIDES):
        gold = jnp.take_along_axis(output[side], batch.answer[:, side, None], axis=1)[:, 0]
        target = _smoothed(gold, _mean(output[side], choices), smoothing)
        terms[name] = nn.logsumexp(mask_logits(output[side], choices), axis=1) - target
    return terms


def span_loss(output: ReaderOutput, batch: ReaderBatch, *, abstains: bool, rows: int, smoothing: float = 0.0) -> Terms:
    """Returns DocQA's loss: one softmax over every pair of a start and an end, and over no answer if it `abstains`.

    An example is `rows` neighbouring rows, which share that softmax. The sum over all pairs is the product of a sum
    over starts and a sum over ends, so no array of pairs is needed. Smoothing spreads over the pairs.
    """
    all_spans = gold = mean = jnp.zeros(len(batch.answer) // rows)
    has_answer, choices = _has_answer(batch).reshape(-1, rows), in_context(batch).reshape(len(gold), -1)
    for side, logits in enumerate(output[:2]):
        all_spans += nn.logsumexp(mask_logits(logits.reshape(choices.shape), choices), axis=1)
        mean += _mean(logits.reshape(choices.shape), choices)
        at_gold = jnp.take_along_axis(logits, batch.answer[:, side, None], axis=1).reshape(-1, rows)
        gold += jnp.where(has_answer, at_gold, 0).sum(axis=1)
    if not abstains:
        return {"span": all_spans - _smoothed(gold, mean, smoothing)}

    # As in decoding, an example's null score is the lowest among its rows.
    null = output.start_logits[:, NULL_POSITION] + output.end_logits[:, NULL_POSITION]
    null = -mask_logits(-null, batch.weight > 0).reshape(-1, rows).max(axis=1)
    gold = jnp.where(has_answer.any(axis=1), gold, null)
    return {"span": jnp.logaddexp(all_spans, null) - _smoothed(gold, mean, smoothing)}


def sigmoid_loss(output: ReaderOutput, batch: ReaderBatch, *, smoothing: float = 0.0) -> Terms:
    """Returns the loss of DocQA's sigmoid mode: a binary cross-entropy for each word as the start, and as the end."""
    positions, is_word, terms = jnp.arange(output.start_logits.shape[1]), in_context(batch), {}
    even = 1 / jnp.maximum(is_word.sum(axis=1, keepdims=True), 1)
    for side, name in enumerate(SIDES):
        labels = _smoothed(positions == batch.answer[:, side, None], even, smoothing)
        terms[name] = jnp.where(is_word, optax.sigmoid_binary_cross_entropy(output[side], labels), 0).sum(axis=1)
    return terms


def in_context(batch: ReaderBatch) -> Bool[Array, "batch length"]:
    return batch.can_point & (jnp.arange(batch.can_point.shape[1]) != NULL_POSITION)


def _answerability_loss(logit: Float[Array, "batch"], batch: ReaderBatch, smoothing: float) -> Float[Array, "batch"]:
    """Returns the binary cross-entropy of whether each row holds an answer."""
    return optax.sigmoid_binary_cross_entropy(logit, _smoothed(~_has_answer(batch), 0.5, smoothing))


def _has_answer(batch: ReaderBatch) -> Bool[Array, "batch"]:
    return batch.answer[:, 0] != NULL_POSITION


def _smoothed(gold: Array, even: Array | float, smoothing: float) -> Array:
    return (1 - smoothing) * gold + smoothing * even if smoothing else gold


def _mean(logits: Float[Array, "batch length"], choices: Bool[Array, "batch length"]) -> Float[Array, "batch"]:
    """Returns the mean logit of each row's choices, and 0 for a padding row, which has none."""
    return jnp.where(choices, logits, 0).sum(axis=1) / jnp.maximum(choices.sum(axis=1), 1)
