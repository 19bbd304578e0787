"""Reads a checkpoint that classifies a pair of texts, such as sentence-transformers' rerankers, as a cross-encoder."""

import re

from qajax.config import validate
from qajax.data.formats.columns import plain_name
from qajax.errors import QajaxError, quoted
from qajax.huggingface.configs import read_config
from qajax.huggingface.encoders import read_encoder_config, read_encoder_weights
from qajax.huggingface.families import FAMILIES
from qajax.huggingface.hub import Snapshot
from qajax.models.cross_encoder import CrossEncoderConfig
from qajax.params import Params, by_path, from_paths

# These match a label's name in lower case, without its spaces and punctuation.
_RELEVANT = "(is)?(relevant|relevance|related|match|similar|duplicate|answer|answerable|entailment)"
_YES = re.compile(f"{_RELEVANT}|positive|pos|true|yes|(label)?1")
_NO = re.compile(f"(is)?(not|non|no|ir|un|mis|dis){_RELEVANT}|negative|neg|false|no|(label)?0")


def read_cross_encoder(snapshot: Snapshot) -> tuple[CrossEncoderConfig, Params]:
    """Returns a ranker's config and weights. In these, the last label is the relevant one, whichever it was before."""
    family, theirs = read_config(snapshot)
    if family.relevance_activation is None:
        usable = ", ".join(name for name, each in FAMILIES.items() if each.relevance_activation)
        raise QajaxError(f"{snapshot.name}: is a {family.model_type} model, and a ranker must be one of {usable}.")
    # transformers leaves the labels out of a config that has its default of two.
    names = given if isinstance(given := theirs.get("id2label"), dict) else {"0": "LABEL_0", "1": "LABEL_1"}
    labels = len(names)
    if labels not in (1, 2):
        raise QajaxError(f"{snapshot.name}: has {labels} labels, and a ranker must have one or two.")
    settings = {"encoder": read_encoder_config(snapshot), "activation": family.relevance_activation, "labels": labels}
    config = validate(CrossEncoderConfig, settings, f"{snapshot.name}/config.json")
    shapes = by_path(config.param_shapes())
    weights = read_encoder_weights(snapshot, config.encoder, shapes)
    if weights.keys() != shapes.keys():
        raise QajaxError(
            f"{snapshot.name}: has no head that scores a pair of texts. A ranker is a cross-encoder, and neither an "
            "embedding model nor a reader."
        )
    # Negating the logits negates the log-odds. It also changes the weights' fingerprint, so that a calibration which
    # was fitted to the opposite scores is not trusted.
    if _is_backwards([str(names.get(str(number))) for number in range(labels)], snapshot.name):
        weights |= {path: -leaf for path, leaf in weights.items() if path.startswith("relevance/output/")}
    return config, from_paths(weights)


def _is_backwards(names: list[str], source: str) -> bool:
    """Says whether the labels' names, in order, mean that the last logit rises as a passage gets less relevant."""
    plain = [*map(plain_name, names)]
    meanings = [bool(_YES.fullmatch(name)) - bool(_NO.fullmatch(name)) for name in plain]
    if len(names) == 1:  # transformers calls a lone score LABEL_0, which says nothing against it.
        return meanings[0] < 0 and not plain[0].endswith("0")
    if meanings[0] == meanings[1]:
        raise QajaxError(
            f"{source}: its labels are {quoted(names[0])} and {quoted(names[1])}, which do not say which one means "
            'relevant. In a copy of the ranker, name them "relevant" and "irrelevant" under id2label in config.json.'
        )
    return meanings[0] > meanings[1]
