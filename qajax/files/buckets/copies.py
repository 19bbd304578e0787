"""Keeps local copies of a bucket's files, in a folder that is private to this process and goes when it ends."""

import atexit
import os
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from qajax.errors import SHOWN_AS, QajaxError, StoreError
from qajax.files.buckets import client
from qajax.files.buckets.client import Stored
from qajax.files.reading import cache_folder
from qajax.files.writing import locking

_sources: dict[str, Stored] = {}
"""The object that each copy was made from, by the URL of the file that it stands for."""


def path_of(url: str) -> Path:
    """Returns where the copy of a file or a folder belongs."""
    return _folder(os.getpid()) / url.replace("://", "/", 1)


def local_copy(file: Path | str) -> Path:
    """Returns a local file as it is, and a copy of one in a bucket. It has no size limit, so read it in pieces."""
    if isinstance(file, Path):
        return file
    if not (stored := client.describe(file)) or fetch({file: stored}):
        raise QajaxError(f"{file}: no such file.")
    return path_of(file)


def fetch(files: Mapping[str, Stored]) -> list[str]:
    """Downloads the files, by URL, whose copies are missing or out of date. Returns those whose objects are gone."""
    due = [url for url, stored in files.items() if _sources.get(url) != stored or not path_of(url).is_file()]
    gone: list[str] = []
    if not due:
        return gone

    def download(url: str) -> None:
        try:
            client.download(files[url].url, partial := folder / uuid.uuid4().hex)
        except FileNotFoundError:
            gone.append(url)
            _discard(url)
        else:
            keep(partial, url, files[url])

    with scratch() as folder:
        if (size := sum(files[url].size for url in due)) > (free := shutil.disk_usage(folder).free):
            raise StoreError(
                f"{os.path.commonprefix(due).rstrip('/')}: needs {size / 1e6:,.0f} MB on this machine, and "  # noqa: RUF071
                f"{cache_folder()} has {free / 1e6:,.0f} MB free. Make room, or set XDG_CACHE_HOME to a larger disk."
            )
        client.for_each(download, due)
    return gone


def keep(file: Path, url: str, stored: Stored) -> None:
    """Moves `file`, which has the content of `stored`, to be the copy of `url`."""
    with _on_disk():
        (path := path_of(url)).parent.mkdir(parents=True, exist_ok=True)
        file.replace(path)
    _sources[url] = stored


def drop(url: str, but: Collection[str] = ()) -> None:
    """Deletes the copies of the file or the folder `url`, apart from the files whose URLs are in `but`."""
    for each in [*_sources]:
        if f"{each}/".startswith(f"{url}/") and each not in but:
            _discard(each)


def _discard(url: str) -> None:
    _sources.pop(url, None)
    with suppress(OSError):
        (path := path_of(url)).unlink()
        os.removedirs(path.parent)


@contextmanager
def scratch() -> Iterator[Path]:
    """Yields an empty private folder, on the same disk as the copies."""
    with _on_disk():
        folder = Path(tempfile.mkdtemp(dir=_folder(os.getpid())))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _on_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"{cache_folder()}: cannot hold copies of a bucket's files: {error.strerror}.") from None


@cache
def _folder(process: int) -> Path:
    """Makes the folder of this `process`, and deletes those of killed ones, whose locks the system has freed."""
    root, held = cache_folder().absolute() / "buckets", ExitStack()
    with _on_disk():
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for other in root.glob("*/"):
            with suppress(QajaxError), locking(other, other.with_suffix(".lock"), "is in use."):
                shutil.rmtree(other, ignore_errors=True)
        folder = root / uuid.uuid4().hex
        held.enter_context(locking(folder, folder.with_suffix(".lock"), "is in use."))
        folder.mkdir(mode=0o700)
        (folder / "process").write_text(str(process))  # It also keeps the folder when its last copy is deleted.
    held.callback(shutil.rmtree, folder, ignore_errors=True)
    atexit.register(lambda: held.close() if os.getpid() == process else None)
    SHOWN_AS.update({f"{folder / scheme}{os.sep}": f"{scheme}://" for scheme in client.SERVICES})
    return folder
