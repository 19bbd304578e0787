"""The stores in a bucket, against both emulators."""

import gzip
import itertools
import json
import os
import stat
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from emulators import BUCKET, point_at, proxy

from qajax.errors import QajaxError, StoreError, TakenOverError
from qajax.files.buckets import client, copies, owner
from qajax.files.reading import cache_folder, files_under, head_of, read_bytes, read_json
from qajax.files.store import open_store

one_service = pytest.mark.parametrize("scheme", ["gs"])


def contents(store):
    return {name: (store / name).read().read_text() for name in store._files()}


def put_folder(store, name, text):
    with store.replace([name]) as staged:
        (staged / name).mkdir()
        for part in ("first", "second"):
            (staged / name / part).write_text(text)


def append(store, line):
    with store.write() as path, path.open("a") as file:
        file.write(line)


@pytest.fixture
def through(scheme, bucket, emulator_port, monkeypatch):
    """Returns a function that sends this process's requests through a proxy with a fault."""
    with ExitStack() as stack:
        yield lambda fault: point_at(scheme, stack.enter_context(proxy(emulator_port(scheme), fault)), monkeypatch)


def test_files_are_written_listed_read_afresh_and_deleted(bucket):
    store, odd = open_store(f"{bucket}/"), "café [1] #2 100%?.txt"
    (store / "a/one").write_text("old")
    (store / "a" / odd).write_text("")
    (store / "ab").write_text("ends in\r")
    assert client.read(f"{bucket}/ab") == b"ends in\r"
    (store / "ab").write_text("beside")
    assert (store.list(), (store / "a").list(), (store / "ab").list()) == (["a", "ab"], [odd, "one"], [])
    assert [(each.is_file(), each.exists()) for each in (store / "a", store / "ab", store / "b")] == [
        (False, True),
        (True, True),
        (False, False),
    ]
    assert ((store.read("a") / "a/one").read_text(), read_bytes(f"{bucket}/a/{odd}")) == ("old", b"")
    client.write(f"{bucket}/a/one", b"new")
    client.delete(f"{bucket}/a/{odd}")
    assert {path.name: path.read_text() for path in (store / "a").read().iterdir()} == {"one": "new"}
    (store / "a").rename(store / "c")
    assert contents(store) == {"ab": "beside", "c/one": "new"}
    store.delete()
    assert (client.find(bucket), store.read().exists()) == ({}, False)


def test_a_head_is_read_alone_and_a_file_over_the_limit_not_at_all(bucket, through, monkeypatch):
    content = os.urandom(1_100_000)
    client.write(f"{bucket}/big.gz", gzip.compress(content))
    assert head_of(f"{bucket}/big.gz") == content[:4096]
    monkeypatch.setenv("QAJAX_MAX_FILE_MB", "1")
    for name in ("read", "download"):
        monkeypatch.setattr(client, name, lambda *_: pytest.fail("It was downloaded."))
    for read in (read_bytes, lambda url: open_store(url).read()):
        with pytest.raises(QajaxError, match=f"{bucket}/big.gz: holds more than 1 MB"):
            read(f"{bucket}/big.gz")
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 1000}))
    with pytest.raises(StoreError, match="needs 1 MB on this machine"):
        open_store(bucket).read()


@pytest.mark.parametrize("scheme", ["s3"])  # The other emulator cannot store such a name.
def test_no_name_leads_out_of_the_private_folder_or_into_a_message(bucket, caplog):
    for name in ("docs/../../escaped", "docs/a.json", "docs/.hidden", "docs/b/c"):
        client.write(f"{bucket}/{name}", b"{")
    assert list(files_under(f"{bucket}/docs", set())) == [f"{bucket}/docs/a.json", f"{bucket}/docs/b/c"]
    local = open_store(f"{bucket}/docs").read()
    assert ("its name is not a plain path" in caplog.text, list(cache_folder().rglob("escaped"))) == (True, [])
    assert stat.S_IMODE(local.parents[3].stat().st_mode) == 0o700
    with pytest.raises(QajaxError, match=f"^{bucket}/docs/a.json, line 1"):
        read_json(local / "a.json")
    with pytest.raises(QajaxError, match="no part that is empty"):
        open_store(f"{bucket}/../other")
    record = {"files": {"../escaped": ["docs/a.json", 1]}, "shown": []}
    client.write(f"{bucket}/.records/000000000001-00000000-000000001.json", json.dumps(record).encode())
    with pytest.raises(StoreError, match="is damaged"):
        open_store(bucket).read()


