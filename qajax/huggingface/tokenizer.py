"""Reads a checkpoint's tokenizer. transformers decides what its files mean, so both give the same tokens."""

import hashlib
import json
import logging
import re
import tempfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from qajax.data.tokenizers.subwords import TOKENIZER_FILE, SubwordTokenizer, tokenizer_from
from qajax.errors import QajaxError, first_line, quoted
from qajax.files.checksums import checksums_of
from qajax.files.reading import cache_folder, read_bytes, read_json, read_text
from qajax.files.writing import write_json, write_text

_VOCABULARIES = (
    TOKENIZER_FILE,
    "vocab.txt",
    "merges.txt",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
    "tokenizer.model",
)
_SETTINGS_FILE = "tokenizer_config.json"
TOKENIZER_FILES = (*_VOCABULARIES, "vocab.json", _SETTINGS_FILE, "special_tokens_map.json", "added_tokens.json")
"""The files that can describe a checkpoint's tokenizer."""

_MODEL_KEYS = ("model_type", "tokenizer_class", "vocab_size", "type_vocab_size")
_ROLES = ("bos", "eos", "cls", "sep", "pad", "unk", "mask")
_NUMBER_AND_COMMA = re.compile(r"\d,$")
_PENALTY = 100.0
# This version is part of the cache's key. Raise it when `_convert` changes.
_CONVERSION_RULES = 2


def read_tokenizer(folder: Path, name: str) -> SubwordTokenizer:
    """Returns the tokenizer of the checkpoint in `folder`, which messages call `name`.

    The result is cached, since importing transformers takes longer than loading the weights.
    """
    if not any((folder / file).is_file() for file in _VOCABULARIES):
        raise QajaxError(f"{name}: holds no tokenizer: none of {', '.join(_VOCABULARIES)}.")
    config = _settings(folder / "config.json")
    config = {key: config[key] for key in _MODEL_KEYS if key in config}
    key = json.dumps(
        [_CONVERSION_RULES, metadata.version("transformers"), config, checksums_of(folder, TOKENIZER_FILES)]
    )
    cached = cache_folder() / "tokenizers" / f"{hashlib.sha256(key.encode()).hexdigest()}.json"
    with suppress(QajaxError):
        return tokenizer_from(read_text(cached), cached)
    tokenizer = tokenizer_from(_convert(folder, name, config), name)
    with suppress(QajaxError, OSError):  # The cache only saves time, so failing to write it is not an error.
        write_text(cached, tokenizer.definition)
    return tokenizer


def _convert(folder: Path, name: str, config: dict[str, Any]) -> str:
    """Returns the `tokenizer.json` of the tokenizer that transformers makes from the checkpoint's files."""
    settings = _settings(folder / _SETTINGS_FILE)
    theirs = _auto_tokenizer(folder, name, config, settings)
    definition = json.loads(theirs.backend_tokenizer.to_str())
    if {*theirs.get_vocab()} <= {token["content"] for token in definition["added_tokens"]}:
        raise QajaxError(f"{name}: holds no vocabulary that its {type(theirs).__name__} can read.")
    # "[SEP]" in a passage stays text. A marker that the checkpoint added, such as "<answer>", is one token.
    structural = {getattr(theirs, f"{role}_token") for role in _ROLES}
    for token in definition["added_tokens"]:
        token["special"] = token["content"] in structural
    # A marker that the model has no embedding for stays text too. transformers gives CamemBERT such a one.
    if type(rows := config.get("vocab_size")) is int:
        definition["added_tokens"] = [
            each for each in definition["added_tokens"] if each["special"] or each["id"] < rows
        ]
    # transformers 5 has also dropped the segment ids from the defaults of classes, such as ALBERT's, that need them.
    is_deliberate = "model_input_names" in settings or type(theirs).__name__ == "DistilBertTokenizer"
    if is_deliberate and "token_type_ids" not in theirs.model_input_names and config.get("type_vocab_size"):
        definition["post_processor"] = json.loads(json.dumps(definition["post_processor"]), object_hook=_in_segment_0)
    if type(theirs).__name__ == "AlbertTokenizer" and not (folder / TOKENIZER_FILE).is_file():
        # ALBERT was trained with pieces like "1990," split before the comma, and its `tokenizer.json` does that with
        # this penalty. transformers 5 leaves the penalty out when it converts `spiece.model`.
        for entry in definition["model"]["vocab"]:
            entry[1] -= _PENALTY * bool(_NUMBER_AND_COMMA.search(entry[0]))
    return json.dumps(definition, ensure_ascii=False)


def _in_segment_0(piece: dict[str, Any]) -> dict[str, Any]:
    return piece | {"type_id": 0} if "type_id" in piece else piece


def _auto_tokenizer(folder: Path, name: str, config: dict[str, Any], settings: dict[str, Any]) -> Any:
    if settings.get("auto_map"):
        raise QajaxError(f"{name}/{_SETTINGS_FILE}: auto_map names the checkpoint's own code, which qajax never runs.")
    logging.getLogger("transformers").addFilter(_is_not_about_pytorch)
    import transformers

    # transformers sees only a copy of the tokenizer's files, so nothing can lead it to the folder's code or pickles.
    with tempfile.TemporaryDirectory() as scratch:
        write_json(Path(scratch, "config.json"), config)
        for file in TOKENIZER_FILES:
            if (folder / file).is_file():
                Path(scratch, file).write_bytes(_clean_content(folder / file))
        try:
            theirs = transformers.AutoTokenizer.from_pretrained(scratch, trust_remote_code=False, local_files_only=True)
            found: Any = type(theirs)
        except Exception as error:  # transformers and `tokenizers` raise bare Exceptions.
            named = (config | settings).get("tokenizer_class")
            found = getattr(transformers, str(named), None)
            if named is not None and found is None:
                raise QajaxError(f"{name}: transformers has no tokenizer_class called {quoted(named)}.") from error
            # A Python tokenizer fails here if it lacks a package, but installing that would not help.
            if not isinstance(found, type) or issubclass(found, transformers.TokenizersBackend):
                files = ", ".join(file for file in TOKENIZER_FILES if (folder / file).is_file())
                raise QajaxError(f"{name}: {files}: not a usable tokenizer: {first_line(error)}") from error
    if not issubclass(found, transformers.TokenizersBackend):
        raise QajaxError(
            f"{name}: its tokenizer_class is {quoted(found.__name__)}, which gives no character offsets, so an answer "
            "could not be cut from the text. Choose a checkpoint with a fast tokenizer."
        )
    return theirs


def _settings(path: Path) -> dict[str, Any]:
    settings = read_json(path) if path.is_file() else {}
    if not isinstance(settings, dict):
        raise QajaxError(f"{path}: expected a JSON object.")
    return settings


def _clean_content(path: Path) -> bytes:
    """Returns a file as transformers expects it: any text is in UTF-8, with no byte-order mark and Unix line ends."""
    if path.suffix == ".json":
        return json.dumps(read_json(path)).encode()
    return read_text(path).replace("\r\n", "\n").encode() if path.suffix == ".txt" else read_bytes(path)


def _is_not_about_pytorch(record: logging.LogRecord) -> bool:
    """Filters out transformers' warning that without PyTorch "models won't be available", as qajax's still are."""
    return not record.getMessage().startswith("PyTorch was not found")
