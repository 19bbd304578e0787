"""Makes configs at each model's published size and batches of random tokens, for checks without network or data."""

from typing import Any

import numpy as np

from qajax.data.batching.pair_batches import PairLayout
from qajax.data.batching.word_batches import MAX_CHARACTERS, RESERVED_CHARACTERS, WORD, WordLayout
from qajax.data.corpus.token_stream import TokenBatch
from qajax.data.tokenizers.tokens import InputRow
from qajax.models.bidaf import BiDAFConfig
from qajax.models.docqa import DocQAConfig
from qajax.models.encoders.bert import BertConfig
from qajax.models.encoders.deberta import DebertaConfig
from qajax.models.encoders.modernbert import ModernBertConfig
from qajax.models.gpt import DecoderConfig, GPTConfig
from qajax.models.model_config import ModelConfig
from qajax.models.recurrent_reader import RecurrentReaderConfig, VocabularySizes
from qajax.models.retro_reader import RetroReaderConfig

ALBERT_BASE = BertConfig(
    vocab_size=30_000,
    max_positions=512,
    segment_types=2,
    embedding_width=128,
    width=768,
    heads=12,
    ffn_width=3072,
    blocks=(0,) * 12,
    activation="gelu_tanh",
    norm_epsilon=1e-12,
    dropout=0,
    attention_dropout=0,
    init_std=0.02,
)
BASE_DEPTH = len(ALBERT_BASE.blocks)
_BERT_BASE = {
    "family": "bert",
    "vocab_size": 30_522,
    "embedding_width": 768,
    "activation": "gelu",
    "dropout": 0.1,
    "attention_dropout": 0.1,
}
_ROBERTA_BASE = _BERT_BASE | {
    "family": "roberta",
    "vocab_size": 50_265,
    "first_position": 2,
    "segment_types": 1,
    "norm_epsilon": 1e-5,
}
_MODERNBERT_BASE = ModernBertConfig(
    family="modernbert",
    vocab_size=50_368,
    max_positions=8192,
    width=768,
    heads=12,
    ffn_width=1152,
    blocks=tuple(range(22)),
    global_blocks=tuple(range(0, 22, 3)),
    local_reach=64,
    global_rotary_base=160_000,
    local_rotary_base=10_000,
    activation="gelu",
    transform_activation="gelu",
    norm_epsilon=1e-5,
    dropout=0,
    attention_dropout=0,
    embedding_dropout=0,
    span_dropout=0,
    attention_bias=False,
    ffn_bias=False,
    norm_bias=False,
    transform_bias=False,
    init_std=0.02,
)
_DEBERTA_V3_BASE = DebertaConfig(
    family="deberta-v2",
    vocab_size=128_100,
    max_positions=512,
    segment_types=0,
    width=768,
    heads=12,
    ffn_width=3072,
    blocks=tuple(range(12)),
    activation="gelu",
    norm_epsilon=1e-7,
    dropout=0.1,
    attention_dropout=0.1,
    init_std=0.02,
    absolute_positions=False,
    max_distance=512,
    buckets=256,
    position_terms=("c2p", "p2c"),
    shares_keys=True,
    normalizes_positions=True,
    convolution_size=0,
    convolution_activation="tanh",
)
DEBERTA_V2_XXLARGE = RetroReaderConfig(
    encoder=_DEBERTA_V3_BASE.model_copy(
        update={
            "width": 1536,
            "heads": 24,
            "ffn_width": 6144,
            "blocks": tuple(range(48)),
            "convolution_size": 3,
            "convolution_activation": "gelu",
        }
    )
)
_SIZES = VocabularySizes(glove_width=100, characters=200, learned_words=1000)
_WORDS, _MAX_QUESTION_LENGTH = 1000, 32
_GPT_VOCABULARY = 40_478


def full_size_models(depth: int) -> dict[str, ModelConfig]:
    """Returns each model by name. A transformer has `depth` blocks, but `BASE_DEPTH` stands for ModernBERT's 22."""
    encoder = ALBERT_BASE.model_copy(update={"blocks": (0,) * depth})
    bert, roberta = (
        encoder.model_copy(update={**sizes, "blocks": tuple(range(depth))}) for sizes in (_BERT_BASE, _ROBERTA_BASE)
    )
    blocks = {"blocks": tuple(range(depth))}
    return {
        "albert": RetroReaderConfig(encoder=encoder),
        "bidaf": BiDAFConfig(vocabulary=_SIZES, no_answer=True),
        "docqa": DocQAConfig(vocabulary=_SIZES, no_answer=True),
        "gpt": GPTConfig(decoder=DecoderConfig(depth=depth, vocab_size=_GPT_VOCABULARY)),
        "bert": RetroReaderConfig(encoder=bert),
        "roberta": RetroReaderConfig(encoder=roberta),
        "retro_reader": RetroReaderConfig(encoder=encoder, sketchy=True),
        "modernbert": RetroReaderConfig(
            encoder=_MODERNBERT_BASE.model_copy(update=blocks if depth != BASE_DEPTH else {})
        ),
        "deberta": RetroReaderConfig(encoder=_DEBERTA_V3_BASE.model_copy(update=blocks)),
    }


def random_batch(config: ModelConfig, rows: int, length: int) -> Any:
    """Returns a batch of random tokens. For a reader, the rows are nearly full and a third of them have no answer."""
    rng = np.random.default_rng(0)
    if isinstance(config, GPTConfig):
        token_ids = rng.integers(_GPT_VOCABULARY, size=(rows, length + 1), dtype=np.int32)
        return TokenBatch(token_ids, np.full(rows, length, np.int32))
    segment = int(config.sizes.segment_types > 1) if isinstance(config, RetroReaderConfig) else 0
    layout: PairLayout | WordLayout = PairLayout(before=[2], between=[3], after=[3], context_segment=segment)
    tokens: np.ndarray = np.arange(5, ALBERT_BASE.vocab_size)
    if isinstance(config, RecurrentReaderConfig):
        layout = WordLayout(rng.standard_normal((_WORDS, _SIZES.glove_width), np.float32) / 2)
        tokens = np.zeros(_WORDS, WORD)
        tokens["glove"] = 1 + np.arange(_WORDS)
        characters = RESERVED_CHARACTERS + rng.integers(_SIZES.characters, size=(_WORDS, MAX_CHARACTERS))
        tokens["characters"] = characters * (np.arange(MAX_CHARACTERS) < rng.integers(1, 10, (_WORDS, 1)))

    question_length = min(length // 8, _MAX_QUESTION_LENGTH)
    room = length - layout.overhead(question_length)
    return layout.stack(
        [
            InputRow(
                rng.choice(tokens, question_length),
                rng.choice(tokens, rng.integers(room * 7 // 8, room + 1)),
                None if row % 3 == 1 else (length // 2, length // 2 + 2),
            )
            for row in range(rows)
        ],
        length,
        _MAX_QUESTION_LENGTH,
    )
