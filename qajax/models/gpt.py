"""GPT (Radford et al. 2018): a transformer decoder that predicts the next token, and its heads for other tasks."""

from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int
from pydantic import ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from qajax.config import Config
from qajax.data.sentences.transformations import SPECIAL_TOKENS, SentenceTaskName
from qajax.errors import QajaxError
from qajax.layers.dense import Dense
from qajax.layers.kernels.matmul import tied_linear
from qajax.layers.kernels.remat import apply_layers
from qajax.layers.masking import causal_mask, mask_logits
from qajax.layers.norm import LayerNorm
from qajax.layers.shapes import Ids, States
from qajax.models.model_config import ModelConfig
from qajax.models.transformer import Activation, Block, BlockConfig
from qajax.runtime.target import Target


class DecoderConfig(BlockConfig):
    """The sizes and settings of GPT's decoder. The defaults are the paper's (section 4.1)."""

    depth: PositiveInt = 12
    """The number of blocks."""
    width: PositiveInt = 768
    """The hidden size."""
    heads: PositiveInt = 12
    """The number of attention heads."""
    ffn_width: PositiveInt = 3072
    """The feed-forward layer's inner size."""
    max_positions: int = Field(default=512, ge=8)
    """The number of learned position embeddings."""
    vocab_size: PositiveInt | None = None
    """The tokenizer's size, filled in when the model is loaded. It excludes the special tokens of fine-tuning."""
    norm: Literal["post", "pre"] = "post"
    """Where the layer norms go. `pre` is GPT-2's layout, which also tolerates higher learning rates."""
    activation: Activation = "gelu_tanh"
    """The feed-forward layer's activation."""
    norm_epsilon: PositiveFloat = 1e-5
    """The epsilon of each layer norm."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Dropout on the residual branches, and before the task's head."""
    embedding_dropout: float = Field(default=0.1, ge=0, lt=1)
    """Dropout on the first block's input."""
    attention_dropout: float = Field(default=0.1, ge=0, lt=1)
    """Dropout on the attention weights. On a GPU, a head's queries share their mask."""
    init_std: PositiveFloat = 0.02
    """The standard deviation of the initial weights."""


class TargetScale(Config):
    """The mean and standard deviation of a regression's training targets.

    The head predicts standardized targets, so that one learning rate suits scores of any range.
    """

    mean: float
    deviation: PositiveFloat


class GPTConfig(ModelConfig):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: Literal["gpt"] = "gpt"
    """The GPT decoder (Radford et al., 2018)."""
    task: Literal["language_model"] | SentenceTaskName = "language_model"
    """`language_model` pre-trains, and the other tasks fine-tune."""
    pretrained: str | None = Field(default=None, min_length=1)
    """A Hub name, a Hugging Face folder, a run or an export. Unset, the weights and the vocabulary are new."""
    revision: str | None = None
    """A Hub branch, tag or commit."""
    decoder: DecoderConfig | None = None
    """The decoder's sizes and settings. Leave it out if `model.pretrained` is set."""
    dropout: float | None = Field(default=None, ge=0, lt=1)
    """Replaces all three of the decoder's dropout rates."""
    labels: tuple[str, ...] | None = Field(default=None, min_length=2)
    """The class names. Unset, they come from the training data. For `multiple_choice`, the label that names each
    option; unset, a label is the option's number from 0, or its column name."""
    regression: bool = False
    """Predict a number instead of a class."""
    target_scale: TargetScale | None = None
    """The mean and standard deviation of a regression's targets, filled in from the data."""
    lm_weight: NonNegativeFloat = 0.5
    """The weight of the auxiliary language-model loss. At 0 it is not computed, which saves time."""

    filled_keys: ClassVar[tuple[str, ...]] = ("revision", "decoder", "labels", "target_scale")

    @model_validator(mode="after")
    def _head_fits_the_task(self) -> Self:
        if self.regression and self.task in ("language_model", "multiple_choice"):
            raise ValueError(f"regression is true, but the task {self.task} has no score to predict")
        if self.labels and (self.regression or self.task == "language_model"):
            raise ValueError("labels name classes, and neither a regression nor a language model has any")
        if self.target_scale and not self.regression:
            raise ValueError("target_scale is for a regression")
        if self.labels and len({label.casefold() for label in self.labels}) < len(self.labels):
            raise ValueError("a label is listed twice")
        return self

    @property
    def name(self) -> str:
        base = self.pretrained or "GPT"
        return base if self.task == "language_model" else f"{base} for {self.task.replace('_', ' ')}"

    @property
    def unused_keys(self) -> tuple[str, ...]:
        sections = "windows", "decoding", "loss", "distill"
        keys = "glove", "fields", "unanswerable_rate", "min_unanswerable", "negative_windows"
        of_readers = *sections, *(f"data.{key}" for key in keys)
        if self.task != "language_model":
            return *of_readers, "corpus"
        return *of_readers, "sentences", "model.lm_weight", "data.skip_bad", "data.sample_seed", "data.same_text"

    @property
    def needs_data(self) -> bool:
        if self.regression:
            return self.target_scale is None
        return self.labels is None and self.task not in ("language_model", "multiple_choice")

    @property
    def sizes(self) -> DecoderConfig:
        """The config that the decoder is built from: `decoder`, with its dropout rates replaced if `dropout` is set."""
        if self.decoder is None or self.decoder.vocab_size is None:
            raise QajaxError("model.decoder.vocab_size is not set. qajax.load fills it in from the tokenizer.")
        return self.decoder if self.dropout is None else self.decoder.with_dropout(self.dropout)

    def build(self, target: Target, remat: bool) -> nn.Module:
        if self.task == "language_model":
            return GPT(self.sizes, target, remat)
        outputs = 1 if self.regression or self.task == "multiple_choice" else len(self.labels or ())
        return FineTunedGPT(self.sizes, self.task, outputs, target, remat)

    def blank_inputs(self) -> tuple[Any, ...]:
        if self.task == "language_model":
            return (jnp.zeros((1, 2), jnp.int32),)
        return jnp.zeros((1, 1, 2), jnp.int32), jnp.ones((1, 1), jnp.int32)


