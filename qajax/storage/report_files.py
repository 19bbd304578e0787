"""Writes and removes a folder's report, without losing a file of it that the user has edited or written."""

from collections.abc import Mapping
from contextlib import suppress

from qajax.errors import QajaxError
from qajax.files.checksums import checksums_of
from qajax.files.reading import read_json
from qajax.files.store import Store
from qajax.storage.migrate import lift_report_checksums

PAGE, MARKDOWN, SHEET = _FILES = ("report.html", "report.md", "report.csv")

_CHECKSUMS = ".report.json"


def write_report(folder: Store, texts: Mapping[str, str], overwrite: bool) -> None:
    """Writes each file of `texts`, by name. Unless `overwrite` is set, it is an error if that would lose anything."""
    untouched = _untouched(folder)
    for name, text in {} if overwrite else texts.items():
        path = folder / name
        is_same = path.is_file() and path.read().read_bytes() == text.encode(errors="backslashreplace")
        if path.exists() and name not in untouched and not is_same:
            raise QajaxError(
                f"{path}: may hold your own work, since it is not known to be as qajax wrote it. Move it away to keep "
                "it, or pass --overwrite to replace it."
            )
    for name, text in texts.items():
        (folder / name).write_text(text)
    (folder / _CHECKSUMS).write_json(checksums_of(folder.read(*texts), texts))


def remove_report(folder: Store) -> None:
    """Removes those of the report's files that are as qajax wrote them, when the folder's contents are replaced."""
    for name in (*_untouched(folder), _CHECKSUMS):
        (folder / name).delete()


def _untouched(folder: Store) -> list[str]:
    files, written = folder.read(*_FILES, _CHECKSUMS), None
    with suppress(QajaxError):
        written = read_json(files / _CHECKSUMS)
    if not isinstance(written, dict):
        written = lift_report_checksums(files, PAGE)
    return [name for name, checksum in checksums_of(files, _FILES).items() if written.get(name) == checksum]
