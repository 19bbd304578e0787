"""A recipe's data, of whichever kind its model learns from."""

from typing import Any

from qajax.data.corpus import load_corpora
from qajax.data.splits import Splits, load_splits
from qajax.models.gpt import GPTConfig
from qajax.recipe import Recipe, load_config
from qajax.tasks.sentences.splits import load_examples


def load_data(config: Recipe) -> tuple[Recipe, Splits[Any]]:
    """The recipe comes back with what a head must know of the labels."""
    if not isinstance(config.model, GPTConfig):
        return config, load_splits(config.data)
    if config.model.task == "language_model":
        return config, load_corpora(config.data, config.corpus)
    splits, head = load_examples(config.data, config.sentences, config.model)
    return load_config(config, {"model": head}), splits
