"""Prints a command's result as text or JSON, and a hint on resuming after an interrupt."""

import json
import logging
import os
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from qajax.terminal.text import printable

log = logging.getLogger(__name__)


def show(document: Mapping[str, Any], text: str, as_json: bool) -> None:
    print(json.dumps(document, indent=2, allow_nan=False) if as_json else printable(text))


@contextmanager
def showing_each(key: str, as_json: bool) -> Iterator[Callable[[Mapping[str, Any], str], None]]:
    """Yields a function that prints one item of a list at once, from its JSON value and its text.

    The JSON is one document, with the list under `key`. If the block fails, it is closed with `"unfinished": true`.
    """
    has_begun, ending = False, ',\n  "unfinished": true'

    def show_item(item: Mapping[str, Any], text: str) -> None:
        nonlocal has_begun
        if as_json:
            before = ",\n" if has_begun else f"{{\n  {json.dumps(key)}: [\n"
            shown = before + textwrap.indent(json.dumps(item, indent=2, allow_nan=False), "    ")
        else:
            shown = ("\n" if has_begun else "") + printable(text) + "\n"
        sys.stdout.write(shown)
        has_begun = True
        sys.stdout.flush()

    try:
        yield show_item
        ending = ""
    finally:
        if as_json and has_begun:
            print(f"\n  ]{ending}\n}}", flush=True)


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
