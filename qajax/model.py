"""A model as a value: the module, its parameters, and all that is needed to feed and decode it."""

import logging
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from qajax.data.tokenizers.bpe import BytePairTokenizer
from qajax.data.tokenizers.subwords import SubwordTokenizer
from qajax.data.tokenizers.tokens import Tokenizer
from qajax.data.tokenizers.vocabulary import Vocabulary
from qajax.errors import QajaxError
from qajax.metrics.calibration import Calibration, Level
from qajax.models.gpt import GPTConfig
from qajax.models.reader import ReaderConfig
from qajax.models.recurrent_reader import RecurrentReaderConfig, VocabularySizes
from qajax.models.transformer_reader import TransformerReaderConfig
from qajax.params import Params, by_path, fingerprint
from qajax.recipe import Recipe
from qajax.runtime.hardware import compute_dtype

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Model:
    config: Recipe
    """With all that loading fills in, such as the encoder's sizes and the Hub revision."""
    params: Params = field(repr=False)
    tokenizer: Tokenizer | BytePairTokenizer = field(repr=False)
    threshold: float = 0.0
    """The model abstains when its no-answer score is above this."""
    calibrations: Mapping[Level, Calibration] = field(default_factory=dict, repr=False)
    """Each holds only for the weights that it was fitted to, so a copy with other `params` has none."""
    can_answer: bool = True
    """False for a reader whose span head is still random."""
    trained_on: frozenset[str] | None = field(default=frozenset(), repr=False)
    """The hashes of the paragraphs that qajax trained it on. None for a model saved in format 1, which kept none."""

    def __post_init__(self) -> None:
        if not self.calibrations:
            return
        weights = fingerprint(self.params)
        kept = {
            level: each.model_copy(update={"weights_sha256": weights})
            for level, each in self.calibrations.items()
            if each.weights_sha256 in (None, weights)
        }
        if len(kept) < len(self.calibrations):
            log.warning("The calibration was fitted to other weights, so it is dropped. Calibrate the model again.")
        object.__setattr__(self, "calibrations", kept)

    @property
    def module(self) -> nn.Module:
        return build_module(self.config)

    @property
    def span_tokenizer(self) -> Tokenizer:
        """A reader's, which knows each token's characters."""
        assert not isinstance(self.tokenizer, BytePairTokenizer), "check_fits comes first"
        return self.tokenizer

    @property
    def byte_pairs(self) -> BytePairTokenizer:
        """A GPT's tokenizer."""
        assert isinstance(self.tokenizer, BytePairTokenizer), "check_fits comes first"
        return self.tokenizer


def build_module(config: Recipe) -> nn.Module:
    return config.model.build(compute_dtype(config.train.precision), config.train.remat)


def init_params(config: Recipe, paths: Collection[str], key: PRNGKeyArray) -> dict[str, np.ndarray]:
    """Fresh values from the model's own initializers. Each depends only on the key and its path."""
    if not paths:
        return {}

    @jax.jit  # Under jit, the values that are not asked for are never drawn.
    def draw(key: PRNGKeyArray) -> dict[str, jax.Array]:
        leaves = by_path(build_module(config).init(key, *config.model.blank_inputs(), train=False)["params"])
        return {path: leaves[path] for path in paths}

    return jax.device_get(draw(key))


def param_shapes(config: Recipe) -> Params:
    """Also holds a user's own module to the contract, before anything is built on it."""
    name, inputs = config.model.name, config.model.blank_inputs()
    output, variables = jax.eval_shape(
        lambda: build_module(config).init_with_output(jax.random.key(0), *inputs, train=False)
    )
    if not isinstance(config.model, ReaderConfig):
        return variables["params"]
    found = jax.tree.map(lambda leaf: leaf.shape, output)
    batch, length = jax.tree.leaves(inputs)[0].shape[:2]
    wanted = (batch, length), (batch, length), (batch,)
    if not isinstance(found, tuple) or found[:3] != wanted or (len(found) > 3 and type(found) is tuple):
        raise QajaxError(
            f"{name}: must return start logits, end logits and the log-odds of no answer. For {batch} row of {length} "
            f"tokens their shapes are {wanted}, but it gave {found}."
        )
    if set(variables) != {"params"}:
        raise QajaxError(f"{name}: must keep all of its state in params, but its collections are {sorted(variables)}.")
    return variables["params"]


def untuned_threshold(config: Recipe) -> float:
    return 0.0 if config.reader.abstains else math.inf


def vocabulary_sizes(vocabulary: Vocabulary) -> VocabularySizes:
    return VocabularySizes(
        glove_width=vocabulary.glove.width,
        characters=len(vocabulary.characters),
        learned_words=len(vocabulary.learned_words),
    )


def check_fits(model: Model) -> None:
    """JAX does not check indices, so a position or a token past the end of its table would go unnoticed."""
    reader, tokenizer = model.config.model, model.tokenizer
    if isinstance(reader, TransformerReaderConfig) and isinstance(tokenizer, SubwordTokenizer):
        _check_encoder_fits(reader, tokenizer, model.config.windows.max_length)
    elif isinstance(reader, GPTConfig) and isinstance(tokenizer, BytePairTokenizer):
        config, sizes = model.config, reader.sizes
        lengths = {
            "corpus.sequence_length": config.corpus.sequence_length,
            "sentences.max_length": config.sentences.max_length,
        }
        _check_tables(reader.name, lengths, sizes.max_positions, tokenizer.vocab_size, sizes.vocab_size or 0)
    elif not (isinstance(reader, RecurrentReaderConfig) and isinstance(tokenizer, Vocabulary)):
        raise QajaxError(f"{reader.name}: has the tokenizer of another kind of model.")
    elif (found := vocabulary_sizes(tokenizer)) != reader.sizes:
        raise QajaxError(f"{reader.name}: model.vocabulary is {reader.sizes}, but its vocabulary has {found}.")


def _check_encoder_fits(reader: TransformerReaderConfig, tokenizer: SubwordTokenizer, max_length: int) -> None:
    name, encoder = reader.name, reader.sizes
    lengths = {"windows.max_length": max_length}
    _check_tables(name, lengths, encoder.max_positions, tokenizer.vocab_size, encoder.vocab_size)
    if tokenizer.layout.context_segment >= encoder.segment_types:
        raise QajaxError(f"{name}: the tokenizer marks two segments, but the model has an embedding for one.")


def _check_tables(name: str, lengths: Mapping[str, int | None], positions: int, tokens: int, rows: int) -> None:
    for key, length in lengths.items():
        if length and length > positions:
            raise QajaxError(f"{key} is {length}, but {name} has only {positions} positions.")
    if tokens > rows:
        raise QajaxError(f"{name}: the tokenizer has {tokens:,} tokens, but the model has embeddings for {rows:,}.")
