"""The kind for GPT, as a language model or with a head for a sentence task."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qajax.building import Start, build_module
from qajax.config import differences, overridden
from qajax.data.corpus.sources import Corpus, load_corpora
from qajax.data.sentences.examples import ExampleSet
from qajax.data.splits import Splits
from qajax.data.tokenizers.bpe import BytePairTokenizer, train_tokenizer
from qajax.data.tokenizers.subwords import TOKENIZER_FILE
from qajax.errors import QajaxError
from qajax.huggingface.decoders import read_byte_pairs, read_decoder_config, read_decoder_weights
from qajax.huggingface.hub import Snapshot
from qajax.kinds.kind import DataSections, Kind, check_table_sizes, with_random_rest
from qajax.model import Model
from qajax.models.gpt import DecoderConfig, GPTConfig
from qajax.models.model_config import ModelConfig
from qajax.params import Params, by_path, from_paths
from qajax.tasks.language_model.perplexity import CorpusScorer
from qajax.tasks.language_model.task import LanguageModelTask
from qajax.tasks.reporting import ReportingTask
from qajax.tasks.sentences.predictor import SentencePredictor
from qajax.tasks.sentences.splits import load_examples
from qajax.tasks.sentences.task import SentenceTask

_WORDS, _SPECIAL = (f"decoder/embeddings/{table}/embedding" for table in ("word", "special"))


class GPTKind(Kind[GPTConfig, BytePairTokenizer, Corpus | ExampleSet]):
    config_class = GPTConfig
    tokenizer_class = BytePairTokenizer
    tokenizer_files = (TOKENIZER_FILE,)

    def load_data(self, config: GPTConfig, sections: DataSections) -> tuple[GPTConfig, Splits[Any]]:
        if config.task == "language_model":
            return config, load_corpora(sections.data, sections.corpus)
        return load_examples(sections.data, sections.sentences, config)

    def read_tokenizer(self, folder: Path) -> BytePairTokenizer:
        return read_byte_pairs(folder)

    def encode_example(self, model: Model[BytePairTokenizer], question: str, context: str) -> list[np.ndarray]:
        return model.tokenizer.encode([question, context])

    def from_scratch(
        self, config: GPTConfig, seed: int, sections: DataSections, train: Corpus | ExampleSet, tokenizer: Any
    ) -> Start:
        tokenizer = tokenizer or train_tokenizer(sections.bpe.kind, sections.bpe.merges, partial(_texts, train))
        sizes = config.decoder or DecoderConfig()
        config = _with_sizes(config, sizes.model_copy(update={"vocab_size": sizes.vocab_size or tokenizer.vocab_size}))
        return Start(config, _completed({}, by_path(self.param_shapes(config)), config, seed), tokenizer)

    def from_checkpoint(self, config: GPTConfig, seed: int, snapshot: Snapshot, tokenizer: Any) -> Start:
        config = _with_sizes(overridden(config, {"revision": snapshot.revision}), read_decoder_config(snapshot))
        shapes = by_path(self.param_shapes(config))
        params = _completed(read_decoder_weights(snapshot, shapes), shapes, config, seed)
        return Start(config, params, tokenizer or self.read_tokenizer(snapshot.folder))

    def from_model(self, config: GPTConfig, seed: int, given: Model[Any]) -> Start:
        if not isinstance(source := given.config.model, GPTConfig):
            raise QajaxError(f"{config.pretrained}: is a {source.type} model, and the recipe's model.type is gpt.")
        config = _with_sizes(config, source.decoder or DecoderConfig())
        # Only the task's own parameters are made anew. Any other that is missing is an error, which the caller reports.
        own = [path for path in by_path(self.param_shapes(config)) if path == _SPECIAL or path.startswith("heads/")]
        return Start(config, _completed(_reusable(given.params, source, config), own, config, seed), given.tokenizer)

    def continued(self, asked: ModelConfig, given: GPTConfig) -> ModelConfig:
        """Returns `asked` with the decoder of `given`. It keeps its task, so a language model can be fine-tuned."""
        if not isinstance(asked, GPTConfig):
            raise QajaxError(f"init: is a gpt model, but the recipe's model.type is {asked.type}.")
        return overridden(asked, given.model_dump(include={"pretrained", "revision", "decoder"}))

    def _check_tables(self, model: Model[BytePairTokenizer]) -> None:
        config, sizes = model.config, model.config.gpt.sizes
        lengths = {
            "corpus.sequence_length": config.corpus.sequence_length,
            "sentences.max_length": config.sentences.max_length,
        }
        rows = sizes.vocab_size or 0
        check_table_sizes(config.model.name, lengths, sizes.max_positions, model.tokenizer.vocab_size, rows)

    def blocks(self, config: GPTConfig) -> tuple[int, ...]:
        return tuple(range(config.sizes.depth))

    def make_task(self, model: Model[BytePairTokenizer], splits: Splits[Any]) -> ReportingTask:
        config, rows = model.config, model.config.micro_batch_size
        module = build_module(config.model, config.train.precision, config.train.remat)
        order = {"batch_size": config.train.batch_size, "seed": config.seed}
        if config.gpt.task == "language_model":
            length = config.corpus.sequence_length or config.gpt.sizes.max_positions
            scorer = CorpusScorer(module, model.tokenizer, length, rows)
            return LanguageModelTask(module, scorer, splits, config.data, length=length, **order)
        predictor = SentencePredictor(module, config.gpt, config.sentences, model.tokenizer, rows)
        return SentenceTask(module, config.gpt, predictor, splits, **order)

    def why_transformers_cannot_load(self, config: GPTConfig) -> str | None:
        return "is not a question-answering model"


def _reusable(params: Params, source: GPTConfig, config: GPTConfig) -> dict[str, Any]:
    """Returns the parameters of `source` that suit `config`, by path. A head suits only the same task and labels."""
    before, now = ((gpt.task, gpt.labels, gpt.regression) for gpt in (source, config))
    return {
        path: leaf
        for path, leaf in by_path(params).items()
        if before == now or not (path.startswith("heads/") or (path == _SPECIAL and now[0] == "language_model"))
    }


def _completed(weights: Mapping[str, Any], paths: Iterable[str], config: GPTConfig, seed: int) -> Params:
    """Returns a parameter tree of `weights`, with fresh values for those of `paths` that it lacks."""
    leaves = with_random_rest(weights, paths, config, seed)
    if _SPECIAL in leaves and _SPECIAL not in weights and _WORDS in weights:
        # GPT-2's logits lie near -100. Special tokens with embeddings drawn around 0 would score about 0 and take all
        # of the probability, so they start around the mean word embedding.
        leaves[_SPECIAL] = leaves[_SPECIAL] + np.mean(weights[_WORDS], axis=0)
    return from_paths(leaves)


def _with_sizes(config: GPTConfig, sizes: DecoderConfig) -> GPTConfig:
    """Returns `config` with `sizes` as its `model.decoder`. Any size that the recipe sets itself must agree."""
    found, asked = sizes.model_dump(), config.decoder.model_dump(exclude_none=True) if config.decoder else {}
    if changes := differences(found, asked, asked):
        raise QajaxError(
            f"{config.pretrained}: has other sizes than model.decoder: {changes}. "
            "Set model.decoder=null to take the checkpoint's; model.dropout changes its dropout."
        )
    return overridden(config, {"decoder": found})


def _texts(train: Corpus | ExampleSet) -> Iterable[str]:
    if isinstance(train, Corpus):
        return train.pieces()
    return (text for example in train.examples for text in (*example.texts, *example.options))
