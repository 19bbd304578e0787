"""Writes and removes a folder's report, without losing a file of it that the user has edited or written."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from qajax.errors import QajaxError
from qajax.files.checksums import checksums_of
from qajax.files.reading import read_json
from qajax.files.writing import write_json, write_text

PAGE, MARKDOWN, SHEET = _FILES = ("report.html", "report.md", "report.csv")

_CHECKSUMS = ".report.json"
_SIGNATURE = b'<meta name="generator" content="qajax">'


def write_report(folder: Path, texts: Mapping[str, str], overwrite: bool) -> None:
    """Writes each file of `texts`, by name. Unless `overwrite` is set, it is an error if that would lose anything."""
    untouched = _untouched(folder)
    for name, text in {} if overwrite else texts.items():
        path = folder / name
        is_same = path.is_file() and path.read_bytes() == text.encode(errors="backslashreplace")
        if path.exists() and name not in untouched and not is_same:
            raise QajaxError(
                f"{path}: may hold your own work, since it is not known to be as qajax wrote it. Move it away to keep "
                "it, or pass --overwrite to replace it."
            )
    for name, text in texts.items():
        write_text(folder / name, text)
    write_json(folder / _CHECKSUMS, checksums_of(folder, texts))


def remove_report(folder: Path) -> None:
    """Removes those of the report's files that are as qajax wrote them, when the folder's contents are replaced."""
    for name in (*_untouched(folder), _CHECKSUMS):
        (folder / name).unlink(missing_ok=True)


def _untouched(folder: Path) -> list[str]:
    with suppress(QajaxError):
        if isinstance(written := read_json(folder / _CHECKSUMS), dict):
            return [name for name, checksum in checksums_of(folder, _FILES).items() if written.get(name) == checksum]
    # A report of format 1 or 2 has no checksums. Its page is known by its signature, and the other files by nothing.
    return [PAGE] if (folder / PAGE).is_file() and _SIGNATURE in (folder / PAGE).read_bytes() else []
