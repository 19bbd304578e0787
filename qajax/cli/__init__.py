"""The command line: argument parsing and printing. The work is done by the library's own functions."""

import atexit
import gc
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from qajax.cli.app import app
from qajax.errors import DivergedError, QajaxError, shortened
from qajax.runtime.memory import explaining_exhaustion
from qajax.runtime.signals import exiting_on_sigterm, limiting_clean_up
from qajax.terminal.progress_bars import show_progress
from qajax.terminal.text import console, escape_what_cannot_be_encoded, printable

_USER_ERROR, _DIVERGED = 2, 1
_MEMORY_REMEDY = "Give it less data at once, or lower train.micro_batch_size in the model's config.yaml."

LEFT_OUT_OF_SLIM = {
    "datasets": "datasets",
    "flax": "flax",
    "jax": "jax",
    "jinja2": "jinja2",
    "matplotlib": "matplotlib",
    "optax": "optax",
    "orbax": "orbax-checkpoint",
    "pyarrow": "pyarrow",
    "scipy": "scipy",
    "sentencepiece": "sentencepiece",
    "sklearn": "scikit-learn",
    "transformers": "transformers",
}
"""The dependencies of qajax that qajax-slim lacks, each by the name of its module."""


class _MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        console.print(prefix + printable(record.getMessage()))


def _report_unraisable(unraisable: "sys.UnraisableHookArgs") -> None:
    """Reports an unraisable exception as usual, unless it is "Event loop is closed".

    After one write of a checkpoint has failed, Orbax raises that error for each of the other writes.
    """
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)


@contextmanager
def _explaining_slim_install() -> Iterator[None]:
    """Explains a failure to import what the slim install leaves out, even if another error was raised in its place."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ModuleNotFoundError):
            cause = cause.__context__
        if not (package := LEFT_OUT_OF_SLIM.get(getattr(cause, "name", ""))):
            raise
        raise QajaxError(
            f"This needs {package}, which the slim install leaves out. Install the full qajax, and remove the slim one "
            "first, since both own the same files. In a clone: pip uninstall qajax-slim && pip install ."
        ) from None


def main(arguments: Sequence[str] | None = None) -> None:
    escape_what_cannot_be_encoded()
    atexit.register(gc.freeze)  # Otherwise Python scans all of JAX's objects several times as it exits.
    if sys.unraisablehook is sys.__unraisablehook__:
        sys.unraisablehook = _report_unraisable
    log, handler = logging.getLogger("qajax"), _MessageHandler()
    level, propagate = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with (
            exiting_on_sigterm(),
            limiting_clean_up(),
            explaining_exhaustion(_MEMORY_REMEDY),
            _explaining_slim_install(),
            show_progress(),
        ):
            app(args=arguments, prog_name="qajax")
    except QajaxError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(_DIVERGED if isinstance(error, DivergedError) else _USER_ERROR)
    except OSError as error:  # A full disk, a forbidden folder or an overlong name can occur anywhere, and is no bug.
        if error.errno is None or isinstance(error, BrokenPipeError):
            raise
        place = shortened(str(error.filename or "the system says"), 300)
        print(printable(f"error: {place}: {error.strerror}."), file=sys.stderr)
        sys.exit(_USER_ERROR)
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate
