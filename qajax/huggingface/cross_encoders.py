"""Reads a checkpoint that classifies a pair of texts, such as sentence-transformers' rerankers, as a cross-encoder."""

from qajax.config import validate
from qajax.errors import QajaxError
from qajax.huggingface.configs import read_config
from qajax.huggingface.encoders import read_encoder_config, read_encoder_weights
from qajax.huggingface.families import FAMILIES
from qajax.huggingface.hub import Snapshot
from qajax.models.cross_encoder import CrossEncoderConfig
from qajax.params import Params, by_path, from_paths


def read_cross_encoder(snapshot: Snapshot) -> tuple[CrossEncoderConfig, Params]:
    family, theirs = read_config(snapshot)
    if family.relevance_activation is None:
        usable = ", ".join(name for name, each in FAMILIES.items() if each.relevance_activation)
        raise QajaxError(f"{snapshot.name}: is a {family.model_type} model, and a ranker must be one of {usable}.")
    # transformers leaves the labels out of a config that has its default of two.
    labels = len(names) if isinstance(names := theirs.get("id2label"), dict) else 2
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
    return config, from_paths(weights)
