"""The task that trains a model, put together from its recipe."""

from typing import Any

from qajax.data.splits import Splits
from qajax.model import Model
from qajax.models.gpt import GPTConfig
from qajax.tasks.language_model.perplexity import CorpusScorer
from qajax.tasks.language_model.task import LanguageModelTask
from qajax.tasks.reporting import ReportingTask
from qajax.tasks.sentences.predictor import SentencePredictor
from qajax.tasks.sentences.task import SentenceTask
from qajax.tasks.span_qa.predictor import Predictor
from qajax.tasks.span_qa.task import SpanTask


def make_task(model: Model, splits: Splits[Any]) -> ReportingTask:
    config, module = model.config, model.module
    rows, order = config.micro_batch_size, {"batch_size": config.train.batch_size, "seed": config.seed}
    if not isinstance(config.model, GPTConfig):
        return SpanTask(
            module,
            config.reader,
            model.span_tokenizer,
            Predictor(module, config.windows.max_length, config.decoding, rows),
            splits,
            data=config.data,
            windows=config.windows,
            decoding=config.decoding,
            start_threshold=model.threshold if model.can_answer else None,
            trained_on=model.trained_on or frozenset(),
            **order,
        )
    if config.model.task == "language_model":
        length = config.corpus.sequence_length or config.model.sizes.max_positions
        scorer = CorpusScorer(module, model.byte_pairs, length, rows)
        return LanguageModelTask(module, scorer, splits, config.data, length=length, **order)
    predictor = SentencePredictor(module, config.model, config.sentences, model.byte_pairs, rows)
    return SentenceTask(module, config.model, predictor, splits, **order)
