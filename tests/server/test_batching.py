import threading
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qajax.server import batching
from qajax.server.batching import AbandonedError, Batcher, _Call, _Request
from qajax.tasks.span_qa.decoding import WindowLogits
from qajax.tasks.span_qa.runner import Shape, Shapes


def windows_of(name, lengths):
    return SimpleNamespace(lengths=lambda: np.array(lengths), row=lambda index: (name, index, lengths[index]))


def batcher_with(requests, cost=3.0, devices=1):
    """Its model returns each row as its own logits."""
    batches = []

    def run(shape, rows, length):
        assert len(rows) <= shape.rows
        assert all(row[2] <= length for row in rows.values())
        batches.append(list(rows.values()))
        return [WindowLogits(key, row, row, 0.0) for key, row in rows.items()]

    shapes = Shapes(*(Shape(devices * rows, [*range(16, 513, 16)]) for rows in (1, 4, 8)))
    batcher = Batcher(SimpleNamespace(runner=SimpleNamespace(shapes=lambda _: shapes), run=run), 512)
    batcher._cold.clear()
    batcher._batch_cost = cost
    waiting = [
        _Request(windows_of(name, lengths), dict(enumerate(lengths)), bool) for name, lengths in enumerate(requests)
    ]
    batcher._requests.extend(waiting)
    return batcher, waiting, batches


def batches_for(*arguments):
    batcher, waiting, batches = batcher_with(*arguments)
    while not all(request.done.done() for request in waiting):
        batcher.step(0)
    return waiting, batches


@given(
    st.lists(st.lists(st.integers(1, 512), min_size=1, max_size=9), min_size=1, max_size=9),
    st.floats(0.9, 5),
    st.integers(1, 3),
)
def test_every_window_runs_once_and_returns_to_its_own_request(requests, cost, devices):
    waiting, _ = batches_for(requests, cost, devices)
    for name, (request, lengths) in enumerate(zip(waiting, requests, strict=True)):
        found = sorted((each.window, each.start) for each in request.logits)
        assert found == [(index, (name, index, length)) for index, length in enumerate(lengths)]


def test_a_cpu_batches_like_lengths_and_an_accelerator_any():
    requests = [[100], [400], [101], [102], [103], [50]]
    assert [sorted(row[2] for row in batch) for batch in batches_for(requests, 3.0)[1]] == [
        [*range(100, 104)],
        [400],
        [50],
    ]
    assert [*map(len, batches_for(requests, 1.0)[1])] == [4, 2]


def test_a_long_request_does_not_hold_up_a_short_one():
    _, batches = batches_for([[384] * 100, [50]])
    assert (1, 0, 50) in batches[0] + batches[1]


@pytest.mark.parametrize(("row_seconds", "rows"), [(0.01, 4), (0.1, 1), (9, 1)])
def test_a_request_fills_a_batch_by_itself_only_if_that_fits_in_a_turn(row_seconds, rows):
    batcher, _, batches = batcher_with([[384] * 100])
    batcher._token_seconds = row_seconds / 384
    batcher.step(0)
    assert [*map(len, batches)] == [rows]


def test_a_long_call_takes_turns_with_other_calls_and_with_batches(monkeypatch):
    monkeypatch.setattr(batching, "_TURN_SECONDS", 0)
    batcher, _, done = batcher_with([[50]])
    for name, count in (("long", 50), ("short", 2)):
        batcher._calls.append(_Call(deque([partial(done.append, name)] * count), bool, [], Future()))
    while batcher.has_work:
        batcher.step(0)
    assert done == ["long", [(0, 0, 50)], "short", "long", "short", *["long"] * 48]


def test_quick_steps_share_a_turn_until_their_client_has_gone(monkeypatch):
    monkeypatch.setattr(batching, "_TURN_SECONDS", 1e9)
    (batcher, *_), results = batcher_with([]), []
    batcher._calls.append(call := _Call(deque([int] * 50), lambda: len(results) == 3, results, Future()))
    batcher.step(0)
    assert (results, type(call.done.exception(0)), batcher.has_work) == ([0] * 3, AbandonedError, False)


def test_a_call_runs_on_the_stepping_thread_and_fails_alone():
    batcher, *_ = batcher_with([])
    with ThreadPoolExecutor(3) as threads:
        calls = ([threading.get_ident], bool), ([lambda: 1 / 0, pytest.fail], bool), ([pytest.fail], lambda: True)
        ran, failed, abandoned = (threads.submit(batcher.call, *call) for call in calls)
        for _ in calls:
            batcher.step(60)
    assert ran.result() == [threading.get_ident()]
    assert [type(each.exception()) for each in (failed, abandoned)] == [ZeroDivisionError, AbandonedError]


def test_closing_frees_every_waiting_thread():
    batcher, *_ = batcher_with([])
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(list, batcher.logits(windows_of(0, [9])))
        batcher.close()
        with pytest.raises(AbandonedError):
            waiting.result(60)
