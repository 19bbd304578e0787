"""The one way in for question data: a file, a Hub data set, or the shipped sample."""

from pathlib import Path

from qajax.data.hub import read_hub
from qajax.data.questions import QuestionSet
from qajax.data.squad import read_squad
from qajax.errors import QajaxError
from qajax.files import PathLike

_SAMPLES = {f"sample:{split}": Path(__file__).parent / "sample" / f"{split}.json" for split in ("train", "dev")}


def read_questions(source: PathLike) -> QuestionSet:
    name = str(source)
    if name.startswith("hf:"):
        return read_hub(name)
    if name.startswith("sample:") and name not in _SAMPLES:
        raise QajaxError(f"{name}: the shipped sample has two parts, {' and '.join(_SAMPLES)}.")
    return read_squad(_SAMPLES.get(name, source), name)
