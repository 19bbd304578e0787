"""A model on its devices, from questions and text to findings. Whether to answer is for the caller to decide."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from qajax.data.batching.windows import Windows, cut_windows
from qajax.data.qa.questions import Question, QuestionSet
from qajax.inference.answers import Excerpt, Finding, find_in
from qajax.model import Model, check_fits
from qajax.recipe import load_config
from qajax.runtime.compilation import enable_compilation_cache
from qajax.runtime.hardware import Precision
from qajax.tasks.span_qa.decoding import Prediction
from qajax.tasks.span_qa.predictor import Predictor
from qajax.training.devices import replicate

_QUESTIONS_AT_ONCE = 1024  # Each holds its passages' offsets and spans until it is done.


class Finder:
    def __init__(self, model: Model, precision: Precision = "auto") -> None:
        self._abstains = model.config.reader.abstains
        check_fits(model)
        enable_compilation_cache()
        config = load_config(model.config, {"train.precision": precision})
        module = replace(model, config=config).module
        self._predictor = Predictor(module, config.windows.max_length, config.decoding, config.model.rows_per_pass)
        self._model, self._params = model, replicate(model.params)
        self._n_best = config.decoding.n_best

    def read(
        self, questions: Sequence[Question], source: str, n_best: int | None = None
    ) -> tuple[Windows, list[Prediction]]:
        windows = cut_windows(questions, self._model.span_tokenizer, self._model.config.windows)
        windows.warn_of_losses(source, "They still count.")
        return windows, self._predictor.predict(self._params, windows, n_best)

    def in_contexts(self, data: QuestionSet) -> Iterator[Finding]:
        for question, prediction in zip(data.questions, self.read(data.questions, data.source)[1], strict=True):
            finding = find_in([Excerpt.whole(question.context)], [prediction], self._abstains, 1, self._n_best)
            yield finding._replace(candidates=prediction.spans)

    def in_excerpts(self, asked: Iterable[tuple[str, Sequence[Excerpt]]], top_k: int) -> Iterator[Finding]:
        asked = iter(asked)
        while chunk := list(islice(asked, _QUESTIONS_AT_ONCE)):
            pairs = [
                Question(repr(text[:40]), " ".join(text.split()), excerpt.text)
                for text, excerpts in chunk
                for excerpt in excerpts
            ]
            predictions = iter(self.read(pairs, "ask", max(top_k, self._n_best))[1])
            for _, excerpts in chunk:
                yield find_in(excerpts, [*islice(predictions, len(excerpts))], self._abstains, top_k, self._n_best)
