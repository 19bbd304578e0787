"""The model that a recipe starts from: a pretrained encoder, a fresh recurrent reader and its vocabulary, or a GPT."""

from typing import Any

import jax

from qajax.data.glove import read_glove
from qajax.data.splits import load_splits
from qajax.data.tokens import Tokenizer
from qajax.data.vocabulary import Vocabulary, build_vocabulary
from qajax.errors import QajaxError
from qajax.files import local_path
from qajax.models.gpt import GPTConfig
from qajax.models.pretrained_reader import PretrainedReaderConfig
from qajax.models.word_reader import WordReaderConfig
from qajax.params import by_path, from_paths
from qajax.pretrained import encoders
from qajax.pretrained.hub import fetch
from qajax.pretrained.tokenizer import read_tokenizer
from qajax.recipe import Recipe, load_config
from qajax.saved.manifests import is_own
from qajax.saved.model import Model, check_fits, draw_params, param_shapes, untuned_threshold, vocabulary_sizes
from qajax.saved.starting_gpt import starting_gpt


def starting_model(config: Recipe, train: Any = None, tokenizer: Any = None) -> Model:
    """As it is before the recipe's surgery.

    `train` saves reading the data again. A resumed run passes its own `tokenizer`, whose source may have changed.
    """
    if isinstance(config.model, GPTConfig):
        return starting_gpt(config, train, tokenizer)
    if not isinstance(config.model, WordReaderConfig):
        return from_pretrained(config, must_answer=False, tokenizer=tokenizer)

    train = train or load_splits(config.data).train
    if not isinstance(tokenizer, Vocabulary):
        tokenizer = build_vocabulary(train.questions, read_glove(config.data.glove))
    filled: dict[str, object] = {"vocabulary": vocabulary_sizes(tokenizer).model_dump()}
    if config.model.no_answer is None:
        filled["no_answer"] = config.model.objective.abstains or any(not q.answers for q in train.questions)
    config = load_config(config, {"model": filled})
    params = draw_params(config, by_path(param_shapes(config)), jax.random.key(config.seed))
    return Model(config, from_paths(params), tokenizer, untuned_threshold(config))


def from_pretrained(config: Recipe, must_answer: bool, tokenizer: Tokenizer | None = None) -> Model:
    reader = config.model
    assert isinstance(reader, PretrainedReaderConfig)
    if is_own(local_path(reader.pretrained)):
        raise QajaxError(
            f"{reader.pretrained}: is a qajax model, and model.pretrained takes a Hugging Face checkpoint. "
            "To train it further, call qajax.train(config, out, init=qajax.load(folder))."
        )
    snapshot = fetch(reader.pretrained, reader.revision)
    encoder = reader.encoder or encoders.read_encoder_config(snapshot)
    config = load_config(config, {"model.revision": snapshot.revision, "model.encoder": encoder.model_dump()})

    shapes = by_path(param_shapes(config))
    weights = encoders.read_weights(snapshot, encoder, shapes) if reader.has_encoder else {}
    new = [path for path in shapes if path not in weights]
    if must_answer and any(path.startswith("heads/span/") for path in new):
        raise QajaxError(
            f"{snapshot.name}: has no span head, so it cannot answer questions. Fine-tune it first: "
            f"qajax train albert-squad2 --out DIR model.pretrained={snapshot.name}"
        )
    weights |= draw_params(config, new, jax.random.key(config.seed))
    model = Model(config, from_paths(weights), tokenizer or read_tokenizer(snapshot.folder))
    check_fits(model)
    return model
