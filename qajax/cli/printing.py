"""Prints a command's result as text or JSON, and a hint on resuming after an interrupt."""

import json
import logging
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from qajax.terminal import printable

log = logging.getLogger(__name__)


def show(document: Mapping[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(document, indent=2, allow_nan=False) if as_json else printable(text))


def reserve_standard_output() -> None:
    """Redirects native code's standard output to standard error, and keeps the real one for `sys.stdout`.

    The library that connects CPU hosts prints to standard output, which would spoil `--json`.
    """
    sys.stdout.flush()
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    os.dup2(2, 1)


@contextmanager
def hint_on_interrupt(overwrite: bool) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        again = "The same command, without --overwrite," if overwrite else "The same command"
        log.info(f"Interrupted. {again} resumes from the latest checkpoint.")
        raise
