"""Reads and checks a checkpoint's `config.json`. This module does not import JAX."""

from typing import Any

from qajax.data.batching.windows import WindowConfig
from qajax.errors import QajaxError, fault_list, quoted
from qajax.files import read_json
from qajax.huggingface.families import FAMILIES
from qajax.huggingface.families.bert import Bert
from qajax.huggingface.hub import Snapshot

DECODER_TYPES = ("openai-gpt", "gpt2")
ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "relu": "relu"}
"""qajax's name for each of transformers' activations."""


def read_config(snapshot: Snapshot) -> tuple[Bert, dict[str, Any]]:
    """Returns an encoder's family, and its config, which is checked to have every key that the family needs."""
    source = f"{snapshot.name}/config.json"
    config = read_json(snapshot.folder / "config.json")
    model_type = config.get("model_type") if isinstance(config, dict) else None
    if not isinstance(model_type, str) or model_type not in FAMILIES:
        raise QajaxError(f"{source}: model_type is {quoted(model_type)}, but must be one of {', '.join(FAMILIES)}.")
    if config.get("position_embedding_type", "absolute") != "absolute":
        raise QajaxError(f"{source}: only absolute position embeddings are supported.")
    if config.get("is_decoder"):
        raise QajaxError(f"{source}: is_decoder is true, but a reader needs an encoder that looks both ways.")

    # No size has a default here. transformers' defaults for ALBERT are those of albert-xxlarge, which would mislead.
    family = FAMILIES[model_type]
    config = family.defaults | config
    faults = [
        f"{key} is missing." for key in {*family.config_keys.values(), "hidden_act", *family.minimums} - {*config}
    ]
    faults += [
        f"{key} must be a whole number of at least {lowest}."
        for key, lowest in family.minimums.items()
        if key in config and (type(config[key]) is not int or config[key] < lowest)
    ]
    if faults:
        raise QajaxError(fault_list(source, sorted(faults)))
    return family, config


def recipe_values(snapshot: Snapshot) -> dict[str, Any]:
    """Returns the sections of a recipe that uses the checkpoint as it is."""
    model = {"pretrained": snapshot.name, "revision": snapshot.revision}
    config = read_json(snapshot.folder / "config.json")
    if isinstance(config, dict) and config.get("model_type") in DECODER_TYPES:
        return {"model": {"type": "gpt", **model}, "corpus": {}}
    family, config = read_config(snapshot)
    windows = WindowConfig.within(config["max_position_embeddings"] - family.first_position(config), snapshot.name)
    return {"model": model, "windows": windows.model_dump()}
