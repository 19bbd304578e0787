"""Defines `Store`, through which every run, study and export is read and written, and the store on a local disk."""

import shutil
import tempfile
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from qajax.errors import QajaxError
from qajax.files.buckets.client import SERVICES, url_of
from qajax.files.reading import PathLike, local_path
from qajax.files.writing import check_writable, locking, write_json, write_json_lines, write_text, writing

LOCK, PARTIAL = ".lock", ".partial"
"""The endings of the hidden entries that a store may keep for its lock, and for work that is not yet whole."""


@dataclass(frozen=True)
class Store(ABC):
    """A file or a folder that need not exist yet, nor be on this machine. `store / name` is one inside it.

    Orbax and the tokenizers need local paths, so contents pass through those that `read`, `write` and `replace` give.
    """

    address: Any
    """What `open_store` takes and the user is shown: a `Path`, or else a URL."""

    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def list(self) -> list[str]:
        """Returns the names of the folder's entries. Anything but a folder has none."""

    @abstractmethod
    def read(self, *only: str) -> Path:
        """Returns a local path with the contents, if there are any. Of a folder, `only` these entries are needed."""

    @abstractmethod
    def write(self, *only: str) -> AbstractContextManager[Path]:
        """Yields what `read` returns, to change in place. Each new or changed file is stored when the block ends.

        The store that `own` yields may do so in the background, but no later than any other change, or than `flush`.
        """

    @abstractmethod
    def replace(self, names: Sequence[str]) -> AbstractContextManager[Path]:
        """Yields an empty local folder. If the block succeeds, its entries `names` take the place of this folder's.

        Old entries leave in reverse order, and then new ones arrive in order, so the last name marks a whole set. In
        the store that `own` yields, each entry arrives and leaves whole.
        """

    @abstractmethod
    def rename(self, target: Self) -> None: ...

    @abstractmethod
    def delete(self) -> None:
        """Deletes the file or the folder, if there is one."""

    @abstractmethod
    def lock(self) -> AbstractContextManager[None]:
        """Keeps other processes from writing to the folder. It is an error if one is known to do so."""

    @abstractmethod
    def check_writable(self, probe: bool = False) -> None:
        """Raises an error if the folder cannot be written, before long work. Only a `probe` may write to find out."""

    @contextmanager
    def own(self, interrupts: bool = True) -> Iterator["Store"]:
        """Yields the store through which this process alone changes a run's folder.

        Where a lock would outlive its machine, the run is taken from any other process. That one then fails at its next
        change, but not in `write` unless it asked for `interrupts`.
        """
        with self.lock():
            yield self

    def check_permission(self) -> None:  # noqa: B027
        """Raises an error if writing is forbidden, in a store where only trying can tell. It leaves nothing behind."""

    def flush(self) -> None:  # noqa: B027
        """Waits until what `write` was given is stored."""

    def tidy(self) -> None:  # noqa: B027
        """Does what the owner of a finished run may have been killed before doing. It needs no lock."""

    def __truediv__(self, name: str) -> Self:
        return replace(self, address=f"{self}/{name}")

    def __str__(self) -> str:
        return str(self.address)

    def full_name(self) -> str:
        """Returns a name that is the same however the address was spelled."""
        return str(self)

    def exists(self) -> bool:
        return self.is_file() or bool(self.list())

    def write_text(self, text: str) -> None:
        with self.write() as path:
            write_text(path, text)
        self.flush()

    def write_json(self, value: Any) -> None:
        with self.write() as path:
            write_json(path, value)
        self.flush()

    def write_json_lines(self, rows: Sequence[dict[str, Any]]) -> None:
        with self.write() as path:
            write_json_lines(path, rows)
        self.flush()


class LocalStore(Store):
    """A path on a local or mounted disk. It is read and written where it is, and renaming makes a change atomic."""

    address: Path

    def __truediv__(self, name: str) -> Self:
        return replace(self, address=self.address / name)

    def full_name(self) -> str:
        return str(self.address.resolve())

    def exists(self) -> bool:
        return self.address.exists()

    def is_file(self) -> bool:
        return self.address.is_file()

    def list(self) -> list[str]:
        return [path.name for path in self.address.glob("*")]

    def read(self, *only: str) -> Path:
        return self.address

    def write(self, *only: str) -> AbstractContextManager[Path]:
        return nullcontext(self.address)

    @contextmanager
    def replace(self, names: Sequence[str]) -> Iterator[Path]:
        folder = self.address
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(PARTIAL, ".", folder, ignore_cleanup_errors=True) as scratch:
            yield (staged := Path(scratch))
            moves = [(folder / name, staged / f"old-{name}") for name in reversed(names) if (folder / name).exists()]
            moves += [(staged / name, folder / name) for name in names if (staged / name).exists()]
            done = []
            try:
                for source, target in moves:
                    source.rename(target)
                    done.append((source, target))
            except BaseException:
                for source, target in reversed(done):
                    target.rename(source)
                raise

    def rename(self, target: Self) -> None:
        self.address.rename(target.address)

    def delete(self) -> None:
        path = self.address
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        else:
            # The folder is hidden first, so that a killed process leaves no half-deleted checkpoint.
            shutil.rmtree(path if path.suffix == PARTIAL else path.rename(path.with_name(f".{uuid.uuid4()}{PARTIAL}")))

    @contextmanager
    def lock(self) -> Iterator[None]:
        with locking(self.address, self.address / LOCK, "another process is writing to this folder."):
            for left_by_a_kill in self.address.glob(f".*{PARTIAL}"):
                LocalStore(left_by_a_kill).delete()
            yield

    def check_writable(self, probe: bool = False) -> None:
        check_writable(self.address)
        if self.exists() and not self.address.is_dir():
            raise QajaxError(f"{self}: is a file, not a folder.")
        if not probe:
            return
        with writing(self.address), self.replace([]) as scratch:
            (scratch / "folder").mkdir()
            (scratch / "folder/file").write_text("Some file systems rename only empty folders.")
            try:
                (scratch / "folder").rename(scratch / "renamed")
            except OSError as error:
                raise QajaxError(
                    f"{self}: its file system cannot rename a folder ({error.strerror}), which saving a checkpoint "
                    "needs. Choose an --out on a disk. If this is a mounted bucket, give its gs:// or s3:// URL."
                ) from None


def _open_bucket(url: str) -> Store:
    from qajax.files.buckets.store import BucketStore  # It builds on this module.

    return BucketStore(url, url)


STORES: dict[str, Callable[[str], Store]] = dict.fromkeys(SERVICES, _open_bucket)
"""Opens a URL's store, by the URL's scheme. Any other name is a local path."""


def open_store(name: PathLike | Store) -> Store:
    """Returns the store that a path or a URL names. It reads nothing yet."""
    if isinstance(name, Store):
        return name
    name = url_of(name) or name
    if isinstance(name, str) and "://" in name and (opener := STORES.get(name.partition("://")[0])):
        return opener(name)
    return LocalStore(local_path(name))
