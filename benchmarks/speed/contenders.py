"""Wraps qajax and its peers as functions that train on, or answer, the same real questions."""

import gc
import statistics
import timeit
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

import qajax
from benchmarks.speed.timing import one_of_each_shape, qajax_trainer
from qajax.data.batching.buckets import fit_buckets
from qajax.data.batching.windows import cut_windows
from qajax.data.batching.word_batches import WordBatch, Words
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.inference.predictors import make_predictor
from qajax.models.recurrent_reader import RecurrentReaderConfig
from qajax.runtime.hardware import compute_dtype, on_cpu
from qajax.runtime.machine import Precision
from qajax.runtime.target import local_target
from qajax.tasks.span_qa.decoding import WindowLogits, decode
from qajax.tasks.span_qa.prediction import Prediction

_PEER_ROWS, _SINGLE_QUESTIONS = 16, 25

PeerLogits = Callable[[dict[str, np.ndarray]], list[np.ndarray]]


@dataclass(frozen=True)
class Contest:
    """The model and the data that every contender is given."""

    model: qajax.Model
    export: Path
    """The folder of the model's export for transformers."""
    precision: Precision
    batches: dict[str, list[ReaderBatch]]
    """The training windows, by the way that they are grouped and padded."""
    asked: QuestionSet

    @property
    def dtype(self) -> Any:
        return compute_dtype(self.precision)


class Contender(NamedTuple):
    """One library with one choice of settings, to be timed."""

    settings: str
    prepare: Callable[[Contest], Callable[[], Any]]
    """A function that loads the model and returns the work to time. It also warms up."""


def training_batches(model: qajax.Model, data: QuestionSet, size: int, count: int) -> dict[str, list[ReaderBatch]]:
    """Returns `count` batches of the same windows for each way of grouping and padding them.

    The windows are groups of similar length, evenly spaced through the data's lengths, so that a few batches represent
    an epoch.
    """
    windows = cut_windows(data.questions, model.tokenizer, model.config.windows)
    lengths, longest = windows.lengths(), windows.config.max_length
    order, buckets = np.argsort(lengths, kind="stable"), np.array(fit_buckets(lengths, longest))
    runs = np.stack([order[int((index + 0.5) * (len(order) - size) / count) :][:size] for index in range(count)])
    shuffled = np.random.default_rng(0).permutation(runs.ravel()).reshape(runs.shape)
    return {
        "buckets": [windows.batch(run, size, buckets[buckets >= lengths[run].max()][0]) for run in runs],
        "grouped": [_with_shortest_questions(windows.batch(run, size, lengths[run].max())) for run in runs],
        "random": [windows.batch(rows, size, lengths[rows].max()) for rows in shuffled],
        "padded": [windows.batch(rows, size, longest) for rows in shuffled],
    }


def _with_shortest_questions(batch: ReaderBatch) -> ReaderBatch:
    if not isinstance(batch, WordBatch):
        return batch
    longest = batch.question.is_word.sum(axis=1).max()
    return batch._replace(question=Words(*(array[:, :longest] for array in batch.question)))


def _qajax_training(contest: Contest) -> Callable[[], None]:
    train = qajax_trainer(contest.model.config.reader, local_target(contest.precision), contest.model.params)
    train(one_of_each_shape(contest.batches["buckets"]))
    return partial(train, contest.batches["buckets"])


def _pytorch_training(contest: Contest, batching: str, compiled: bool = False) -> Callable[[], None]:
    import torch
    from transformers import AutoModelForQuestionAnswering

    from benchmarks.pytorch.albert import TorchReader
    from benchmarks.pytorch.recurrent import recurrent_reader
    from benchmarks.pytorch.training import torch_trainer

    config, batches = contest.model.config.model, contest.batches[batching]
    if isinstance(config, RecurrentReaderConfig):
        reader = recurrent_reader(config)
    else:
        reader = TorchReader(AutoModelForQuestionAnswering.from_pretrained(contest.export))
    bf16 = contest.dtype == jnp.bfloat16 and batching != "padded"
    train = torch_trainer(torch.compile(reader, dynamic=True) if compiled else reader, _torch_device(), bf16)
    train(batches if compiled else [max(batches, key=lambda batch: batch.can_point.size)])
    return partial(train, batches)


def _qajax_prediction(contest: Contest, precision: Precision | None = None) -> Callable[[], list[Prediction]]:
    predictor = make_predictor(contest.model, precision or contest.precision)
    return lambda: predictor.predict(contest.asked.questions, contest.asked.source)


