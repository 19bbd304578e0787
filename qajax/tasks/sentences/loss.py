"""The fine-tuning objective (Radford et al. 2018, equations 4 and 5)."""

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from qajax.data.sentences.transformations import SentenceBatch
from qajax.models.gpt import FineTunedOutput, GPTConfig
from qajax.tasks.language_model.loss import next_token_loss


def fine_tuning_loss(
    output: FineTunedOutput, batch: SentenceBatch, config: GPTConfig
) -> dict[str, Float[Array, "batch"]]:
    """Returns the terms that add up to the loss: the task's, and the language model's times its weight."""
    if scale := config.target_scale:
        loss = jnp.square(output.logits[:, 0] - (batch.target - scale.mean) / scale.deviation)
    else:
        loss = optax.softmax_cross_entropy_with_integer_labels(output.logits, batch.target.astype(jnp.int32))
    if not config.lm_weight:
        return {"task": loss}
    # As in OpenAI's code, the language-model loss is averaged within each sequence, and then over an example's
    # sequences, wrong options included.
    targets = jnp.maximum(batch.lengths - 1, 0)
    nats = next_token_loss(output.token_logits, jnp.roll(batch.token_ids, -1, axis=-1), targets)
    per_sequence = nats / jnp.maximum(targets, 1)
    per_example = per_sequence.sum(axis=1) / jnp.maximum((targets > 0).sum(axis=1), 1)
    return {"task": loss, "language_model": config.lm_weight * per_example}