def test_copies_go_with_their_process_even_if_it_is_killed():
    ours, start = copies.path_of("gs://a").parents[1], "import os; from qajax.files.buckets.copies import path_of; "
    counts = []
    for ending in ("os._exit(0)", "pass"):
        subprocess.run([sys.executable, "-c", f"{start}path_of('gs://a'); {ending}"], check=True)
        counts.append(len([*ours.parent.iterdir()]))
    assert (counts, ours.exists()) == ([4, 2], True)  # Each folder has a lock beside it.


def test_a_missing_extra_is_one_message(scheme, bucket, monkeypatch):
    monkeypatch.setitem(sys.modules, client.SERVICES[scheme].module, None)
    with pytest.raises(StoreError, match=rf"pip install 'qajax\[{'gcs' if scheme == 'gs' else 's3'}\]'"):
        open_store(bucket).list()


def test_a_missing_bucket_is_told_from_a_missing_file(scheme, bucket):
    with pytest.raises(QajaxError, match=f"{bucket}/a: no such file"):
        read_bytes(f"{bucket}/a")
    for use in (read_bytes, lambda url: open_store(url).list()):
        with pytest.raises(StoreError, match=f"^{scheme}://missing: there is no such bucket"):
            use(f"{scheme}://missing/a")
        with pytest.raises(StoreError, match=f"^{scheme}://Bad Name: there is no such bucket"):
            use(f"{scheme}://Bad Name/a")


def test_a_refusal_is_one_message(bucket, through, caplog):
    through(lambda method, _: None if method in ("GET", "HEAD") else 403)
    with pytest.raises(StoreError, match=f"^{bucket}: cannot be written: permission denied"):
        open_store(bucket).check_permission()
    assert not [record for record in caplog.records if record.exc_info]


@one_service
def test_an_outage_is_waited_out_unless_it_lasts_or_the_bucket_never_answered(scheme, bucket, monkeypatch, caplog):
    client.write(f"{bucket}/a", b"kept")
    system, failures = client._file_system(scheme, os.getpid()), iter(())
    cat_file = system.cat_file

    def failing(*arguments, **options):
        if next(failures, None):
            raise ConnectionResetError("Connection reset")
        return cat_file(*arguments, **options)

    monkeypatch.setattr(system, "cat_file", failing)
    monkeypatch.setattr(client, "_FIRST_PAUSE", 0.001)
    failures = iter([True] * 3)
    assert (client.read(f"{bucket}/a"), caplog.text.count("does not answer")) == (b"kept", 1)
    monkeypatch.setattr(client, "_PATIENCE_SECONDS", 0)
    for given in (2, 1):
        failures = iter([True] * given)
        with pytest.raises(StoreError, match=f"since gs://{BUCKET} does not answer: Connection reset"):
            client.read(f"{bucket}/a")


def test_an_owner_appends_without_a_request_and_stores_the_lines_with_its_next_change(bucket, monkeypatch):
    with open_store(bucket).own() as run:
        (run / "log").write_text("1")
        with monkeypatch.context() as patch:
            patch.setattr(client, "_request", lambda *_: pytest.fail("It waited for the bucket."))
            append(run / "log", "2")
        assert contents(open_store(bucket)) == {"log": "1"}
        put_folder(run / "steps", "2", "two")
        assert contents(open_store(bucket)) == {"log": "12", "steps/2/first": "two", "steps/2/second": "two"}
        (run / "steps/2").delete()
        assert not copies.path_of(f"{bucket}/steps").exists()
        append(run / "log", "3")
    assert (contents(open_store(bucket)), client.read(f"{bucket}/log")) == ({"log": "123"}, b"123")
    assert len(client.find(bucket)) == 4  # They are the claim, the record, the log's object and its plain copy.


