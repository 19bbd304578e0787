"""Defers Ctrl-C and SIGTERM until the program reaches a safe point to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType
from typing import NoReturn

_SHELL_STATUS = 128  # A shell reports death by a signal as this plus its number.


class Cancelled(BaseException):
    """Raised inside `StopRequest.cancelling` to abandon work when a stop is requested.

    It derives from `BaseException`, so that no `except Exception` mistakes it for a failure.
    """


class StopRequest:
    """Records a SIGINT or SIGTERM, so that the caller can finish what it is doing before it stops."""

    def __init__(self) -> None:
        self.signal: int | None = None
        self._cancels = False

    def receive(self, number: int, frame: FrameType | None) -> None:
        # A scheduler may repeat its SIGTERM, but a second Ctrl-C means that the user wants to stop at once.
        if self.signal == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number
        if self._cancels:
            self._cancels = False
            raise Cancelled

    @contextmanager
    def cancelling(self) -> Iterator[None]:
        """Makes a stop request raise `Cancelled` at once inside the block. Use it for long work that can be redone."""
        self._cancels = True
        try:
            if self.signal:
                raise Cancelled
            yield
        finally:
            self._cancels = False

    def exit_by_signal(self) -> NoReturn:
        """Stops the process by raising the recorded signal again, and exits if its handler returns.

        If no signal was recorded, another host was asked to stop, and this process exits as if by SIGTERM.
        """
        if self.signal:
            signal.raise_signal(self.signal)
        _exit(self.signal or signal.SIGTERM, None)


@contextmanager
def deferring_stops() -> Iterator[StopRequest]:
    """Yields a `StopRequest` that records SIGINT and SIGTERM inside the block, in place of their usual handlers."""
    request = StopRequest()
    with _handling(signal.SIGINT, request.receive), _handling(signal.SIGTERM, request.receive):
        yield request


def exiting_on_sigterm() -> AbstractContextManager[None]:
    """Turns SIGTERM into `SystemExit`, so that half-written files are cleaned up. Only entry points should use it."""
    return _handling(signal.SIGTERM, _exit)


def _exit(number: int, frame: FrameType | None) -> NoReturn:
    raise SystemExit(_SHELL_STATUS + number)


@contextmanager
def _handling(number: int, handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Installs `handler` for the block, unless the signal is ignored or handled outside Python.

    It also does nothing outside the main thread, where Python cannot set handlers.
    """
    previous = signal.getsignal(number)
    if previous in (None, signal.SIG_IGN) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)
