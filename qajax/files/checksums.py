"""Computes and verifies checksums of saved files.

Orbax and safetensors store none, so a file with a flipped bit would silently load as different weights.
"""

import hashlib
import json
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from qajax.errors import QajaxError


def checksums_of(folder: Path, names: Iterable[str]) -> dict[str, str]:
    """Returns the SHA-256 of the files `names` in `folder`, by path. A folder stands for all files under it."""
    paths = [path for name in names for path in (folder / name, *(folder / name).rglob("*")) if path.is_file()]
    return {path.relative_to(folder).as_posix(): _sha256(path) for path in sorted(paths)}


def digest_of(value: Any) -> str:
    """Returns the SHA-256 of JSON values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def verify(folder: Path, checksums: Any, within: Collection[str] = ()) -> None:
    """Raises an error unless each listed file is as it was written. `within` limits it to those subfolders."""
    if not isinstance(checksums, dict) or not checksums:
        raise QajaxError(f"{folder}: is damaged: its list of checksums is missing.")
    for name, expected in checksums.items():
        if within and name.partition("/")[0] not in within:
            continue
        # The list may come from an untrusted folder, so its paths must not lead outside that folder.
        if Path(name).is_absolute() or ".." in Path(name).parts or not (folder / name).is_file():
            raise QajaxError(f"{folder}: is damaged: {name} is missing.")
        if _sha256(folder / name) != expected:
            raise QajaxError(f"{folder / name}: is damaged, or was changed after qajax wrote it: its checksum differs.")


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise QajaxError(f"{path}: cannot be read: {error.strerror}.") from None
