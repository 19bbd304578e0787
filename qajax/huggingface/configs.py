"""Reads and checks a checkpoint's `config.json`. This module does not import JAX."""

import json
from typing import Any

from qajax.data.batching.windows import WindowConfig
from qajax.errors import QajaxError, fault_list, quoted
from qajax.files.reading import read_json
from qajax.huggingface.families import FAMILIES
from qajax.huggingface.families.family import ACTIVATIONS, Family, HubConfig
from qajax.huggingface.hub import Snapshot

DECODER_TYPES = ("openai-gpt", "gpt2")


def stored_config(snapshot: Snapshot) -> dict[str, Any]:
    """Returns a checkpoint's config unchecked. A file that holds no JSON object has no keys."""
    config = read_json(snapshot.folder / "config.json")
    return config if isinstance(config, dict) else {}


def read_config(snapshot: Snapshot) -> tuple[Family, dict[str, Any]]:
    """Returns an encoder's family, and its config, after checking that qajax can compute what it describes."""
    source, config = f"{snapshot.name}/config.json", stored_config(snapshot)
    model_type = config.get("model_type")
    if not isinstance(model_type, str) or model_type not in FAMILIES:
        raise QajaxError(f"{source}: model_type is {quoted(model_type)}, but must be one of {', '.join(FAMILIES)}.")
    # No size has a default here. transformers' defaults for ALBERT are those of albert-xxlarge, which would mislead.
    family = FAMILIES[model_type]
    config = family.defaults | config
    if faults := _missing_keys(family, config) or _unsupported_values(family, config):
        raise QajaxError(fault_list(source, sorted(faults)))
    return family, config


def _missing_keys(family: Family, config: HubConfig) -> list[str]:
    return [f"{key} is missing." for key in {*family.config_keys.values(), *family.minimums} - {*config}] + [
        f"{key} must be a whole number of at least {lowest}."
        for key, lowest in family.minimums.items()
        if key in config and (type(config[key]) is not int or config[key] < lowest)
    ]


def _unsupported_values(family: Family, config: HubConfig) -> list[str]:
    """Returns a fault for each value with which transformers would compute something that qajax does not."""
    faults = [
        f"{key} is {quoted(config[key])}, but qajax supports only {json.dumps(value)}."
        for key, value in family.required(config).items()
        if config.get(key) is not None and config[key] != value
    ]
    faults += [
        f"{key} is {quoted(config[key])}, but must be one of {', '.join(ACTIVATIONS)}."
        for ours, key in family.config_keys.items()
        if ours.endswith("activation") and str(config[key]) not in ACTIVATIONS
    ]
    return faults + family.faults(config)


def recipe_values(snapshot: Snapshot) -> dict[str, Any]:
    """Returns the sections of a recipe that uses the checkpoint as it is."""
    model = {"pretrained": snapshot.name, "revision": snapshot.revision}
    if stored_config(snapshot).get("model_type") in DECODER_TYPES:
        return {"model": {"type": "gpt", **model}, "corpus": {}}
    family, config = read_config(snapshot)
    windows = WindowConfig.within(config["max_position_embeddings"] - family.first_position(config), snapshot.name)
    return {"model": model, "windows": windows.model_dump()}
