"""Bi-directional attention flow (Seo et al. 2017), with the no-answer variant of Levy et al. (2017).

Where the paper and its released code differ, this follows the code.
"""

from functools import partial
from typing import Literal, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float
from pydantic import PositiveInt

from qajax.data.batching.word_batches import RESERVED_CHARACTERS, RESERVED_WORDS, Words
from qajax.layers.attention_flow import AttentionFlow
from qajax.layers.character_cnn import CharacterCNN
from qajax.layers.dense import Dense, Logit
from qajax.layers.dropout import Dropout
from qajax.layers.masking import mask_logits, pool
from qajax.layers.recurrent import BiRNN, Cell, LSTMInit
from qajax.models.objectives import boundary_loss
from qajax.models.reader import Objective, ReaderOutput
from qajax.models.recurrent_reader import RecurrentReaderConfig, with_null, without_null
from qajax.runtime.target import Target

_HIGHWAY_LAYERS = _MODELLING_LAYERS = 2


class _Init(NamedTuple):
    """The initialization settings that `layer_init` chooses between."""

    character_std: float
    gate_bias: float
    contextual: LSTMInit
    modelling: LSTMInit
    dot_product: float


# With the published initialization, the character filters' common output and the LSTM's long memory make all words
# look alike. Attention then finds no match, and the model ignores the question for many hundreds of steps. "sharp"
# starts with small character embeddings, highway gates that pass their input through, a low forget bias in the
# contextual LSTM (so each state holds little but its own word), and larger input weights in all LSTMs.
_INITS = {
    "published": _Init(1.0, 0.0, LSTMInit(), LSTMInit(), 1.0),
    "sharp": _Init(0.05, -3.0, LSTMInit(input_gain=4.0, forget_bias=-2.0), LSTMInit(input_gain=3.0), 2.0),
}


class BiDAFConfig(RecurrentReaderConfig):
    type: Literal["bidaf"] = "bidaf"
    """The BiDAF reader (Seo et al., 2017)."""
    cell: Cell = "lstm"
    character_width: PositiveInt = 8
    layer_init: Literal["published", "sharp"] = "published"
    """`sharp`, as in the Adam recipes, makes words differ enough for attention to match them early. It starts with
    small character embeddings, highway layers that pass their input through, larger input weights in the LSTMs, and a
    negative forget bias in the contextual LSTM."""

    @property
    def name(self) -> str:
        return "BiDAF with no-answer" if self.no_answer else "BiDAF"

    @property
    def objective(self) -> Objective:
        return partial(boundary_loss, abstains=self.abstains)

    @property
    def abstains(self) -> bool:
        return bool(self.no_answer)

    def build(self, target: Target, remat: bool) -> nn.Module:
        return BiDAF(self, target, remat)


class BiDAFEmbeddings(nn.Module):
    """Concatenates character and word embeddings, and applies a highway network (Srivastava et al. 2015)."""

    config: BiDAFConfig
    target: Target

    @nn.compact
    def __call__(self, words: Words, train: bool) -> Float[Array, "batch length width"]:
        config, sizes, init = self.config, self.config.sizes, _INITS[self.config.layer_init]
        character_embedding = CharacterCNN(
            RESERVED_CHARACTERS + sizes.characters,
            config.character_width,
            nn.initializers.normal(init.character_std),
            config.character_filters,
            config.dropout,
            masks_padding=False,
            target=self.target,
            name="characters",
        )(words.character_ids, train)
        learned = nn.Embed(
            RESERVED_WORDS + sizes.learned_words,
            sizes.glove_width,
            embedding_init=nn.initializers.normal(1.0),
            name="learned",
        )(words.learned_ids)
        word_embedding = jnp.where(words.learned_ids[..., None] > 0, learned, words.glove)

        states = jnp.concatenate([character_embedding, word_embedding], axis=-1)
        dense = partial(Dense, states.shape[-1], target=self.target)
        for layer in range(_HIGHWAY_LAYERS):
            gate = nn.sigmoid(dense(initial_bias=init.gate_bias, name=f"gate_{layer}")(states))
            states = gate * nn.relu(dense(name=f"transform_{layer}")(states)) + (1 - gate) * states
        return states


class BiDAF(nn.Module):
    config: BiDAFConfig
    target: Target
    remat: bool = False

    @nn.compact
    def __call__(self, context: Words, question: Words, train: bool = False) -> ReaderOutput:
        config, init, is_word = self.config, _INITS[self.config.layer_init], context.is_word
        rnn = partial(BiRNN, config.cell, config.units, self.target, self.remat, lstm_init=init.modelling)
        drop = partial(Dropout(config.dropout, name="dropout"), train=train)

        embed = BiDAFEmbeddings(config, self.target, name="embeddings")
        contextual = rnn(lstm_init=init.contextual, name="contextual")
        read_context, read_question = (
            contextual(drop(embed(words, train)), words.is_word) for words in (context, question)
        )
        attend = AttentionFlow(
            self.target, init.dot_product if config.attention_init == "dot" else None, name="attention"
        )
        flow = attend(read_context, read_question, is_word, question.is_word)

        modelled = flow
        for layer in range(_MODELLING_LAYERS):
            modelled = rnn(name=f"modelling_{layer}")(drop(modelled), is_word)

        def logits(name: str, states: Array) -> Float[Array, "batch length"]:
            return Logit(name=name)(drop(jnp.concatenate([states, flow], axis=-1)))

        def reread(name: str, states: Array, other_end: Array) -> Float[Array, "batch length width"]:
            """Encodes the context again, conditioned on `other_end`, the logits of the span's other boundary."""
            summary = jnp.broadcast_to(pool(states, other_end, is_word)[:, None], states.shape)
            return rnn(name=name)(drop(jnp.concatenate([flow, states, summary, states * summary], axis=-1)), is_word)

        start = logits("start", modelled)
        end_states = reread("end_encoder", modelled, start)
        end = logits("end", end_states)
        if config.refine_start:  # "When to Fold'em", section 4.2.1, with its cycle unrolled
            start = logits("refined_start", reread("refined_start_encoder", end_states, end))

        if not config.no_answer:
            return without_null(start, end, is_word)
        null = self.param("no_answer", nn.initializers.zeros, ())
        return ReaderOutput(with_null(start, null), with_null(end, null), _null_log_odds(null, start, end, is_word))


def _null_log_odds(
    null: Float[Array, ""],
    start: Float[Array, "batch length"],
    end: Float[Array, "batch length"],
    is_word: Bool[Array, "batch length"],
) -> Float[Array, "batch"]:
    """Returns the log-odds that both the start and the end choose no answer.

    The original no-answer variant applies its threshold to the probability of that event.
    """
    # If the odds against no answer are A at the start and B at the end, the odds against it at both are A + B + AB.
    # `a` and `b` are the logarithms of A and B.
    a, b = (nn.logsumexp(mask_logits(logits, is_word), axis=1) - null for logits in (start, end))
    return -nn.logsumexp(jnp.stack([a, b, a + b]), axis=0)
