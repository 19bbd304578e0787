"""Defines the stores in a bucket: one for any file or folder, and one for a run that this process owns."""

import json
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from qajax.errors import QajaxError, StoreError
from qajax.files.buckets import client, copies, records
from qajax.files.buckets.client import Stored
from qajax.files.buckets.owner import Owner, copy_file, is_within, stamps_under
from qajax.files.reading import size_limit, too_large
from qajax.files.store import PARTIAL, Store
from qajax.files.writing import writing

_UPLOAD = f".upload{PARTIAL}"
"""Lists the entries that `replace` has begun to upload, so that those of a killed process count as nobody's files."""


@dataclass(frozen=True)
class BucketStore(Store):
    """A file or a folder in a bucket. Its files are plain objects, unless they are in a run's record."""

    address: str
    opened_at: str = field(compare=False)
    """The URL that the user gave. A run's record is looked for no higher than there."""

    def is_file(self) -> bool:
        return "" in self._files()

    def list(self) -> list[str]:
        files = self._files()
        names = {name.partition("/")[0] for name in files if name}
        return sorted(names - {*(self._upload_begun()[1:] if _UPLOAD in files else ())})

    def read(self, *only: str) -> Path:
        tried = None
        # If an object is gone, the run's owner has replaced it since the listing. If that is unchanged, it is lost.
        while (files := {name: each for name, each in self._files().items() if is_within(name, only or [""])}) != tried:
            if "" in files and files[""].size > size_limit():
                raise too_large(self.address)
            if self._fetch({self._url(name): each for name, each in files.items()}):
                break
            tried = files
        return copies.path_of(self.address)

    @contextmanager
    def write(self, *only: str) -> Iterator[Path]:
        with copies.scratch() as scratch:
            self._copy_to(scratch / "copy", *only)
            before = stamps_under(scratch)
            yield scratch / "copy"
            changed = [name for name, stamp in stamps_under(scratch).items() if before.get(name) != stamp]
            client.for_each(
                lambda name: client.write(self.address + name.removeprefix("copy"), scratch / name), changed
            )

    @contextmanager
    def replace(self, names: Sequence[str]) -> Iterator[Path]:
        with copies.scratch() as staged:
            yield staged
            self._swap(names, {name: staged / name for name in stamps_under(staged) if is_within(name, names)})

    def rename(self, target: Self) -> None:
        with target.write() as path:
            self._copy_to(path)
        self.delete()

    def delete(self) -> None:
        client.for_each(client.delete, [each.url for each in client.find(self.address).values()])
        copies.drop(self.address)

    def lock(self) -> AbstractContextManager[None]:
        return nullcontext()  # A vanished machine would never free a lock, so `replace` lets the later writer win.

    @contextmanager
    def own(self, interrupts: bool = True) -> Iterator[Store]:
        with Owner.claiming(self.address, interrupts) as owner:
            yield _OwnedStore(self.address, self.opened_at, owner)

    def check_writable(self, probe: bool = False) -> None:
        if self.is_file():
            raise QajaxError(f"{self}: is a file, not a folder.")

    def check_permission(self) -> None:
        url = self._url(f".{uuid.uuid4()}{PARTIAL}")
        try:
            client.write(url, b"\n")
            client.delete(url)
        except StoreError as error:
            raise StoreError(str(error).replace(url, self.address)) from error

    def tidy(self) -> None:
        with suppress(StoreError):  # Whoever may only read the run is still told its result.
            if record := records.latest(self.address):
                plain, files = client.find(self.address), record.files
                shown = record.shown & files.keys()
                records.show(
                    self.address, [name for name in shown if name not in plain or plain[name].size != files[name].size]
                )

    def _url(self, name: str) -> str:
        return f"{self}/{name}" if name else self.address

    def _fetch(self, files: Mapping[str, Stored]) -> bool:
        """Brings the copies of `files` up to date, and says whether all of their objects were there."""
        return not copies.fetch(files)

    def _files(self) -> dict[str, Stored]:
        """Returns the files by their names from here, and deletes the local copies of any that are gone."""
        here, files = self._enclosing_files()
        inside = {name[len(here) :].lstrip("/"): each for name, each in files.items() if is_within(name, [here])}
        copies.drop(self.address, but={*map(self._url, inside)})
        return inside

    def _enclosing_files(self) -> tuple[str, Mapping[str, Stored]]:
        """Returns this store's name in a folder that holds it, and at least those of that folder's files under it."""
        folder = self.address
        while len(folder) > len(self.opened_at):
            if record := records.latest(folder := folder.rpartition("/")[0]):
                here = self.address.removeprefix(f"{folder}/")
                plain = {} if here in record.files else client.find(self.address)
                return here, record.over({f"{here}/{name}".rstrip("/"): each for name, each in plain.items()})
        plain = client.find(self.address)
        if any(name.startswith(f"{records.RECORDS}/") for name in plain):
            return "", (records.latest(self.address) or records.EMPTY).over(plain)
        return "", plain

    def _copy_to(self, target: Path, *only: str) -> None:
        if (source := self.read(*only)).is_file():
            copy_file(source, target)
        elif source.exists():
            with writing(target):
                shutil.copytree(source, target, dirs_exist_ok=True)

    def _swap(self, names: Sequence[str], files: Mapping[str, Path]) -> None:
        """Uploads `files` in place of the entries `names`."""
        begun = [uuid.uuid4().hex, *dict.fromkeys([*self._upload_begun()[1:], *names])]
        client.write(self._url(_UPLOAD), json.dumps(begun).encode())
        for name in (*reversed(names), *(name for name in begun[1:] if name not in names)):
            (self / name).delete()
        for name in names:
            if self._upload_begun() != begun:
                raise StoreError(f"{self}: another process has begun to write to this folder, so this one stops.")
            entry = [each for each in files if is_within(each, [name])]
            client.for_each(lambda each: client.write(self._url(each), files[each]), entry)
        client.delete(self._url(_UPLOAD))

    def _upload_begun(self) -> Sequence[str]:
        """Returns the random name of an unfinished upload followed by the entries that it writes, or nothing."""
        with suppress(FileNotFoundError, ValueError):
            begun = json.loads(client.read(self._url(_UPLOAD)))
            if isinstance(begun, list) and all(isinstance(name, str) and client.is_safe(name) for name in begun):
                return begun
        return []


@dataclass(frozen=True)
class _OwnedStore(BucketStore):
    """A file or a folder of a run that this process owns. What is changed in place is uploaded in the background."""

    owner: Owner = field(compare=False)

    @property
    def _name(self) -> str:
        return self.address[len(self.owner.url) + 1 :]

    def write(self, *only: str) -> AbstractContextManager[Path]:  # type: ignore[override]
        return nullcontext(self.owner.open(self._name))

    def flush(self) -> None:
        self.owner.flush()

    def delete(self) -> None:
        if self._files():
            self.owner.commit({}, [self._name])

    def rename(self, target: Self) -> None:
        with copies.scratch() as staged:
            self._copy_to(staged / target._name)
            self.owner.commit({name: staged / name for name in stamps_under(staged)}, [self._name])

    def _fetch(self, files: Mapping[str, Stored]) -> bool:
        if not (is_whole := super()._fetch(files)):
            self.owner.check()  # What a later owner has deleted must not look like damage.
        return is_whole

    def _enclosing_files(self) -> tuple[str, Mapping[str, Stored]]:
        return self._name, self.owner.files(self._name)

    def _swap(self, names: Sequence[str], files: Mapping[str, Path]) -> None:
        added = {(self / name)._name: path for name, path in files.items()}
        self.owner.commit(added, [(self / name)._name for name in names])
