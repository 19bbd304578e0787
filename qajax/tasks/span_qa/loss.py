"""The Retro-Reader's joint loss: the mean of the start, end and answerability cross-entropies."""

import flax.linen as nn
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from qajax.data.windows import NULL_POSITION, WindowBatch
from qajax.layers.masking import mask_logits
from qajax.models.retro_reader import ReaderOutput
from qajax.params import Params
from qajax.tasks.span_qa.predictor import apply_reader
from qajax.training.task import LossSum


def summed_loss(module: nn.Module, params: Params, batch: WindowBatch, key: PRNGKeyArray) -> LossSum:
    losses = reader_loss(apply_reader(module, params, batch, key), batch)
    return LossSum(jnp.sum(losses * batch.weight), jnp.sum(batch.weight))


def reader_loss(output: ReaderOutput, batch: WindowBatch) -> Float[Array, "batch"]:
    start, end = (
        # Padding must not share in the softmax, or the loss would depend on the bucket.
        optax.softmax_cross_entropy_with_integer_labels(mask_logits(logits, batch.can_point), target)
        for logits, target in (
            (output.start_logits, batch.answer[:, 0]),
            (output.end_logits, batch.answer[:, 1]),
        )
    )
    # On a difference of two logits, this is the two-class cross-entropy.
    verifier = optax.sigmoid_binary_cross_entropy(output.unanswerable_logit, batch.answer[:, 0] == NULL_POSITION)
    return (start + end + verifier) / 3
