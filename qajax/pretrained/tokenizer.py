"""A checkpoint's tokenizer, from `tokenizer.json` or from `spiece.model` alone."""

import json
import re
from pathlib import Path

from qajax.data.subwords import TOKENIZER_FILE, SubwordTokenizer
from qajax.errors import QajaxError, first_line
from qajax.files import read_text

_NUMBER_AND_COMMA = re.compile(r"\d,$")
_PENALTY = 100.0


def read_tokenizer(folder: Path) -> SubwordTokenizer:
    file = next((folder / name for name in (TOKENIZER_FILE, "spiece.model") if (folder / name).is_file()), None)
    if file is None:
        raise QajaxError(f"{folder}: holds no tokenizer.json and no spiece.model.")
    try:
        return SubwordTokenizer(read_text(file) if file.suffix == ".json" else _convert_sentencepiece(folder))
    except QajaxError:
        raise
    except Exception as error:  # `tokenizers` raises bare Exceptions.
        raise QajaxError(f"{file}: not a usable tokenizer: {first_line(error)}") from error


def _convert_sentencepiece(folder: Path) -> str:
    from transformers import AlbertTokenizer  # Takes seconds, and only this conversion needs it.

    definition = json.loads(AlbertTokenizer.from_pretrained(folder).backend_tokenizer.to_str())
    # ALBERT was trained with pieces like "1990," split before the comma. A low score has the same effect.
    for entry in definition["model"]["vocab"]:
        if _NUMBER_AND_COMMA.search(entry[0]):
            entry[1] -= _PENALTY
    return json.dumps(definition, ensure_ascii=False)
