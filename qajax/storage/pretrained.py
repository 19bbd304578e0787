"""Opens a Hugging Face checkpoint as a model, or as the cross-encoder of a ranker."""

from dataclasses import replace
from typing import Any, NamedTuple

from qajax.data.qa.overlap import unrecorded
from qajax.data.tokenizers.subwords import SubwordTokenizer
from qajax.errors import QajaxError
from qajax.huggingface.cross_encoders import read_cross_encoder
from qajax.huggingface.hub import Snapshot, Token, fetch
from qajax.huggingface.tokenizer import read_tokenizer
from qajax.kinds import check_table_sizes, kind_of
from qajax.model import Model
from qajax.params import Params
from qajax.recipe import Recipe, load_config
from qajax.runtime.compilation import enable_compilation_cache
from qajax.storage.manifests import SETTINGS_FILE, read_export_settings, stored_threshold, verify_files
from qajax.storage.peek import checkpoint_recipe, snapshot_of
from qajax.storage.trained_on import read_trained_on


class NoSpanHeadError(QajaxError):
    """Raised for a checkpoint that is no reader, though it may be a ranker."""


class CrossEncoder(NamedTuple):
    config: Any
    """Its `CrossEncoderConfig`."""
    params: Params
    tokenizer: SubwordTokenizer
    revision: str | None


def open_cross_encoder(name: str, revision: str | None = None) -> CrossEncoder:
    snapshot = fetch(name, revision)
    config, params = read_cross_encoder(snapshot)
    tokenizer, encoder = read_tokenizer(snapshot.folder, name), config.encoder
    check_table_sizes(name, {}, encoder.longest_input, tokenizer.vocab_size, encoder.vocab_size)
    return CrossEncoder(config, params, tokenizer, snapshot.revision)


def open_pretrained(name: str, revision: str | None, token: Token, tokenizer: Any, must_answer: bool) -> Model:
    enable_compilation_cache()  # Loading compiles too, if it has to draw a head that the checkpoint lacks.
    snapshot = snapshot_of(name, revision, token=token)
    return open_checkpoint(load_config(Recipe(), checkpoint_recipe(snapshot)), snapshot, tokenizer, must_answer)


def open_checkpoint(config: Recipe, snapshot: Snapshot, tokenizer: Any = None, must_answer: bool = False) -> Model:
    """Opens a Hugging Face checkpoint as the recipe's model. If qajax exported it, its stored settings are applied."""
    if settings := read_export_settings(snapshot.folder):
        verify_files(snapshot.folder, settings)
    kind = kind_of(config)
    kind.check_fits(model := kind.from_checkpoint(config.model, config.seed, snapshot, tokenizer).of(config))
    if must_answer and not model.can_answer:
        raise NoSpanHeadError(
            f"{snapshot.name}: has no span head, so it cannot answer questions. Fine-tune it first: "
            f"qajax train albert-squad2 --out DIR model.pretrained={snapshot.name}"
        )
    if not settings:
        return replace(model, threshold=kind.checkpoint_threshold(model, snapshot))
    trained_on = read_trained_on(snapshot.folder, settings)
    return replace(
        model,
        threshold=stored_threshold(settings, snapshot.folder / SETTINGS_FILE),
        can_answer=model.can_answer and bool(settings.get("can_answer", True)),
        trained_on=unrecorded() if trained_on is None else trained_on,
    )
