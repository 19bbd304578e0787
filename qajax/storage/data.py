"""A recipe's data, of whichever kind its model learns from."""

from typing import Any

from qajax.data.corpus.sources import load_corpora
from qajax.data.qa.splits import expected_unanswerable_rate, load_splits
from qajax.data.splits import Splits
from qajax.models.gpt import GPTConfig
from qajax.recipe import Recipe, load_config
from qajax.tasks.sentences.splits import load_examples


def load_data(config: Recipe) -> tuple[Recipe, Splits[Any]]:
    """The recipe comes back with what only the data can fill in, such as a head's labels."""
    if not isinstance(config.model, GPTConfig):
        questions = load_splits(config.data)
        if config.data.unanswerable_rate == "auto":
            config = load_config(config, {"data.unanswerable_rate": expected_unanswerable_rate(questions.train)})
        return config, questions
    if config.model.task == "language_model":
        return config, load_corpora(config.data, config.corpus)
    splits, head = load_examples(config.data, config.sentences, config.model)
    return load_config(config, {"model": head}), splits
