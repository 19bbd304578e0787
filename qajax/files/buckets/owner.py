"""Defines `Owner`, the one process that may change a run in a bucket.

A lock cannot do this job: a machine that vanishes never frees it, and one that is only frozen writes on when it thaws.
So the latest claim wins, and two rules make an earlier owner harmless, wherever it was stopped:

- It writes only under its own name, which a later owner's record outranks.
- It deletes an object only after writing a record without it, and then finding no later claim. A new owner claims first
  and reads the record second, so it cannot have inherited that object.

They need no conditional request, only that a listing shows every finished write, as those of S3 and Cloud Storage do.
"""

import itertools
import shutil
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from qajax.errors import QajaxError, TakenOverError
from qajax.files.buckets import client, copies, records
from qajax.files.buckets.client import Stored
from qajax.files.buckets.records import OBJECTS, RECORDS, Record
from qajax.files.store import PARTIAL
from qajax.files.writing import writing

_INTERVAL_SECONDS = 15.0
"""How often files that were changed in place are stored, and a later claim is looked for."""

Stamp = tuple[int, int, int]


def is_within(name: str, folders: Collection[str]) -> bool:
    """Says whether `name` is one of `folders` or is inside one. The folder "" holds everything."""
    return any(not folder or f"{name}/".startswith(f"{folder}/") for folder in folders)


def stamps_under(root: Path) -> dict[str, Stamp]:
    """Returns a value that changes with its content for each file under `root`, by name."""
    stamps = {}
    for path in root.rglob("*"):
        with suppress(FileNotFoundError):
            if path.is_file() and path.suffix != PARTIAL:
                status = path.stat()
                stamps[path.relative_to(root).as_posix()] = status.st_ino, status.st_size, status.st_mtime_ns
    return stamps


