"""The forecast, on a clock that only the work moves."""

from types import SimpleNamespace

import numpy as np
import pytest
import toy

from qajax.data.batching.windows import cut_windows
from qajax.tasks.span_qa.decoding import DecodingConfig
from qajax.tasks.span_qa.predictor import predict_windows
from qajax.tasks.span_qa.reading_time import time_reading
from qajax.tasks.span_qa.runner import WindowRunner
from qajax.training.pace import Pace, Workload, forecast, rehearse


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("qajax.training.pace.time", clock)
    return clock


@pytest.mark.parametrize("seconds", [0.01, 0.4, 7])
def test_a_rehearsal_tells_compiling_from_stepping(clock, seconds):
    delays = iter([30, 2 * seconds])  # The first call compiles, and the second waits for memory.

    def step(state, *_):
        clock.now += seconds + next(delays, 0)
        return state, None

    workload = Workload(np.ones((4, 1)), batches_per_step=0.5, shapes=3, time_scoring=lambda params: (5, 6))
    assert rehearse(workload, step, dict, {}, None) == pytest.approx(Pace(30, 60, seconds / 2, 5, 6))


def test_the_time_of_reading_is_near_what_reading_everything_takes(clock, model):
    class Runner(WindowRunner):
        def launch(self, batch):
            clock.now += batch.token_ids.size / 100
            return lambda: (*np.zeros((2, *batch.token_ids.shape)), np.zeros(len(batch.token_ids)))

    windows = cut_windows(toy.shop_questions(200), model.tokenizer, model.config.windows)
    estimate, started = time_reading(Runner(), windows, DecodingConfig()), clock.now
    predict_windows(Runner(), windows, DecodingConfig())
    assert estimate == pytest.approx(clock.now - started, rel=0.1)
    assert started < estimate / 4


def test_the_forecast_adds_up_its_parts_and_says_how_to_shorten_the_scoring():
    assert forecast(Pace(9, 20, 2, 0, 0), steps=30, validations=4).endswith("about 80 s: 80 s for 30 steps.")
    assert forecast(Pace(9, 0, 6, 1800, 120), steps=100, validations=4).endswith(
        "about 2.2 h: 10 min for 100 steps, 2.0 h for 4 scorings of the holdout, 2 min for data.eval. "
        "To spend less on scoring, start a new run on fewer questions, with data.holdout_limit."
    )
