"""The example for several machines, on a cluster of two processes that listen on 127.0.0.1."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import pytest
import toy

import qajax
from qajax.extraction.tables.files import read_table

pytestmark = pytest.mark.slow

FIELDS, DOCUMENTS, OUT = Path("fields.csv"), [Path("shops")], Path("table.jsonl")


@pytest.fixture(scope="module")
def example():
    """It is imported late, so that collecting the quick tests does not import Dask."""
    return import_module("examples.extract_on_dask")


@pytest.fixture(scope="module")
def client(example):
    with example.local_cluster() as cluster, example.Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def _shops(client, tmp_path, monkeypatch):
    """The workers have started in another folder."""
    monkeypatch.chdir(tmp_path)
    FIELDS.write_text("name,question\nGoods,What does Flo sell?\nCause,Why does Flo sell?\n")
    Path("shops").mkdir()
    for number in range(12):
        Path(f"shops/{number:02}.txt").write_text(f"Shop {number} is open. Flo sells {toy.THINGS[number % 4]}.")
    Path("shops/scan.pdf").write_bytes(b"%PDF-1.4 cut short")
    Path("shops/link.txt").symlink_to("nowhere")


def cells_in(table):
    return [entry.cell for entry in read_table(table)]


def before_each_document(client, action):
    """Has every worker call `action` with a document's path before it is read, until the worker is replaced."""

    def patch():
        extract = qajax.extract
        qajax.extract = lambda fields, path, **options: (action(path), extract(fields, path, **options))[1]

    client.run(patch)


def test_nothing_listens_beyond_this_machine(client):
    import psutil

    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    hosts = {each.laddr.ip for process in processes for each in process.net_connections() if each.status == "LISTEN"}
    assert hosts == {"127.0.0.1"}


def test_the_table_is_that_of_one_process_although_a_worker_is_killed(example, client, run, tmp_path):
    qajax.extract(FIELDS, DOCUMENTS, model=run.folder, out="alone.jsonl")
    reading, workers = tmp_path / "reading", {*client.run(os.getpid).values()}

    def stall_once(path):
        if path.name == "07.txt" and not reading.is_symlink():
            reading.symlink_to(str(os.getpid()))
            time.sleep(600)

    before_each_document(client, stall_once)
    with ThreadPoolExecutor(1) as thread:
        done = thread.submit(example.extract_on, client, FIELDS, DOCUMENTS, OUT, str(run.folder))
        while not (reading.is_symlink() or done.done()):
            time.sleep(0.05)
        victim = int(reading.readlink().name)
        assert victim in workers
        os.kill(victim, signal.SIGKILL)
    assert done.result() == cells_in(OUT) == cells_in("alone.jsonl")
    assert {cell.source for cell in cells_in(OUT) if cell.status == "unreadable"} == {
        "shops/link.txt",
        "shops/scan.pdf",
    }
    assert [cell.values[0].text for cell in cells_in(OUT)[:8:2]] == [*toy.THINGS[:4]]


def test_a_document_that_kills_its_workers_is_a_row_of_unreadable_cells(example, client, run, monkeypatch):
    client.wait_for_workers(2)
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    before_each_document(client, lambda path: path.name == "03.txt" and os._exit(1))
    example.extract_on(client, FIELDS, [Path("shops/00.txt"), Path("shops/03.txt")], OUT, str(run.folder))
    assert ["died" in (cell.cause or "") for cell in cells_in(OUT)] == [False, False, True, True]


def test_a_wrong_output_or_model_is_refused_with_its_cause(example, client):
    OUT.write_text("mine")
    for out, cause in ((OUT, "is no table"), (Path("new.jsonl"), "no/such/model")):
        with pytest.raises(qajax.QajaxError, match=cause):
            example.extract_on(client, FIELDS, DOCUMENTS, out, "/no/such/model")
    assert (OUT.read_text(), Path("new.jsonl").exists()) == ("mine", False)
