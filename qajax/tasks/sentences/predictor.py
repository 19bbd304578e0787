"""Predicts with a fine-tuned GPT, and scores its predictions."""

from typing import Any, NamedTuple

import flax.linen as nn
import numpy as np
import scipy
from jaxtyping import Float

from qajax.data.batching.buckets import prediction_lengths, sorted_batches
from qajax.data.sentences.examples import ExampleSet
from qajax.data.sentences.sources import SentencesConfig
from qajax.data.sentences.targets import Targets
from qajax.data.sentences.transformations import TokenizedExamples
from qajax.data.tokenizers.bpe import BytePairTokenizer
from qajax.metrics import sentences
from qajax.models.gpt import GPTConfig
from qajax.params import Params
from qajax.tasks.inference import RowFunction, apply_module
from qajax.tasks.reporting import Evaluation
from qajax.tasks.sentences.settings import metrics_for

_SHORTEST_BATCH = 16


class SentencePredictions(NamedTuple):
    values: Float[np.ndarray, "examples"]
    """The index of the predicted class or option, or a regression's predicted score."""
    chances: Float[np.ndarray, "examples"] | None = None
    """The uncalibrated probability of the predicted class or option. It is None for a regression."""


class SentencePredictor:
    def __init__(
        self,
        module: nn.Module,
        model: GPTConfig,
        config: SentencesConfig,
        tokenizer: BytePairTokenizer,
        rows: int | None = None,
    ) -> None:
        self._model, self._tokenizer = model, tokenizer
        self._logits = RowFunction(lambda params, batch: apply_module(module, params, batch[:2]).logits, rows)
        self.max_length = config.max_length or model.sizes.max_positions
        self.targets = Targets(model.labels, model.regression, config.options)
        self.metric = config.metric or metrics_for(model)[0]

    def transform(self, data: ExampleSet) -> TokenizedExamples:
        family, vocab_size = self._model.task, self._model.sizes.vocab_size
        assert family != "language_model"
        assert vocab_size
        return TokenizedExamples(data, family, self._tokenizer, vocab_size, self.max_length)

    def predict(self, params: Params, inputs: TokenizedExamples) -> SentencePredictions:
        rows = self._logits.rows
        batches = (
            (indices.tolist(), inputs.batch(indices.tolist(), rows, length))
            for indices, length in sorted_batches(
                inputs.lengths, prediction_lengths(self.max_length, _SHORTEST_BATCH), rows
            )
        )
        logits = self._logits(params, batches, len(inputs.lengths))
        if scale := self._model.target_scale:
            return SentencePredictions(scale.mean + scale.deviation * logits[:, 0])
        return SentencePredictions(
            logits.argmax(axis=1).astype(float), scipy.special.softmax(logits, axis=1).max(axis=1)
        )

    def figures(self, data: ExampleSet, predictions: SentencePredictions) -> dict[str, float]:
        gold = self.targets.of(data)
        return {name: sentences.SCORERS[name](gold, predictions.values) for name in metrics_for(self._model)}

    def evaluate(self, params: Params, data: ExampleSet) -> Evaluation:
        predictions, gold, spelled = (
            self.predict(params, self.transform(data)),
            self.targets.of(data),
            self.targets.spelled,
        )
        metrics: dict[str, Any] = {
            "metric": self.metric,
            **self.figures(data, predictions),
            "interval": sentences.interval(self.metric, gold, predictions.values),
            "total": len(gold),
        }
        if not self._model.regression:
            choices = [len(example.options) or len(self._model.labels or ()) for example in data.examples]
            metrics["chance_accuracy"] = float(np.mean(1 / np.array(choices)))
            metrics["majority_accuracy"] = float(np.bincount(gold.astype(int)).max() / len(gold))
        rows = [
            {"id": example.id, "texts": example.texts, "gold": spelled(right), "prediction": spelled(value)}
            | ({"options": example.options} if example.options else {})
            | ({} if predictions.chances is None else {"confidence": float(predictions.chances[index])})
            for index, (example, right, value) in enumerate(zip(data.examples, gold, predictions.values, strict=True))
        ]
        return Evaluation(metrics, rows, sentences.spread_of(self.metric, gold, predictions.values).pseudo_values)
