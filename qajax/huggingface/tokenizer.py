"""A checkpoint's tokenizer, from `tokenizer.json` or from the vocabulary files that older checkpoints have instead."""

import json
import logging
import re
from pathlib import Path

from qajax.data.tokenizers.subwords import TOKENIZER_FILE, SubwordTokenizer
from qajax.errors import QajaxError, first_line
from qajax.files import read_text

_CONVERTERS = {"spiece.model": "AlbertTokenizer", "vocab.txt": "BertTokenizer", "merges.txt": "RobertaTokenizer"}
_NUMBER_AND_COMMA = re.compile(r"\d,$")
_PENALTY = 100.0


def read_tokenizer(folder: Path) -> SubwordTokenizer:
    names = (TOKENIZER_FILE, *_CONVERTERS)
    file = next((folder / name for name in names if (folder / name).is_file()), None)
    if file is None:
        raise QajaxError(f"{folder}: holds no tokenizer: none of {', '.join(names)}.")
    try:
        return SubwordTokenizer(read_text(file) if file.name == TOKENIZER_FILE else _convert(file))
    except QajaxError:
        raise
    except Exception as error:  # `tokenizers` raises bare Exceptions.
        raise QajaxError(f"{file}: not a usable tokenizer: {first_line(error)}") from error


def _convert(file: Path) -> str:
    logging.getLogger("transformers").addFilter(_is_not_about_pytorch)
    import transformers  # Takes seconds, and only this conversion needs it.

    # A named class, since the automatic one would follow a folder's pointer to code of its own.
    converted = getattr(transformers, _CONVERTERS[file.name]).from_pretrained(file.parent).backend_tokenizer.to_str()
    if file.name != "spiece.model":
        return converted
    definition = json.loads(converted)
    # ALBERT was trained with pieces like "1990," split before the comma. A low score has the same effect.
    for entry in definition["model"]["vocab"]:
        if _NUMBER_AND_COMMA.search(entry[0]):
            entry[1] -= _PENALTY
    return json.dumps(definition, ensure_ascii=False)


def _is_not_about_pytorch(record: logging.LogRecord) -> bool:
    """On import, transformers says that without PyTorch "models won't be available". qajax's will."""
    return not record.getMessage().startswith("PyTorch was not found")
