"""The readers' losses, one value per example.

Padding takes no share in any of them, or the loss would depend on the bucket.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from qajax.data.tokenizers.tokens import NULL_POSITION, ReaderBatch
from qajax.layers.masking import mask_logits
from qajax.models.reader import Objective, ReaderOutput, TwiceVerifiedOutput
from qajax.params import Params
from qajax.tasks.span_qa.predictor import apply_reader
from qajax.training.task import LossSum


def summed_loss(
    module: nn.Module, objective: Objective, params: Params, batch: ReaderBatch, key: PRNGKeyArray
) -> LossSum:
    """The batch's arrays are examples by rows. Only shared normalization has more than one row to an example."""
    rows = batch.weight.shape[1]
    flat = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch)
    losses = example_losses(apply_reader(module, params, flat, key), flat, objective, rows)
    weight = batch.weight.max(axis=1)
    return LossSum(jnp.sum(losses * weight), jnp.sum(weight))


def example_losses(
    output: ReaderOutput | TwiceVerifiedOutput, batch: ReaderBatch, objective: Objective, rows: int = 1
) -> Float[Array, "examples"]:
    reader = ReaderOutput(*output[:3])
    match objective.loss:
        case "verified":
            return verified_loss(reader, batch)
        case "twice verified":
            # The two readers share no parameter, so each learns from its own term as if trained alone.
            assert isinstance(output, TwiceVerifiedOutput)
            intensive = reader._replace(unanswerable_logit=output.internal_logit)
            return verified_loss(intensive, batch) + _verifier_loss(output.unanswerable_logit, batch)
        case "boundaries":
            return _boundary_loss(reader, batch, batch.can_point if objective.abstains else _in_context(batch))
        case "spans":
            return _span_loss(reader, batch, objective.abstains, rows)
        case "sigmoid":
            return _sigmoid_loss(reader, batch)


def verified_loss(output: ReaderOutput, batch: ReaderBatch) -> Float[Array, "batch"]:
    """The Retro-Reader's: the mean of the start, end and answerability cross-entropies."""
    return (_boundary_loss(output, batch, batch.can_point) + _verifier_loss(output.unanswerable_logit, batch)) / 3


def _verifier_loss(unanswerable_logit: Float[Array, "batch"], batch: ReaderBatch) -> Float[Array, "batch"]:
    """On a difference of two logits, this is the two-class cross-entropy."""
    return optax.sigmoid_binary_cross_entropy(unanswerable_logit, ~_has_answer(batch))


def _boundary_loss(
    output: ReaderOutput, batch: ReaderBatch, choices: Bool[Array, "batch length"]
) -> Float[Array, "batch"]:
    """BiDAF's: each end has a softmax of its own, in which no answer may be one more position."""
    start, end = (
        optax.softmax_cross_entropy_with_integer_labels(mask_logits(logits, choices), batch.answer[:, side])
        for side, logits in enumerate(output[:2])
    )
    return start + end


def _span_loss(output: ReaderOutput, batch: ReaderBatch, abstains: bool, rows: int) -> Float[Array, "examples"]:
    """DocQA's: one softmax over every pair of a start and an end in the example's rows, and over no answer.

    The sum over pairs is the product of the two ends' sums, so no pair is ever formed.
    """
    all_spans = gold = jnp.zeros(len(batch.answer) // rows)
    has_answer = _has_answer(batch).reshape(-1, rows)
    for side, logits in enumerate(output[:2]):
        all_spans += nn.logsumexp(mask_logits(logits, _in_context(batch)).reshape(len(gold), -1), axis=1)
        at_gold = jnp.take_along_axis(logits, batch.answer[:, side, None], axis=1).reshape(-1, rows)
        gold += jnp.where(has_answer, at_gold, 0).sum(axis=1)
    if not abstains:
        return all_spans - gold

    # As in decoding, a question is only as unanswerable as its most promising row.
    null = output.start_logits[:, NULL_POSITION] + output.end_logits[:, NULL_POSITION]
    null = -mask_logits(-null, batch.weight > 0).reshape(-1, rows).max(axis=1)
    return jnp.logaddexp(all_spans, null) - jnp.where(has_answer.any(axis=1), gold, null)


def _sigmoid_loss(output: ReaderOutput, batch: ReaderBatch) -> Float[Array, "batch"]:
    """Each word says for itself whether it starts the answer, and whether it ends it."""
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
