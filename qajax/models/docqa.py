"""DocumentQA (Clark and Gardner 2018): BiDAF's attention, then self-attention, trained to compare paragraphs.

Its five modes share one network. They differ in what they train on and in their loss.
Where the paper and its released code differ, this follows the code.
"""

from functools import partial
from typing import Any, Literal, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from pydantic import PositiveInt, field_validator, model_validator

from qajax.data.batching.sampling import Sampling, rows_per_example
from qajax.data.batching.word_batches import RESERVED_CHARACTERS, SEPARATOR, Words
from qajax.layers.attention_flow import AttentionFlow, StaticSelfAttention
from qajax.layers.character_cnn import CharacterCNN
from qajax.layers.dense import Dense, Logit
from qajax.layers.dropout import Dropout
from qajax.layers.masking import mask_logits, pool
from qajax.layers.recurrent import BiRNN, Cell
from qajax.models.objectives import sigmoid_loss, span_loss
from qajax.models.reader import Objective, ReaderOutput
from qajax.models.recurrent_reader import RecurrentReaderConfig, with_null, without_null
from qajax.runtime.target import Target

_SAMPLING: dict[str, Sampling] = {
    "paragraph": "own",
    "no-answer": "mixed",
    "sigmoid": "mixed",
    "merge": "merged",
    "shared-norm": "grouped",
}
_WORD_LENGTH = 14
_NO_ANSWER_WIDTH = 80


class DocQAConfig(RecurrentReaderConfig):
    type: Literal["docqa"] = "docqa"
    """The DocumentQA reader (Clark and Gardner, 2018)."""
    cell: Cell = "gru"
    character_width: PositiveInt = 20
    mode: Literal["paragraph", "no-answer", "sigmoid", "merge", "shared-norm"] = "paragraph"
    """Which paragraphs DocQA trains on, and with which loss. `confidence` is another name for `no-answer`."""

    @field_validator("mode", mode="before")
    @classmethod
    def _accept_the_original_name(cls, mode: Any) -> Any:
        return "no-answer" if mode == "confidence" else mode

    @model_validator(mode="after")
    def _can_reject_distractors(self) -> Self:
        if self.no_answer is False and self.paragraph_sampling == "mixed":
            raise ValueError(f"the {self.mode} mode trains on paragraphs with no answer, so no_answer cannot be false")
        return self

    @property
    def name(self) -> str:
        return f"DocQA in {self.mode} mode"

    @property
    def objective(self) -> Objective:
        if self.mode == "sigmoid":
            return sigmoid_loss
        return partial(span_loss, abstains=self.abstains, rows=rows_per_example(self.paragraph_sampling))

    @property
    def abstains(self) -> bool:
        return bool(self.no_answer) or self.paragraph_sampling == "mixed"

    @property
    def paragraph_sampling(self) -> Sampling:
        return _SAMPLING[self.mode]

    def build(self, target: Target, remat: bool) -> nn.Module:
        return DocQA(self, target, remat)


def _small_uniform(key: PRNGKeyArray, shape: Any, dtype: Any = jnp.float32, out_sharding: Any = None) -> Array:
    return jax.random.uniform(key, shape, dtype, -0.05, 0.05)


class DocQAEmbeddings(nn.Module):
    """Concatenates character and GloVe embeddings. A word that GloVe lacks is represented by its characters alone."""

    config: DocQAConfig
    target: Target

    @nn.compact
    def __call__(self, words: Words, train: bool) -> Float[Array, "batch length width"]:
        config, word_embedding = self.config, words.glove
        character_embedding = CharacterCNN(
            RESERVED_CHARACTERS + config.sizes.characters,
            config.character_width,
            _small_uniform,
            config.character_filters,
            config.dropout,
            masks_padding=True,
            target=self.target,
            name="characters",
        )(words.character_ids[..., :_WORD_LENGTH], train)
        if config.mode == "merge":
            separator = self.param("separator", nn.initializers.zeros, word_embedding.shape[-1:])
            word_embedding = jnp.where(words.learned_ids[..., None] == SEPARATOR, separator, word_embedding)
        return jnp.concatenate([character_embedding, word_embedding], axis=-1)


class NoAnswer(nn.Module):
    """Computes the no-answer score, the paper's z.

    Its inputs are the context's states pooled three ways: by the start logits, the end logits and learned attention.
    """

    @nn.compact
    def __call__(
        self,
        states: Float[Array, "batch length width"],
        at_start: Float[Array, "batch width"],
        at_end: Float[Array, "batch width"],
        is_word: Bool[Array, "batch length"],
    ) -> Float[Array, "batch"]:
        overall = pool(states, Logit(use_bias=False, name="attention")(states), is_word)
        hidden = Dense(_NO_ANSWER_WIDTH, name="hidden")(jnp.concatenate([at_start, at_end, overall], axis=-1))
        return Logit(name="output")(nn.tanh(hidden))


class DocQA(nn.Module):
    config: DocQAConfig
    target: Target
    remat: bool = False

    @nn.compact
    def __call__(self, context: Words, question: Words, train: bool = False) -> ReaderOutput:
        config, is_word = self.config, context.is_word
        is_read = is_word | (context.learned_ids == SEPARATOR) if config.mode == "merge" else is_word
        rnn = partial(BiRNN, config.cell, config.units, self.target, self.remat)
        dense = partial(Dense, 2 * config.units, target=self.target)
        drop = partial(Dropout(config.dropout, variational=True, name="dropout"), train=train)

        embed, contextual = DocQAEmbeddings(config, self.target, name="embeddings"), rnn(name="contextual")
        read_context, read_question = (
            drop(contextual(drop(embed(words, train)), is_token))
            for words, is_token in ((context, is_read), (question, question.is_word))
        )
        attend = AttentionFlow(self.target, 1.0 if config.attention_init == "dot" else None, name="attention")
        flow = attend(read_context, read_question, is_read, question.is_word)
        states = nn.relu(dense(name="attention_output")(flow))

        reread = drop(rnn(name="self_attention_encoder")(drop(states), is_read))
        attended = StaticSelfAttention(self.target, name="self_attention")(reread, is_read)
        states = drop(states + nn.relu(dense(name="self_attention_output")(attended)))

        start_states = rnn(name="start_encoder")(states, is_read)
        end_states = rnn(name="end_encoder")(jnp.concatenate([states, start_states], axis=-1), is_read)
        if config.refine_start:  # "When to Fold'em", section 4.2.1, with its cycle unrolled
            start_states = rnn(name="refined_start_encoder")(jnp.concatenate([states, end_states], axis=-1), is_read)
        start, end = Logit(name="start")(start_states), Logit(name="end")(end_states)

        # Sigmoid logits are not normalized across positions, so a low best span score already signals no answer.
        if config.mode == "sigmoid" or not config.abstains:
            return without_null(start, end, is_word)
        at_start, at_end = pool(start_states, start, is_word), pool(end_states, end, is_word)
        null = NoAnswer(name="no_answer")(states, at_start, at_end, is_word)
        all_spans = sum(nn.logsumexp(mask_logits(logits, is_word), axis=1) for logits in (start, end))
        return ReaderOutput(with_null(start, null[:, None]), with_null(end, 0), null - all_spans)