def _pytorch_prediction(contest: Contest) -> Callable[[], list[Prediction]]:
    return partial(peer_answers, contest.model, pytorch_logits(contest.export, contest.dtype), contest.asked.questions)


def _qajax_latency(contest: Contest) -> Callable[[], float]:
    reader = qajax.Reader(contest.model, precision=contest.precision)
    return partial(_median_seconds_each, contest, lambda question: reader.ask(question.text, question.context))


def _pytorch_latency(contest: Contest) -> Callable[[], float]:
    logits = pytorch_logits(contest.export, contest.dtype)
    return partial(_median_seconds_each, contest, lambda question: peer_answers(contest.model, logits, [question]))


def _median_seconds_each(contest: Contest, ask: Callable[[Question], Any]) -> float:
    questions = contest.asked.questions[:_SINGLE_QUESTIONS]
    return statistics.median(timeit.timeit(partial(ask, question), gc.enable, number=1) for question in questions)


def pytorch_logits(export: Path, dtype: Any) -> PeerLogits:
    import torch
    from transformers import AutoModelForQuestionAnswering

    # The whole network is cast to bf16, which spares it autocast's conversions.
    dtype = torch.bfloat16 if dtype == jnp.bfloat16 else torch.float32
    network = AutoModelForQuestionAnswering.from_pretrained(export, dtype=dtype).to(_torch_device()).eval()

    @torch.inference_mode()
    def logits(inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        output = network(**{name: torch.from_numpy(array).to(network.device) for name, array in inputs.items()})
        return [each.float().cpu().numpy() for each in (output.start_logits, output.end_logits)]

    return logits


def peer_answers(
    model: qajax.Model, logits: PeerLogits, questions: Sequence[Question], rows: int = _PEER_ROWS, threads: int = 1
) -> list[Prediction]:
    """Answers with a peer's `logits` and qajax's windows and decoder, since transformers has no QA pipeline now.

    The windows go in sorted batches of `rows`, of which `threads` run at once.
    """
    windows = cut_windows(questions, model.tokenizer, model.config.windows)
    lengths = windows.lengths()

    def read(batch: np.ndarray) -> list[WindowLogits]:
        start, end = logits(peer_inputs(windows.batch(batch, len(batch), lengths[batch].max())))
        return [WindowLogits(*row, 0.0) for row in zip(batch.tolist(), start, end, strict=True)]

    batches = np.array_split(np.argsort(lengths), -(-len(lengths) // rows))
    with ThreadPoolExecutor(threads) as pool:
        found = (pool.map if threads > 1 else map)(read, batches)
        return decode(windows, chain.from_iterable(found), model.config.decoding)


def peer_inputs(batch: Any) -> dict[str, np.ndarray]:
    inputs = {"input_ids": batch.token_ids, "attention_mask": batch.is_token, "token_type_ids": batch.segment_ids}
    return {name: array.astype(np.int64) for name, array in inputs.items()}


def _torch_device() -> str:
    return "cpu" if on_cpu() else "cuda"


def _warmed(prepare: Callable[[Contest], Callable[[], Any]], contest: Contest) -> Callable[[], Any]:
    work = prepare(contest)
    work()
    return work


TRAINING = {
    "qajax": Contender("length buckets", _qajax_training),
    "pytorch": Contender("length-grouped batches, fused AdamW", partial(_pytorch_training, batching="grouped")),
    "pytorch compiled": Contender(
        "the same with torch.compile", partial(_pytorch_training, batching="grouped", compiled=True)
    ),
    "pytorch random": Contender(
        "random batches, padded to their longest", partial(_pytorch_training, batching="random")
    ),
    "pytorch padded": Contender("float32, padded to the longest window", partial(_pytorch_training, batching="padded")),
}
PREDICTION = {
    "qajax": Contender("sorted batches in fixed shapes", partial(_warmed, _qajax_prediction)),
    "pytorch": Contender(f"sorted batches of {_PEER_ROWS}, inference mode", partial(_warmed, _pytorch_prediction)),
    "qajax float32": Contender("float32", partial(_warmed, partial(_qajax_prediction, precision="float32"))),
}
LATENCY = {
    "qajax": Contender("Reader.ask", partial(_warmed, _qajax_latency)),
    "pytorch": Contender("one unpadded row, inference mode", partial(_warmed, _pytorch_latency)),
}
