"""Runs short steps of work for the devices, either at once or on the one thread that a server keeps for them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Step = Callable[[], Any]
RunSteps = Callable[[Sequence[Step]], list[Any]]

_delegate: ContextVar[RunSteps | None] = ContextVar("qajax_steps", default=None)


def run_steps(steps: Sequence[Step]) -> list[Any]:
    """Returns the results of `steps`, in order. Between two steps, a server may give other requests a turn."""
    delegate = _delegate.get()
    return delegate(steps) if delegate else [step() for step in steps]


@contextmanager
def delegating_steps(delegate: RunSteps) -> Iterator[None]:
    """Hands to `delegate` the steps that this thread runs inside the `with` block."""
    token = _delegate.set(delegate)
    try:
        yield
    finally:
        _delegate.reset(token)
