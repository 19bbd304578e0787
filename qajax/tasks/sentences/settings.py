"""Says which metrics a sentence task offers, and checks a recipe's `sentences` section against the task."""

from qajax.data.sentences.sources import SentencesConfig
from qajax.errors import quoted
from qajax.models.gpt import GPTConfig

_TEXTS = {"classification": 1, "entailment": 2, "similarity": 2}


def metrics_for(model: GPTConfig) -> tuple[str, ...]:
    """Returns the names of the metrics that suit the model's task, with the default first."""
    if model.regression:
        return "pearson", "spearman"
    return ("accuracy",) if model.task == "multiple_choice" else ("accuracy", "matthews", "macro_f1")


def check_settings(model: GPTConfig, config: SentencesConfig) -> None:
    """Checks that the columns and metric suit the model's task. Raises ValueError, as a recipe's validators do."""
    if len(config.texts) != (wanted := _TEXTS.get(model.task, len(config.texts))):
        raise ValueError(f"sentences.texts must name {wanted} for {model.task}, but names {len(config.texts)} columns")
    if bool(config.options) != (model.task == "multiple_choice"):
        raise ValueError("sentences.options names the columns of a multiple choice, and of no other task")
    if config.label in config.inputs:
        raise ValueError(f"sentences.label is {quoted(config.label)}, which the model would also read as an input")
    if config.metric not in (None, *metrics_for(model)):
        raise ValueError(f"sentences.metric is {config.metric}, but this task has {', '.join(metrics_for(model))}")