@one_service
def test_lines_are_stored_and_a_later_owner_is_noticed_between_checkpoints(bucket, monkeypatch):
    monkeypatch.setattr(owner, "_INTERVAL_SECONDS", 0.01)
    with ExitStack() as stack:
        run = stack.enter_context(open_store(bucket).own())
        append(run / "log", "1")
        while not client.describe(f"{bucket}/log"):
            threading.Event().wait(0.01)
        with open_store(bucket).own():
            pass
        while not run.owner._is_lost:
            threading.Event().wait(0.01)
        with pytest.raises(TakenOverError, match="another process has taken this run over"):
            append(run / "log", "2")
        with pytest.raises(TakenOverError):
            stack.close()
    assert contents(open_store(bucket)) == {"log": "1"}


def _work(url, name, clears=False):
    """Does in small what a run does, and returns the files that it found."""
    with open_store(url).own() as run:
        found = contents(run)
        if clears:
            (run / "result").delete()
        append(run / "log", name)
        put_folder(run / "steps", "2", name)
        (run / "steps/1").delete()
        if not clears:
            (run / "result").write_text(name)
    return found


@pytest.mark.parametrize(
    ("scheme", "clears", "stride"),
    [
        ("gs", False, 25),
        *(pytest.param(*each, 1, marks=pytest.mark.slow) for each in itertools.product(("gs", "s3"), (False, True))),
    ],
)
def test_an_owner_that_is_frozen_before_any_request_changes_nothing_when_it_thaws(bucket, monkeypatch, clears, stride):
    monkeypatch.setattr(client, "_PARALLEL_REQUESTS", 1)
    request, state = client._request, {}

    def freezing(url, verb, send):
        if (state.get("is_claimed") or state.update(is_claimed=url.endswith(".claim"))) and next(countdown, 1) == 0:
            state["found"] = _work(state["url"], "new", clears)
            state["left"] = contents(open_store(state["url"]))
        return request(url, verb, send)

    monkeypatch.setattr(client, "_request", freezing)
    for moment in itertools.count(0, stride):
        countdown, url = iter(()), f"{bucket}/{moment}"
        with open_store(url).own() as run:
            put_folder(run / "steps", "1", "first")
        countdown, state = iter(range(moment, -1, -1)), {"url": url}
        with suppress(TakenOverError):
            _work(url, "old")
        countdown = iter(())
        if "left" not in state:
            break
        found, left = state["found"], state["left"]
        # Whatever the new owner inherited is whole, and the log is never behind the checkpoint.
        assert {name.rpartition("/")[2] for name in found if "/" in name} == {"first", "second"}
        assert found.get("log") == found.get("steps/2/first") == found.get("steps/2/second")
        copies.drop(url)
        assert contents(open_store(url)) == left
        assert (left["steps/2/first"], left.get("result")) == ("new", None if clears else "new")
        plain = {name: client.read(each.url).decode() for name, each in client.find(url).items() if "/" not in name}
        assert plain == {name: text for name, text in left.items() if "/" not in name}
    print(f"{moment // stride} moments")
    assert moment > 30


@one_service
def test_a_killed_upload_leaves_nobodys_files_and_an_overtaken_one_stops(bucket, monkeypatch):
    store, write = open_store(bucket), client.write

    def replace(names, before_writing):
        with monkeypatch.context() as patch, store.replace(names) as staged:
            patch.setattr(client, "write", lambda url, content: (before_writing(url, patch), write(url, content)))
            for name in names:
                (staged / name).write_text(names[0])

    with pytest.raises(ZeroDivisionError):
        replace(["a", "manifest"], lambda url, _: url.endswith("manifest") and 1 / 0)
    assert (Path(client.find(bucket)["a"].url).name, store.list()) == ("a", [".upload.partial"])

    def overtake(url, patch):
        if url.endswith("/b"):
            patch.undo()
            replace(["c", "manifest"], lambda *_: None)

    with pytest.raises(StoreError, match="another process has begun to write"):
        replace(["b", "manifest"], overtake)
    assert (contents(store)["manifest"], "a" in store.list()) == ("c", False)