class DecoderEmbeddings(nn.Module):
    config: DecoderConfig
    special_tokens: int

    @nn.compact
    def __call__(
        self, token_ids: Ids, positions: Int[Array, "length"], train: bool
    ) -> tuple[States, Float[Array, "vocabulary width"]]:
        """Returns the first block's input, and the token embedding table, to which the output layer is tied."""
        config = self.config

        def table(rows: Any, name: str) -> Array:
            normal = nn.initializers.normal(config.init_std)
            return nn.Embed(rows, config.width, embedding_init=normal, name=name).embedding

        tokens = table(config.vocab_size, "word")
        if self.special_tokens:
            # The special tokens are a separate parameter, so that they can train while the word embeddings are frozen.
            tokens = jnp.concatenate([tokens, table(self.special_tokens, "special")])
        embedded = jnp.take(tokens, token_ids, 0) + jnp.take(table(config.max_positions, "position"), positions, 0)
        return nn.Dropout(config.embedding_dropout, name="dropout")(embedded, deterministic=not train), tokens


class Decoder(nn.Module):
    """The transformer decoder (the paper's equation 2). Padding goes on the right, where the causal mask hides it."""

    config: DecoderConfig
    target: Target
    remat: bool = False
    special_tokens: int = 0

    @nn.compact
    def __call__(
        self, token_ids: Ids, train: bool, cached: Int[Array, ""] | None = None
    ) -> tuple[States, Float[Array, "batch length vocabulary"]]:
        """Returns the final hidden states and the next-token logits.

        `cached`, if given, is the number of earlier tokens whose keys and values are in the cache.
        """
        config, length = self.config, token_ids.shape[1]
        positions = jnp.arange(length) + (0 if cached is None else cached)
        mask = causal_mask(positions, length if cached is None else config.max_positions)

        states, tokens = DecoderEmbeddings(config, self.special_tokens, name="embeddings")(token_ids, positions, train)
        block = partial(Block, config, self.target, train, pre_norm=config.norm == "pre")
        blocks = [block(name=f"block_{index}") for index in range(config.depth)]
        states = apply_layers(
            blocks,
            states.astype(self.target.activations),
            mask,
            cached,
            target=self.target,
            remat=self.remat,
            train=train,
            has_dropout=config.has_dropout,
        )
        if config.norm == "pre":
            states = LayerNorm(config.norm_epsilon, self.target, name="norm")(states)
        return states.astype(jnp.float32), tied_linear(states, tokens, self.target)


class GPT(nn.Module):
    config: DecoderConfig
    target: Target
    remat: bool = False

    @nn.compact
    def __call__(
        self, token_ids: Ids, train: bool = False, cached: Int[Array, ""] | None = None
    ) -> Float[Array, "batch length vocabulary"]:
        return Decoder(self.config, self.target, self.remat, name="decoder")(token_ids, train, cached)[1]


class FineTunedOutput(NamedTuple):
    logits: Float[Array, "batch outputs"]
    """A logit for each class or option, or a regression's single value."""
    token_logits: Float[Array, "batch sequences length vocabulary"]
    """Next-token logits for the auxiliary language-model loss. Compiled code that does not read them skips them."""


class TaskHead(nn.Module):
    """The linear head of a fine-tuning task (the paper's equation 3).

    As in its figure 1, a multiple choice scores each sequence separately, and other tasks sum their sequences' states.
    """

    config: DecoderConfig
    task: SentenceTaskName
    outputs: int

    @nn.compact
    def __call__(self, extracted: Float[Array, "batch sequences width"], train: bool) -> Float[Array, "batch outputs"]:
        if self.task != "multiple_choice":
            extracted = extracted.sum(axis=1, keepdims=True)
        # An example's options are compared with each other, so they share one dropout mask.
        dropout = nn.Dropout(self.config.dropout, broadcast_dims=(1,), deterministic=not train, name="dropout")
        return Dense(self.outputs, self.config.init_std, name="task")(dropout(extracted)).reshape(len(extracted), -1)


class FineTunedGPT(nn.Module):
    config: DecoderConfig
    task: SentenceTaskName
    outputs: int
    target: Target
    remat: bool = False

    @nn.compact
    def __call__(
        self,
        token_ids: Int[Array, "batch sequences length"],
        lengths: Int[Array, "batch sequences"],
        train: bool = False,
    ) -> FineTunedOutput:
        """Predicts from each sequence's last token, the extract token. A length of 0 marks an absent option."""
        decoder = Decoder(self.config, self.target, self.remat, SPECIAL_TOKENS, name="decoder")
        states, token_logits = (
            each.reshape(*token_ids.shape, -1) for each in decoder(token_ids.reshape(-1, token_ids.shape[-1]), train)
        )
        extracted = jnp.take_along_axis(states, jnp.maximum(lengths - 1, 0)[..., None, None], axis=2)[:, :, 0]
        logits = TaskHead(self.config, self.task, self.outputs, name="heads")(extracted, train)
        if self.task == "multiple_choice":
            logits = mask_logits(logits, lengths > 0)
        return FineTunedOutput(logits, token_logits)
