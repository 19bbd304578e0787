"""Estimates how long a model takes to answer some questions, by timing a batch of their windows."""

from dataclasses import replace

import numpy as np

from qajax.data.batching.windows import Windows
from qajax.tasks.span_qa.decoding import DecodingConfig
from qajax.tasks.span_qa.predictor import predict_windows
from qajax.tasks.span_qa.runner import WindowRunner
from qajax.terminal.progress import on_progress
from qajax.training.pace import time_repeats


def time_reading(runner: WindowRunner, windows: Windows, decoding: DecodingConfig) -> float:
    """Returns about how many seconds `predict_windows` takes, from copies of a window of the mean length."""
    lengths = windows.lengths()
    if not len(lengths):
        return 0.0
    typical = int(np.abs(lengths - lengths.mean()).argmin())
    window, for_many = windows.windows[typical], runner.shapes(windows.config.max_length).for_many
    own = slice(window.question, window.question + 1)
    one = replace(
        windows,
        questions=windows.questions[own],
        question_token_ids=windows.question_token_ids[own],
        contexts=windows.contexts[own],
    )
    rows = min(for_many.rows, len(lengths))

    def read(batches: int) -> None:
        predict_windows(runner, replace(one, windows=[window._replace(question=0)] * rows * batches), decoding)

    with on_progress(None):
        _, seconds = time_repeats(read)
    return float(seconds * lengths.sum() / (rows * lengths[typical]))
