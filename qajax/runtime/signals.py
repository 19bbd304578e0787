"""Defers Ctrl-C and SIGTERM until the program reaches a safe point to stop."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import NoReturn

_SHELL_STATUS = 128  # A shell reports death by a signal as this plus its number.
_CLEAN_UP_SECONDS = 3.0

_last_resort: ContextVar[threading.Timer | None] = ContextVar("qajax_last_resort", default=None)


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
            if (timer := _last_resort.get()) and not timer.ident:
                timer.start()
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


@contextmanager
def limiting_clean_up() -> Iterator[None]:
    """Ends the process if a second Ctrl-C has not ended the block within seconds. Only entry points should use it.

    Cleaning up waits for checkpoints, which takes minutes if a bucket is slow or down. A run survives being killed.
    """
    timer = threading.Timer(_CLEAN_UP_SECONDS, os._exit, [_SHELL_STATUS + signal.SIGINT])
    token = _last_resort.set(timer)
    try:
        yield
    finally:
        _last_resort.reset(token)
        timer.cancel()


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
