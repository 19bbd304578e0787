"""Stopping at a good moment when Ctrl-C or SIGTERM asks for it."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

_SHELL_STATUS = 128  # A shell reports death by a signal as this plus its number.


class Cancelled(BaseException):
    """Not an Exception, so that nothing on the way takes it for a failure."""


class StopRequest:
    def __init__(self) -> None:
        self.signal: int | None = None
        self._cancels = False

    def receive(self, number: int, frame: FrameType | None) -> None:
        # A scheduler may repeat its SIGTERM, but a second Ctrl-C is a person who will not wait.
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number
        if self._cancels:
            self._cancels = False
            raise Cancelled

    @contextmanager
    def cancelling(self) -> Iterator[None]:
        """For long work that can be done again later. A request raises `Cancelled` in it at once."""
        self._cancels = True
        try:
            if self.signal:
                raise Cancelled
            yield
        finally:
            self._cancels = False

    def obey(self) -> NoReturn:
        """Lets the signal do what it would have done. With none, it was another host that was asked to stop."""
        if self.signal:
            signal.raise_signal(self.signal)
        _exit(self.signal or signal.SIGTERM, None)


@contextmanager
def deferring_stops() -> Iterator[StopRequest]:
    request = StopRequest()
    with _handling(signal.SIGINT, request.receive), _handling(signal.SIGTERM, request.receive):
        yield request


@contextmanager
def exiting_on_sigterm() -> Iterator[None]:
    """By SystemExit, so that half-written files are cleared away. It is for entry points."""
    with _handling(signal.SIGTERM, _exit):
        yield


def _exit(number: int, frame: FrameType | None) -> NoReturn:
    raise SystemExit(_SHELL_STATUS + number)


@contextmanager
def _handling(number: int, handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    previous = signal.getsignal(number)
    if previous in (None, signal.SIG_IGN) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)
