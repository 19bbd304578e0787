"""The GPT that a recipe starts from: fresh, from a Hugging Face checkpoint, or from a run of qajax's own."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax
import numpy as np

from qajax.data.corpus.sources import Corpus
from qajax.data.sentences.examples import ExampleSet
from qajax.data.tokenizers.bpe import BytePairTokenizer, train_tokenizer
from qajax.errors import QajaxError, first_few
from qajax.files import local_path
from qajax.huggingface import decoders
from qajax.huggingface.hub import fetch
from qajax.model import Model, check_fits, init_params, param_shapes
from qajax.models.gpt import DecoderConfig, GPTConfig
from qajax.params import by_path, from_paths
from qajax.recipe import Recipe, load_config
from qajax.storage.data import load_data
from qajax.storage.manifests import is_own
from qajax.storage.own import open_own

_WORDS, _SPECIAL = (f"decoder/embeddings/{table}/embedding" for table in ("word", "special"))


def starting_gpt(config: Recipe, train: Corpus | ExampleSet | None, tokenizer: BytePairTokenizer | None) -> Model:
    if train is None and (config.gpt.needs_data or not config.gpt.pretrained):
        config, splits = load_data(config)
        train = splits.train
    gpt, weights = config.gpt, {}
    if gpt.pretrained is None:
        tokenizer = tokenizer or train_tokenizer(config.bpe.kind, config.bpe.merges, lambda: _texts(train))
        sizes = gpt.decoder or DecoderConfig()
        config = _with_sizes(config, sizes.model_copy(update={"vocab_size": sizes.vocab_size or tokenizer.vocab_size}))
    elif is_own(folder := local_path(gpt.pretrained)):
        source = open_own(folder)
        if not isinstance(source.config.model, GPTConfig) or not isinstance(source.tokenizer, BytePairTokenizer):
            raise QajaxError(f"{folder}: is a {source.config.model.type} model, and the recipe's model.type is gpt.")
        config = _with_sizes(config, source.config.model.decoder or DecoderConfig())
        weights, tokenizer = _reusable(source, config), tokenizer or source.tokenizer
    else:
        snapshot = fetch(gpt.pretrained, gpt.revision)
        config = load_config(config, {"model.revision": snapshot.revision})
        config = _with_sizes(config, decoders.read_decoder_config(snapshot))
        weights = decoders.read_decoder_weights(snapshot, by_path(param_shapes(config)))
        tokenizer = tokenizer or decoders.read_byte_pairs(snapshot.folder)
    model = Model(config, _completed(weights, config, by_path(param_shapes(config))), tokenizer)
    check_fits(model)
    return model


def with_head(source: Model, config: Recipe) -> Model:
    """`source` made ready for the recipe's task. What it lacks besides the task's own parameters stays lacking."""
    own = [path for path in by_path(param_shapes(config)) if path == _SPECIAL or path.startswith("heads/")]
    return Model(config, _completed(_reusable(source, config), config, own), source.tokenizer)


def _reusable(source: Model, config: Recipe) -> dict[str, Any]:
    """A head is of use only for the same task and labels."""
    before, now = ((gpt.task, gpt.labels, gpt.regression) for gpt in (source.config.gpt, config.gpt))
    return {
        path: leaf
        for path, leaf in by_path(source.params).items()
        if before == now or not (path.startswith("heads/") or (path == _SPECIAL and now[0] == "language_model"))
    }


def _completed(weights: Mapping[str, Any], config: Recipe, wanted: Iterable[str]) -> dict[str, Any]:
    fresh = init_params(config, [path for path in wanted if path not in weights], jax.random.key(config.seed))
    if _SPECIAL in fresh and _WORDS in weights:
        # GPT-2's logits lie near -100. Rows drawn around 0 would score about 0, and take all of the probability.
        fresh[_SPECIAL] = fresh[_SPECIAL] + np.mean(weights[_WORDS], axis=0)
    return from_paths({**weights, **fresh})


def _with_sizes(config: Recipe, sizes: DecoderConfig) -> Recipe:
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


def _texts(train: Corpus | ExampleSet | None) -> Iterable[str]:
    assert train
    if isinstance(train, Corpus):
        return train.pieces()
    return (text for example in train.examples for text in (*example.texts, *example.options))
