"""Reads a checkpoint's tokenizer, from `tokenizer.json` or from the vocabulary files of older checkpoints."""

import hashlib
import json
import logging
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from qajax.checksums import checksums_of
from qajax.data.tokenizers.subwords import TOKENIZER_FILE, SubwordTokenizer
from qajax.errors import QajaxError, first_line
from qajax.files import cache_folder, read_json, read_text
from qajax.outputs import write_json

_CONVERTERS = {"spiece.model": "AlbertTokenizer", "vocab.txt": "BertTokenizer", "merges.txt": "RobertaTokenizer"}
_NUMBER_AND_COMMA = re.compile(r"\d,$")
_PENALTY = 100.0
_SOURCES = (
    *_CONVERTERS,
    "vocab.json",
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
)
"""The files that a conversion may read."""
# This version is part of the cache's key. Raise it when `_convert` changes.
_CONVERSION_RULES = 1


def read_tokenizer(folder: Path) -> SubwordTokenizer:
    names = (TOKENIZER_FILE, *_CONVERTERS)
    file = next((folder / name for name in names if (folder / name).is_file()), None)
    if file is None:
        raise QajaxError(f"{folder}: holds no tokenizer: none of {', '.join(names)}.")
    try:
        return SubwordTokenizer(read_text(file) if file.name == TOKENIZER_FILE else _converted(file))
    except QajaxError:
        raise
    except Exception as error:  # `tokenizers` raises bare Exceptions.
        raise QajaxError(f"{file}: not a usable tokenizer: {first_line(error)}") from error


def _converted(file: Path) -> str:
    """Returns `_convert(file)`, from the cache if it is there. Converting takes longer than loading the weights."""
    sources = checksums_of(file.parent, _SOURCES)
    key = json.dumps([_CONVERSION_RULES, metadata.version("transformers"), sources], sort_keys=True)
    cached = cache_folder() / "tokenizers" / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
    with suppress(QajaxError):
        if isinstance(definition := read_json(cached), str):
            return definition
    definition = _convert(file)
    with suppress(QajaxError, OSError):  # The cache only saves time, so failing to write it is not an error.
        write_json(cached, definition)
    return definition


def _convert(file: Path) -> str:
    """Converts an older checkpoint's vocabulary files to the contents of a `tokenizer.json`."""
    logging.getLogger("transformers").addFilter(_is_not_about_pytorch)
    import transformers  # The import takes seconds, and only this conversion needs it.

    # The class is named explicitly, because `AutoTokenizer` could run custom code that the folder's config points to.
    converted = getattr(transformers, _CONVERTERS[file.name]).from_pretrained(file.parent).backend_tokenizer.to_str()
    if file.name != "spiece.model":
        return converted
    definition = json.loads(converted)
    # ALBERT was trained with pieces like "1990," split before the comma. Penalizing them has the same effect.
    for entry in definition["model"]["vocab"]:
        if _NUMBER_AND_COMMA.search(entry[0]):
            entry[1] -= _PENALTY
    return json.dumps(definition, ensure_ascii=False)


def _is_not_about_pytorch(record: logging.LogRecord) -> bool:
    """Filters out transformers' warning that without PyTorch "models won't be available", as qajax's still are."""
    return not record.getMessage().startswith("PyTorch was not found")
