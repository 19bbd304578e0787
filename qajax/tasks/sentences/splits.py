"""Loads a run's training, holdout and evaluation examples, and derives the head's labels or target scale."""

import logging
from typing import Any

from qajax.config import overridden
from qajax.data.sentences.examples import ExampleSet
from qajax.data.sentences.sources import SentencesConfig, read_examples
from qajax.data.sentences.targets import Targets
from qajax.data.splits import DataConfig, Splits
from qajax.errors import QajaxError
from qajax.models.gpt import GPTConfig

log = logging.getLogger(__name__)

_FEW_EXAMPLES_PER_CLASS = 5


def load_examples(data: DataConfig, config: SentencesConfig, model: GPTConfig) -> tuple[GPTConfig, Splits[ExampleSet]]:
    """Returns `model` with its `labels` and its `target_scale`, which depend on the data, and the splits."""

    def read(source: str) -> ExampleSet:
        return read_examples(source, config, needs_labels=True, skip_bad=data.skip_bad)

    whole, labels = read(data.train), model.labels
    if not (labels or model.regression or model.task == "multiple_choice"):
        labels = tuple(whole.label_names())
        if len(labels) > max(2, len(whole.examples) / _FEW_EXAMPLES_PER_CLASS) or any("." in each for each in labels):
            log.warning(f"{whole.source}: has {len(labels):,} classes. If they are scores, set model.regression=true.")
    targets = Targets(labels, model.regression, config.options)
    train, holdout = targets.checked(whole, data.skip_bad), None
    if isinstance(data.holdout, str):
        holdout = targets.checked(read(data.holdout), data.skip_bad)
    elif data.holdout:
        train, holdout = train.hold_out(data.holdout, data.sample_seed, data.text_key())
    evaluation = targets.checked(read(data.eval), data.skip_bad) if data.eval else None
    splits = Splits(
        train.sample(data.train_limit, data.sample_seed),
        holdout.sample(data.holdout_size, data.sample_seed) if holdout else None,
        evaluation.sample(data.eval_limit, data.sample_seed) if evaluation else None,
    )

    head: dict[str, Any] = {"labels": labels}
    if model.regression and model.target_scale is None:
        scores = targets.of(train)
        if not scores.std():
            raise QajaxError(f"{train.source}: every score to train on is {scores[0]:g}, so there is nothing to learn.")
        head["target_scale"] = {"mean": float(scores.mean()), "deviation": float(scores.std())}
    return overridden(model, head), splits