class Owner:
    """Changes the run in the bucket's folder `url`. Files are named from that folder."""

    def __init__(self, url: str, desk: Path, interrupts: bool) -> None:
        self.url, self._desk, self._interrupts = url, desk, interrupts
        self._name, self._numbers = records.claim(url), itertools.count(1)
        self._record = records.latest(url) or records.EMPTY
        self._plain = self._record._replace(files={}).over(client.find(url))
        self._opened: set[str] = set()
        self._stamps: dict[str, Stamp] = {}
        self._committing, self._is_lost = threading.RLock(), False

    @classmethod
    @contextmanager
    def claiming(cls, url: str, interrupts: bool) -> Iterator[Self]:
        """Takes the run over for the block. All that was written in the block is in the bucket when it ends."""
        with copies.scratch() as desk:
            owner, ended = cls(url, desk, interrupts), threading.Event()
            owner._clear_leftovers()
            records.show(url, owner._record.shown)
            threading.Thread(target=owner._keep_up, args=[ended], daemon=True).start()
            try:
                yield owner
            except BaseException:
                with suppress(QajaxError):
                    owner.flush()
                raise
            else:
                owner._clear_leftovers()
            finally:
                ended.set()
                copies.drop(url)

    def files(self, within: str) -> dict[str, Stored]:
        """Returns the run's files. It makes no request unless one `within` that name has changes to store."""
        if any(is_within(name, [within]) for name in self._changed()):
            self.flush()
        return self._record.over(self._plain)

    def open(self, name: str) -> Path:
        """Returns a local file or folder to change in place. After the first time, it never waits for the bucket."""
        if self._is_lost and self._interrupts:
            raise self._taken_over()
        if name not in self._opened:
            with self._committing:  # Otherwise half a file could be stored.
                files = {each: stored for each, stored in self.files(name).items() if is_within(each, [name])}
                gone = copies.fetch({f"{self.url}/{each}": stored for each, stored in files.items()})
                for each in (each for each in files if f"{self.url}/{each}" not in gone):
                    copy_file(copies.path_of(f"{self.url}/{each}"), self._desk / each)
                self._stamps |= {each: stamp for each, stamp in stamps_under(self._desk).items() if each in files}
                self._opened.add(name)
        return self._desk / name

    def flush(self) -> None:
        """Stores the files that were changed in place."""
        with self._committing:
            if self._changed():
                self.commit({})

    def commit(self, added: Mapping[str, Path], removed: Collection[str] = ()) -> None:
        """Removes files and folders, moves in the files `added`, and stores what was changed in place, all at once.

        So a checkpoint never arrives before the lines of the log that lead up to it.
        """
        fresh = self._upload(added)  # This can take minutes, so it holds no other commit up.
        with self._committing, copies.scratch() as still:
            for name in [name for name in stamps_under(self._desk) if is_within(name, removed)]:
                (self._desk / name).unlink()
            self._opened = {name for name in self._opened if not is_within(name, removed)}
            changed = self._changed()
            # A file may grow while it is uploaded, so a copy is sent.
            edited = {name: copy_file(self._desk / name, still / name) for name in changed}
            fresh |= self._upload(edited)
            dropped = {name for name in self._record.over(self._plain) if is_within(name, removed)} | fresh.keys()
            self._advance(fresh, dropped, changed.keys())
            self._stamps |= changed
            for name in dropped:
                copies.drop(f"{self.url}/{name}")
            for name, path in {**added, **edited}.items():
                copies.keep(path, f"{self.url}/{name}", fresh[name])
            records.show(self.url, self._record.shown & dropped)

    def _advance(self, fresh: Mapping[str, Stored], dropped: set[str], shown: Collection[str]) -> None:
        """Writes the next record, and deletes what only earlier records needed."""
        try:
            self.check()
        except TakenOverError:
            client.for_each(client.delete, [each.url for each in fresh.values()])  # No record names these.
            raise
        before, number = self._record, self._next_name()
        kept = {name: each for name, each in before.files.items() if name not in dropped}
        record = Record(kept | dict(fresh), before.shown.union(shown))
        records.write(self.url, number, record)
        earlier = set(self.check()) - {f"{self._name}.claim", f"{number}.json"}
        unused = [before.files[name].url for name in dropped & before.files.keys()]
        unused += [self._plain[name].url for name in (dropped & self._plain.keys()) - record.shown]
        self._record, self._plain = record, {name: each for name, each in self._plain.items() if name not in dropped}
        client.for_each(client.delete, [*(f"{self.url}/{RECORDS}/{name}" for name in earlier), *unused])

    def _clear_leftovers(self) -> None:
        """Deletes the objects that killed or overtaken owners never put in a record. No upload may be under way."""
        with self._committing:
            self.commit({})
            used = {each.url for each in self._record.files.values()}
            found = client.find(f"{self.url}/{OBJECTS}")
            ours_or_older = [each.url for name, each in found.items() if "" < records.owner_of(name) <= self._name]
            client.for_each(client.delete, set(ours_or_older) - used)

    def _upload(self, files: Mapping[str, Path]) -> dict[str, Stored]:
        if self._is_lost:
            raise self._taken_over()
        folder = f"{self.url}/{OBJECTS}/{self._next_name()}"
        client.for_each(lambda name: client.write(f"{folder}/{name}", files[name]), files)
        return {name: Stored(f"{folder}/{name}", path.stat().st_size) for name, path in files.items()}

    def _next_name(self) -> str:
        return f"{self._name}-{next(self._numbers):09}"

    def _changed(self) -> dict[str, Stamp]:
        return {name: stamp for name, stamp in stamps_under(self._desk).items() if self._stamps.get(name) != stamp}

    def check(self) -> list[str]:
        """Returns the names of the claims and records, after checking that the latest is this owner's."""
        names = records.listed(self.url)
        self._is_lost |= not names or records.owner_of(names[-1]) != self._name
        if self._is_lost:
            raise self._taken_over()
        return names

    def _taken_over(self) -> TakenOverError:
        return TakenOverError(f"{self.url}: another process has taken this run over, or deleted it, so this one stops.")

    def _keep_up(self, ended: threading.Event) -> None:
        while not ended.wait(_INTERVAL_SECONDS) and not self._is_lost:
            with suppress(QajaxError):  # If the fault lasts, the next checkpoint reports it.
                self.flush() if self._changed() else self.check()


def copy_file(source: Path, target: Path) -> Path:
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copyfile(source, target)
