"""The student's loss: its own objective where there are labels, and its divergence from the teacher."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Bool, Float

from qajax.data.tokenizers.tokens import NULL_POSITION, ReaderBatch
from qajax.layers.masking import mask_logits
from qajax.models.objectives import SIDES, in_context
from qajax.models.reader import Objective, ReaderOutput, Terms
from qajax.tasks.distillation.config import DistillConfig
from qajax.tasks.span_qa.distributions import no_answer_logit
from qajax.tasks.span_qa.loss import checked_terms


class StudentBatch(NamedTuple):
    """A reader's batch with the teacher's `Target` for each row."""

    rows: ReaderBatch
    boundaries: Float[np.ndarray, "batch 2 length"]
    no_answer_logit: Float[np.ndarray, "batch"]
    is_taught: Bool[np.ndarray, "batch"]
    """False for padding and for DocQA's distractors, which the teacher does not read."""
    is_unlabelled: Bool[np.ndarray, "batch"]

    @property
    def inputs(self) -> tuple[Any, ...]:
        return self.rows.inputs

    @property
    def weight(self) -> Float[np.ndarray, "batch"]:
        return self.rows.weight


class StudentObjective(NamedTuple):
    with_labels: Objective
    config: DistillConfig
    answerability_weight: float | None
    """The student's `decoding.answerability_weight`, or None if it or its teacher never declines."""
    rows_per_example: int

    def terms(self, output: ReaderOutput, batch: StudentBatch) -> Terms:
        is_unlabelled = batch.is_unlabelled.reshape(-1, self.rows_per_example).any(axis=1)
        of_labels = checked_terms(self.with_labels(output, batch.rows), is_unlabelled.size)
        terms = {name: jnp.where(is_unlabelled, 0, term) for name, term in of_labels.items()}
        # The square of the temperature keeps the gradient's size, and the 3 matches the mean in the reader's own loss.
        scale = self.config.weight * self.config.temperature**2 / 3
        for name, divergence in self.divergences(output, batch).items():
            by_example = jnp.where(batch.is_taught, divergence, 0).reshape(-1, self.rows_per_example)
            terms[f"teacher_{name}"] = scale * by_example.sum(axis=1)
        return terms

    def divergences(self, output: ReaderOutput, batch: StudentBatch) -> Terms:
        """Returns the Kullback-Leibler divergence of each of the student's distributions from the teacher's."""
        temperature, found = self.config.temperature, {}
        scores = [mask_logits(logits, in_context(batch.rows)) for logits in output[:2]]
        for side, name in enumerate(SIDES):
            # A window counts by its share of the teacher's probability, so the target is not normalized.
            target, xlogy = batch.boundaries[:, side], jax.scipy.special.xlogy
            share = target.sum(axis=1)
            cross_entropy = -(target * nn.log_softmax(scores[side] / temperature)).sum(axis=1)
            found[name] = cross_entropy + xlogy(target, target).sum(axis=1) - xlogy(share, share)
        if self.answerability_weight is not None:
            null_score = output[0][:, NULL_POSITION] + output[1][:, NULL_POSITION]
            all_spans_score = sum(nn.logsumexp(side, axis=1) for side in scores)
            logit = no_answer_logit(null_score, all_spans_score, output[2], self.answerability_weight) / temperature
            student, teacher = (
                optax.sigmoid_binary_cross_entropy(each, nn.sigmoid(batch.no_answer_logit))
                for each in (logit, batch.no_answer_logit)
            )
            found["no_answer"] = student - teacher
        return found
