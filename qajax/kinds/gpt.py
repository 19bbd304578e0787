"""The kind for GPT, as a language model or with a head for a sentence task."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qajax.data.corpus.sources import Corpus, load_corpora
from qajax.data.sentences.examples import ExampleSet
from qajax.data.splits import Splits
from qajax.data.tokenizers.bpe import BytePairTokenizer, train_tokenizer
from qajax.data.tokenizers.subwords import TOKENIZER_FILE
from qajax.errors import QajaxError, first_few
from qajax.huggingface.decoders import read_byte_pairs, read_decoder_config, read_decoder_weights
from qajax.huggingface.hub import Snapshot
from qajax.kinds.kind import Kind, check_table_sizes, with_random_rest
from qajax.model import Model, build_module
from qajax.models.gpt import DecoderConfig, GPTConfig
from qajax.params import Params, by_path, from_paths
from qajax.recipe import Recipe, load_config
from qajax.tasks.language_model.perplexity import CorpusScorer
from qajax.tasks.language_model.task import LanguageModelTask
from qajax.tasks.reporting import ReportingTask
from qajax.tasks.sentences.predictor import SentencePredictor
from qajax.tasks.sentences.splits import load_examples
from qajax.tasks.sentences.task import SentenceTask

_WORDS, _SPECIAL = (f"decoder/embeddings/{table}/embedding" for table in ("word", "special"))


class GPTKind(Kind[BytePairTokenizer, Corpus | ExampleSet]):
    config_class = GPTConfig
    tokenizer_class = BytePairTokenizer
    tokenizer_files = (TOKENIZER_FILE,)

    def load_data(self, config: Recipe) -> tuple[Recipe, Splits[Any]]:
        if config.gpt.task == "language_model":
            return config, load_corpora(config.data, config.corpus)
        splits, head = load_examples(config.data, config.sentences, config.gpt)
        return load_config(config, {"model": head}), splits

    def read_tokenizer(self, folder: Path) -> BytePairTokenizer:
        return read_byte_pairs(folder)

    def encode_example(self, model: Model[BytePairTokenizer], question: str, context: str) -> list[np.ndarray]:
        return model.tokenizer.encode([question, context])

    def from_scratch(
        self, config: Recipe, train: Corpus | ExampleSet | None, tokenizer: BytePairTokenizer | None
    ) -> Model[BytePairTokenizer]:
        if train is None:
            config, splits = self.load_data(config)
            train = splits.train
        tokenizer = tokenizer or train_tokenizer(config.bpe.kind, config.bpe.merges, partial(_texts, train))
        sizes = config.gpt.decoder or DecoderConfig()
        config = _with_sizes(config, sizes.model_copy(update={"vocab_size": sizes.vocab_size or tokenizer.vocab_size}))
        model = Model(config, _completed({}, by_path(self.param_shapes(config)), config), tokenizer)
        self.check_fits(model)
        return model

    def from_checkpoint(
        self, config: Recipe, snapshot: Snapshot, tokenizer: BytePairTokenizer | None
    ) -> Model[BytePairTokenizer]:
        config = load_config(self._with_head(config), {"model.revision": snapshot.revision})
        config = _with_sizes(config, read_decoder_config(snapshot))
        shapes = by_path(self.param_shapes(config))
        params = _completed(read_decoder_weights(snapshot, shapes), shapes, config)
        model = Model(config, params, tokenizer or self.read_tokenizer(snapshot.folder))
        self.check_fits(model)
        return model

    def with_model_of(self, given: Recipe, config: Recipe) -> Recipe:
        """Returns `config` with the decoder of `given`. It keeps its task, so a language model can be fine-tuned."""
        if not isinstance(config.model, GPTConfig):
            raise QajaxError(f"init: is a gpt model, but the recipe's model.type is {config.model.type}.")
        return load_config(config, {"model": given.model.model_dump(include={"pretrained", "revision", "decoder"})})

    def _adapt(self, given: Model[Any], config: Recipe) -> Model[BytePairTokenizer]:
        if not isinstance(source := given.config.model, GPTConfig):
            raise QajaxError(
                f"{config.model.pretrained}: is a {source.type} model, and the recipe's model.type is gpt."
            )
        config = _with_sizes(self._with_head(config), source.decoder or DecoderConfig())
        # Only the task's own parameters are made anew. Any other that is missing is an error, which `adopt` reports.
        own = [path for path in by_path(self.param_shapes(config)) if path == _SPECIAL or path.startswith("heads/")]
        return Model(config, _completed(_reusable(given, config), own, config), given.tokenizer)

    def _with_head(self, config: Recipe) -> Recipe:
        """Returns `config` with the head's labels or target scale, reading the data if they are not known yet."""
        return self.load_data(config)[0] if config.gpt.needs_data else config

    def _check_tables(self, model: Model[BytePairTokenizer]) -> None:
        config, sizes = model.config, model.config.gpt.sizes
        lengths = {
            "corpus.sequence_length": config.corpus.sequence_length,
            "sentences.max_length": config.sentences.max_length,
        }
        rows = sizes.vocab_size or 0
        check_table_sizes(config.model.name, lengths, sizes.max_positions, model.tokenizer.vocab_size, rows)

    def blocks(self, config: Recipe) -> tuple[int, ...]:
        return tuple(range(config.gpt.sizes.depth))

    def make_task(self, model: Model[BytePairTokenizer], splits: Splits[Any]) -> ReportingTask:
        config, module, rows = model.config, build_module(model.config), model.config.micro_batch_size
        order = {"batch_size": config.train.batch_size, "seed": config.seed}
        if config.gpt.task == "language_model":
            length = config.corpus.sequence_length or config.gpt.sizes.max_positions
            scorer = CorpusScorer(module, model.tokenizer, length, rows)
            return LanguageModelTask(module, scorer, splits, config.data, length=length, **order)
        predictor = SentencePredictor(module, config.gpt, config.sentences, model.tokenizer, rows)
        return SentenceTask(module, config.gpt, predictor, splits, **order)

    def why_transformers_cannot_load(self, config: Recipe) -> str | None:
        return "is not a question-answering model"


