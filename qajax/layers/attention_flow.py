"""Attention by trilinear similarity: between a context and a question, and within a context."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from qajax.layers.kernels.matmul import einsum
from qajax.layers.masking import mask_logits, pool
from qajax.runtime.target import Target


class Trilinear(nn.Module):
    """Computes the similarity w . [h; u; h * u] of every pair of positions (Seo et al. 2017).

    No array of shape [left, right, width] is built.
    """

    target: Target
    product_init: float | None = None
    """The initial value of every weight on h * u, which makes that term a dot product. If unset, they are random."""

    @nn.compact
    def __call__(
        self, left: Float[Array, "batch left width"], right: Float[Array, "batch right width"]
    ) -> Float[Array, "batch left right"]:
        width = left.shape[-1]

        def initial(key: PRNGKeyArray) -> Float[Array, "3*width 1"]:
            drawn = nn.initializers.glorot_uniform()(key, (3 * width, 1))
            # With random signs, a word is at first no more similar to itself than to any other.
            return drawn if self.product_init is None else drawn.at[2 * width :].set(self.product_init)

        kernel = self.param("kernel", initial)
        of_left, of_right, of_product = kernel.reshape(3, -1)
        pairs = einsum("blw,brw->blr", left, right * of_product, self.target)
        return pairs + (left * of_left).sum(-1)[:, :, None] + (right * of_right).sum(-1)[:, None]


class AttentionFlow(nn.Module):
    """Context-to-question and question-to-context attention (Seo et al. 2017). The result is the paper's G."""

    target: Target
    product_init: float | None = None

    @nn.compact
    def __call__(
        self,
        context: Float[Array, "batch length width"],
        question: Float[Array, "batch question width"],
        in_context: Bool[Array, "batch length"],
        in_question: Bool[Array, "batch question"],
    ) -> Float[Array, "batch length 4*width"]:
        similarity = Trilinear(self.target, self.product_init, name="similarity")(context, question)
        similarity = mask_logits(similarity + self.param("bias", nn.initializers.zeros, ()), in_question[:, None])

        # A question without words leaves nothing to attend to, and favours no context word.
        weights = nn.softmax(similarity) * in_question[:, None]
        relevance = jnp.where(in_question.any(axis=1, keepdims=True), similarity.max(axis=2), 0)

        attended_question = einsum("blq,bqw->blw", weights, question, self.target)
        attended_context = pool(context, relevance, in_context)[:, None]
        parts = [context, attended_question, context * attended_question, context * attended_context]
        return jnp.concatenate(parts, axis=-1, dtype=self.target.activations)


class StaticSelfAttention(nn.Module):
    """DocQA's self-attention, in which each word attends to the other words or to nothing (Clark and Gardner 2018)."""

    target: Target

    @nn.compact
    def __call__(
        self, states: Float[Array, "batch length width"], is_token: Bool[Array, "batch length"]
    ) -> Float[Array, "batch length 3*width"]:
        is_other = is_token[:, None] & ~jnp.eye(states.shape[1], dtype=bool)
        similarity = mask_logits(Trilinear(self.target, name="similarity")(states, states), is_other)
        # The logit of attending to nothing adds a term to the softmax's denominator. That also keeps the result finite
        # for a context of one word.
        nothing = self.param("nothing", nn.initializers.constant(-1.0), ())
        weights = jnp.exp(similarity - jnp.logaddexp(nn.logsumexp(similarity, axis=-1, keepdims=True), nothing))
        attended = einsum("bij,bjw->biw", weights, states, self.target)
        return jnp.concatenate([attended, states, attended * states], axis=-1, dtype=self.target.activations)
