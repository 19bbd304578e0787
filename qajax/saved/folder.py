"""What run folders and exports have in common: a manifest, the recipe and the tokenizer."""

import shutil
from pathlib import Path
from typing import Any

from qajax.config import read_yaml, to_yaml, validate
from qajax.data.bpe import BytePairTokenizer
from qajax.data.subwords import TOKENIZER_FILE
from qajax.data.tokens import Tokenizer
from qajax.data.vocabulary import VOCABULARY_FILES, read_vocabulary
from qajax.errors import QajaxError
from qajax.models.gpt import GPTConfig
from qajax.models.word_reader import WordReaderConfig
from qajax.outputs import check_writable, write_json, write_text
from qajax.pretrained.decoders import read_byte_pairs
from qajax.pretrained.tokenizer import read_tokenizer
from qajax.recipe import Recipe
from qajax.saved.manifests import FORMAT_VERSION, read_manifest
from qajax.saved.model import Model

TOKENIZER_FILES = (TOKENIZER_FILE, *VOCABULARY_FILES)


def write_description(folder: Path, model: Model, manifest_name: str, manifest: dict[str, Any]) -> None:
    # The manifest goes first: it marks the folder as ours, even if the process dies right after.
    write_json(folder / manifest_name, {"format_version": FORMAT_VERSION, **manifest})
    model.tokenizer.save(folder)
    write_text(folder / "config.yaml", to_yaml(model.config))


def read_recipe(folder: Path) -> Recipe:
    path = folder / "config.yaml"
    return validate(Recipe, read_yaml(path), str(path))


def read_own_tokenizer(folder: Path, config: Recipe) -> Tokenizer | BytePairTokenizer:
    if isinstance(config.model, GPTConfig):
        return read_byte_pairs(folder)
    return read_vocabulary(folder) if isinstance(config.model, WordReaderConfig) else read_tokenizer(folder)


def holds(folder: Path, manifest_name: str, kind: str) -> bool:
    """Whether `folder` holds a `kind` of ours. False if it is new or empty; an error if it holds anything else."""
    check_writable(folder)
    if (folder / manifest_name).is_file():
        read_manifest(folder / manifest_name)
        return True
    if folder.exists() and not folder.is_dir():
        raise QajaxError(f"{folder}: is a file, not a folder.")
    if folder.exists() and any(not _is_scratch(entry) for entry in folder.iterdir()):
        raise QajaxError(
            f"{folder}: is not empty and is not a qajax {kind}, so nothing in it will be replaced. "
            "Choose another folder."
        )
    return False


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _is_scratch(entry: Path) -> bool:
    is_ours = entry.name.startswith(".") and entry.name.endswith((".lock", ".partial"))
    return is_ours or entry.name in (".DS_Store", "lost+found")
