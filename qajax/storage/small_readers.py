"""Finds the small reader that answers first in a `--fast` export, and fits its cascade."""

import json
import logging
import math
from typing import NamedTuple

from qajax.data.qa.overlap import without_trained_on
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.splits import sample
from qajax.data.tokenizers.subwords import SubwordTokenizer
from qajax.errors import QajaxError
from qajax.kinds import kind_of
from qajax.model import Model
from qajax.onnx.cascade import Cascade
from qajax.onnx.cascade_fit import fit_cascade
from qajax.onnx.model import OnnxModel
from qajax.params import fingerprint
from qajax.storage.loading import Source, load_trained, open_model

log = logging.getLogger(__name__)

_MOST_FITTED, _FEWEST_FITTED = 3000, 150


class KnownCascade(NamedTuple):
    small: str
    revision: str
    cascade: Cascade


# `--small` fitted this on SQuAD 2.0's training set. The key is the fingerprint of deepset/roberta-base-squad2.
KNOWN_CASCADES = {
    "178c7f45e1ea8d901175d8f86ed71bfebf1a2c07c6fbcde65cd831b32174ced3": KnownCascade(
        "deepset/tinyroberta-squad2",
        "12b287c9df677e28b07f0a023850dba68c997dbf",
        Cascade(least_margin=1.43, scale=0.65, span_offset=1.46, threshold=0, answerability_weight=0),
    )
}


def _known_cascade(model: Model) -> KnownCascade | None:
    """Recognizes a published reader by its weights, without the answerability head, which is drawn as it is loaded."""
    if model.threshold or model.settings.decoding.answerability_weight:
        return None
    published = {"encoder": model.params.get("encoder", {}), "span": model.params.get("heads", {}).get("span", {})}
    return KNOWN_CASCADES.get(fingerprint(published))


def small_reader(model: Model, named: Source | None) -> tuple[Model | None, Cascade | None]:
    """Returns the reader that is to answer first, if any, with its cascade if that has been fitted already."""
    if named is None:
        known = _known_cascade(model)
        if not known:
            return None, None
        try:
            return open_model(known.small, must_answer=True, revision=known.revision), known.cascade
        except QajaxError as error:
            raise QajaxError(
                f"--fast lets a small reader answer first for this model, and it cannot be loaded. {error}\n"
                "To do without it, use qajax export with --int8."
            ) from error
    small = load_trained(named)
    if not isinstance(small, Model):
        raise QajaxError("--small must be a single reader, and not an ensemble or an ONNX export.")
    names = f"{small.settings.name} and {model.settings.name}"
    if not _same_tokens(small, model):
        raise QajaxError(f"{names} have different tokenizers, and a cascade gives both the same tokens.")
    if math.isinf(small.threshold) != math.isinf(model.threshold):
        raise QajaxError(f"Of {names}, only one can decline. In a cascade, both or neither must.")
    if small.settings.longest_input < model.settings.longest_input:
        raise QajaxError(f"Of {names}, the small one takes fewer tokens at once. It must take as many.")
    return small, None


def new_to_both(data: QuestionSet, *models: Model) -> QuestionSet:
    """Returns a sample of `data` without what qajax trained either model on, where both are surer than elsewhere."""
    seen = frozenset().union(*(kind_of(each.config).training_paragraphs(each) for each in models))
    new = without_trained_on(data, seen, "the cascade")
    if not new or len(new.questions) < _FEWEST_FITTED:
        raise QajaxError(
            f"{data.source}: leaves {len(new.questions) if new else 0} questions that neither reader was trained on, "
            f"besides those for the check, and a cascade needs {_FEWEST_FITTED}."
        )
    return sample(new, _MOST_FITTED, seed=0)


def _same_tokens(one: Model, other: Model) -> bool:
    """Says whether both have one vocabulary and one layout. Their files may still be written differently."""
    if not all(isinstance(each.tokenizer, SubwordTokenizer) for each in (one, other)):
        return False
    ours, theirs = (json.loads(each.tokenizer.definition)["model"].get("vocab") for each in (one, other))
    return ours == theirs and one.tokenizer.layout == other.tokenizer.layout


def fitted_cascade(small: OnnxModel, large: OnnxModel, data: QuestionSet) -> Cascade | None:
    if not (trial := fit_cascade(small, large, data)):
        log.warning(
            f"{data.source}: no cascade with {small.settings.name} is both as good and quicker, so none is used."
        )
        return None
    log.info(
        f"On {len(data.questions):,} questions of {data.source}, the cascade passes {trial.passed_on:.0%} of the "
        f"windows to the large reader, takes {trial.time:.0%} of its time, and changes F1 by {trial.f1_change:+.1f}."
    )
    return trial.cascade
