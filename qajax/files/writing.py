"""Writes files atomically and locks them, with errors that name the file."""

import glob
import json
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from qajax.errors import QajaxError

_ABANDONED_AFTER_SECONDS = 600


@contextmanager
def writing(path: object) -> Iterator[None]:
    """Turns an `OSError` in the block into a `QajaxError` that names `path`, which a full-disk error does not."""
    try:
        yield
    except OSError as error:
        raise QajaxError(f"{path}: cannot be written: {error.strerror or error}.") from None


@contextmanager
def locking(path: Path, lock_file: Path, if_taken: str | None) -> Iterator[None]:
    """Keeps other processes from writing `path`. If one does, it raises `if_taken`, or without that it waits.

    The system frees a killed process's lock.
    """
    import filelock  # Most commands lock nothing, and it would slow their start.

    with writing(path):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(lock_file, blocking=if_taken is None).acquire()
        except filelock.Timeout:
            raise QajaxError(f"{path}: {if_taken}") from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove a file that is open.
                lock_file.unlink()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a hidden temporary path to write to, which replaces `path` atomically if the block succeeds."""
    # Runs that start together fill the same cache, so each process has a file of its own.
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        _clear_abandoned(path)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def _clear_abandoned(path: Path) -> None:
    """Removes the temporary files for `path` that killed processes left behind.

    Recently modified files are kept, since a live process, perhaps on another host, may still be writing them.
    """
    for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
        with suppress(OSError):
            if time.time() - partial.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                partial.unlink()


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        # A lone surrogate can only occur inside a JSON string, where `backslashreplace` gives its valid JSON escape.
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def write_json_lines(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    write_text(path, "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows))


def check_writable(path: Path) -> None:
    """Raises an error if `path` cannot be written, so that callers can fail before doing long work."""
    folder = next((parent for parent in path.absolute().parents if parent.exists()), path)
    if not folder.is_dir():
        raise QajaxError(f"{path}: cannot be written: {folder} is not a folder.")
    if not os.access(path if path.is_dir() else folder, os.W_OK):
        raise QajaxError(f"{path}: cannot be written: permission denied.")