def _reusable(source: Model[Any], config: Recipe) -> dict[str, Any]:
    """Returns the parameters of `source` that suit `config`, by path. A head suits only the same task and labels."""
    before, now = ((gpt.task, gpt.labels, gpt.regression) for gpt in (source.config.gpt, config.gpt))
    return {
        path: leaf
        for path, leaf in by_path(source.params).items()
        if before == now or not (path.startswith("heads/") or (path == _SPECIAL and now[0] == "language_model"))
    }


def _completed(weights: Mapping[str, Any], paths: Iterable[str], config: Recipe) -> Params:
    """Returns a parameter tree of `weights`, with fresh values for those of `paths` that it lacks."""
    leaves = with_random_rest(weights, paths, config)
    if _SPECIAL in leaves and _SPECIAL not in weights and _WORDS in weights:
        # GPT-2's logits lie near -100. Special tokens with embeddings drawn around 0 would score about 0 and take all
        # of the probability, so they start around the mean word embedding.
        leaves[_SPECIAL] = leaves[_SPECIAL] + np.mean(weights[_WORDS], axis=0)
    return from_paths(leaves)


def _with_sizes(config: Recipe, sizes: DecoderConfig) -> Recipe:
    """Returns `config` with `sizes` as its `model.decoder`. Any size that the recipe sets itself must agree."""
    found, gpt = sizes.model_dump(), config.gpt
    asked = gpt.decoder.model_dump(exclude_none=True) if gpt.decoder else {}
    if changes := [
        f"{key} is {found[key]} there and {value} here" for key, value in asked.items() if found[key] != value
    ]:
        raise QajaxError(
            f"{gpt.pretrained}: has other sizes than model.decoder: {first_few(changes)}. "
            "Set model.decoder=null to take the checkpoint's; model.dropout changes its dropout."
        )
    return load_config(config, {"model.decoder": found})


def _texts(train: Corpus | ExampleSet) -> Iterable[str]:
    if isinstance(train, Corpus):
        return train.pieces()
    return (text for example in train.examples for text in (*example.texts, *example.options))
