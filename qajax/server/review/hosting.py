"""Serves a table's review page on 127.0.0.1 until it is told to stop, and opens it in a browser."""

import logging
import os
import secrets
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

from qajax.errors import QajaxError
from qajax.extraction.reviewing.review import Review
from qajax.extraction.tables.files import TableFile
from qajax.files.writing import locking, writing
from qajax.server.listening import listen, run_beside, url_of
from qajax.server.review.app import make_app
from qajax.server.review.lessons import Lessons

log = logging.getLogger(__name__)

_STEP_SECONDS, _CHECK_SECONDS, _LAST_REQUEST_SECONDS = 0.1, 2.0, 2


def host(file: TableFile, port: int, learning: Sequence[str], opens: bool, wants_stop: Callable[[], bool]) -> None:
    """Serves the page, and writes the last corrections into the table at the end. Learn runs the command `learning`."""
    taken = "another qajax review has it open. Use the address that it printed, in as many tabs as you like."
    with locking(file.path, file.beside("review"), taken), ExitStack() as stack:
        listener = stack.enter_context(listen("127.0.0.1", port, "--port"))
        log.info(f"Reading {file.path}.")
        review, token = Review(file), secrets.token_urlsafe(24)
        stack.callback(_write_at_last, review)
        lessons = stack.enter_context(closing(Lessons(review, learning)))
        stack.enter_context(_repeating(lessons.keep_in_step, _STEP_SECONDS))
        stack.enter_context(_repeating(partial(review.check_documents, wants_stop), _CHECK_SECONDS))
        # A cookie would also go to whoever listens on another port of this machine. A fragment is sent to nobody.
        address = f"{url_of(listener)}/#{token}"
        log.info(f"Review it at {address}\nThat address is the key to the table. Press Ctrl-C to stop.")
        if opens:
            stack.enter_context(_opening(address, file.beside("review.html")))
        app, wait = make_app(review, lessons, token), partial(time.sleep, _STEP_SECONDS)
        run_beside(app, listener, wait, wants_stop, timeout_graceful_shutdown=_LAST_REQUEST_SECONDS)
        log.info("Stopping, once the table is written.")


def _write_at_last(review: Review) -> None:
    try:
        review.write()
    except QajaxError as error:
        raise QajaxError(f"{error}\nThe last corrections wait beside it, and the next command takes them in.") from None
    log.info(f"Every correction is in {review.file.path}.")


@contextmanager
def _repeating(work: Callable[[], None], seconds: float) -> Iterator[None]:
    """Repeats `work` on another thread during the block."""
    has_ended = threading.Event()

    def repeat() -> None:
        while not has_ended.is_set():
            work()
            has_ended.wait(seconds)

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()


@contextmanager
def _opening(address: str, path: Path) -> Iterator[None]:
    """Opens an address through a file that only this user can read, since anybody can read a browser's command line.

    The file is beside the table, because a confined browser, such as Ubuntu's, cannot see the temporary folder.
    """
    with writing(path):
        path.unlink(missing_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="ascii") as file:  # noqa: PTH123
            file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}"><title>qajax</title>')
    # Some browsers do not return until they are closed.
    threading.Thread(target=webbrowser.open, args=(path.as_uri(),), daemon=True).start()
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
