"""The model that a recipe starts from: a pretrained encoder, a fresh recurrent reader and its vocabulary, or a GPT."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from qajax.data.qa.splits import load_splits
from qajax.data.tokenizers.glove import read_glove
from qajax.data.tokenizers.tokens import Tokenizer
from qajax.data.tokenizers.vocabulary import Vocabulary, build_vocabulary
from qajax.errors import QajaxError, fault_list
from qajax.files import local_path
from qajax.huggingface import encoders
from qajax.huggingface.hub import fetch, read_tensors
from qajax.huggingface.tokenizer import read_tokenizer
from qajax.model import Model, check_fits, init_params, param_shapes, untuned_threshold, vocabulary_sizes
from qajax.models.gpt import GPTConfig
from qajax.models.recurrent_reader import RecurrentReaderConfig
from qajax.models.transformer_reader import TransformerReaderConfig
from qajax.params import by_path, fingerprint, from_paths
from qajax.recipe import Recipe, load_config
from qajax.storage.inheriting import own_start
from qajax.storage.manifests import SETTINGS_FILE, is_own, read_manifest, verify_files
from qajax.storage.own import open_own, stored_threshold
from qajax.storage.starting_gpt import starting_gpt, with_head
from qajax.storage.trained_on import read_trained_on, training_paragraphs


def starting_model(config: Recipe, train: Any = None, tokenizer: Any = None) -> Model:
    """As it is before the recipe's surgery.

    `train` saves reading the data again. A resumed run passes its own `tokenizer`, whose source may have changed.
    """
    if isinstance(config.model, GPTConfig):
        return starting_gpt(config, train, tokenizer)
    if folder := own_start(config):
        start = open_own(folder)
        return adopt(replace(start, tokenizer=tokenizer or start.tokenizer), config)
    if not isinstance(config.model, RecurrentReaderConfig):
        return from_pretrained(config, must_answer=False, tokenizer=tokenizer)

    if config.model.pretrained:
        raise QajaxError(
            f"{config.model.pretrained}: is not a qajax run or export, which is all that {config.model.type} can start "
            "from."
        )
    train = train or load_splits(config.data).train
    if not isinstance(tokenizer, Vocabulary):
        tokenizer = build_vocabulary(train.questions, read_glove(config.data.glove))
    filled: dict[str, object] = {"vocabulary": vocabulary_sizes(tokenizer).model_dump()}
    if config.model.no_answer is None:
        filled["no_answer"] = config.model.abstains or any(not q.answers for q in train.questions)
    config = load_config(config, {"model": filled})
    params = init_params(config, by_path(param_shapes(config)), jax.random.key(config.seed))
    return Model(config, from_paths(params), tokenizer, untuned_threshold(config), can_answer=False)


def from_pretrained(config: Recipe, must_answer: bool, tokenizer: Tokenizer | None = None) -> Model:
    reader = config.model
    assert isinstance(reader, TransformerReaderConfig)
    snapshot = fetch(reader.pretrained, reader.revision)
    settings: dict[str, Any] = {"threshold": 0.0}
    if (snapshot.folder / SETTINGS_FILE).is_file():
        settings |= read_manifest(snapshot.folder / SETTINGS_FILE)
        verify_files(snapshot.folder, settings)
    encoder = reader.encoder or encoders.read_encoder_config(snapshot)
    config = load_config(config, {"model.revision": snapshot.revision, "model.encoder": encoder.model_dump()})

    shapes = by_path(param_shapes(config))
    weights = encoders.read_encoder_weights(snapshot, encoder, shapes) if reader.has_encoder else {}
    new = [path for path in shapes if path not in weights]
    has_span_head = any(path.startswith("heads/span/") for path in weights)
    if must_answer and not has_span_head:
        raise QajaxError(
            f"{snapshot.name}: has no span head, so it cannot answer questions. Fine-tune it first: "
            f"qajax train albert-squad2 --out DIR model.pretrained={snapshot.name}"
        )
    weights |= init_params(config, new, jax.random.key(config.seed))
    model = Model(
        config,
        from_paths(weights),
        tokenizer or read_tokenizer(snapshot.folder),
        stored_threshold(settings, snapshot.folder / SETTINGS_FILE),
        can_answer=has_span_head and bool(settings.get("can_answer", True)),
        trained_on=read_trained_on(snapshot.folder) or frozenset(),
    )
    check_fits(model)
    return model


def adopt(given: Model, config: Recipe) -> Model:
    """Returns `given` as the start of a run. The recipe's model section must already describe it."""
    if isinstance(config.model, GPTConfig):
        model = with_head(given, config)
    else:
        model = replace(given, config=config, calibrations={}, trained_on=training_paragraphs(given))
    check_fits(model)
    found = {path: leaf.shape for path, leaf in by_path(model.params).items()}
    wanted = {path: leaf.shape for path, leaf in by_path(param_shapes(model.config)).items()}
    faults = [
        f"{path} is {found.get(path, 'missing')}, where the module has {wanted.get(path, 'no such parameter')}."
        for path in sorted(found | wanted)
        if found.get(path) != wanted.get(path)
    ]
    if faults:
        raise QajaxError(fault_list("init", faults))
    return replace(model, params=jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), model.params))


def pretrained_fingerprint(config: Recipe) -> str | None:
    """Returns a hash of the weights in the `model.pretrained` folder. A Hub model needs none: its commit is pinned."""
    name = getattr(config.model, "pretrained", None)
    if name is None or not (folder := local_path(name)).is_dir():
        return None
    if is_own(folder):
        return fingerprint(open_own(folder).params)
    # A user's own module may take nothing from the folder but its tokenizer, and then the folder needs no weights.
    return fingerprint(read_tensors(fetch(name))) if any(folder.glob("model*.safetensors")) else None
