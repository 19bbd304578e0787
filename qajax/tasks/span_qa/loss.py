"""A reader's loss on one batch, in the form that the training step takes."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import PRNGKeyArray

from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.models.reader import Objective
from qajax.params import Params
from qajax.tasks.span_qa.predictor import apply_reader
from qajax.training.task import LossSum


def summed_loss(
    module: nn.Module, objective: Objective, params: Params, batch: ReaderBatch, key: PRNGKeyArray
) -> LossSum:
    """Returns the batch's weighted sum of losses, and its total weight.

    The batch's arrays are [examples, rows, ...]. Only DocQA's shared-norm mode has more than one row per example.
    """
    flat = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch)
    losses = objective(apply_reader(module, params, flat, key), flat)
    weight = batch.weight.max(axis=1)
    return LossSum(jnp.sum(losses * weight), jnp.sum(weight))
