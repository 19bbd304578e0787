"""Fills one table with the workers of a Dask cluster. It needs `pip install 'dask[distributed]'`.

    python examples/extract_on_dask.py examples/tables/fields.csv examples/tables/leases --out leases.xlsx

Without `--scheduler`, it starts two workers on this machine. Every worker must see the documents at the same paths.
"""

import argparse
import asyncio
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

from distributed import Client, Future, KilledWorker, LocalCluster, Worker, WorkerPlugin, get_worker

import qajax
from qajax.extraction.fields import read_fields
from qajax.extraction.tables.files import TableFile
from qajax.extraction.tables.rows import list_documents
from qajax.inference.reader import DEFAULT_MODEL


class LoadedModel(WorkerPlugin):
    """Loads the extractor once in each worker. Dask also gives it to a worker that joins or restarts later."""

    def __init__(self, model: str) -> None:
        self.model = model

    async def setup(self, worker: Worker) -> None:
        # On a thread of its own, a slow download does not stop the worker's heartbeat.
        self.extractor = await asyncio.to_thread(qajax.Extractor.load, self.model)


def read_row(path: Path, fields: Sequence[qajax.Field], plugin: str) -> list[qajax.Cell]:
    """Returns one document's cells. It runs in a worker."""
    loaded = get_worker().plugins[plugin]
    assert isinstance(loaded, LoadedModel)
    return qajax.extract(fields, path, model=loaded.extractor)


def extract_on(client: Client, fields_file: Path, documents: Sequence[Path], out: Path, model: str) -> list[qajax.Cell]:
    """Hands out a task for each document, and writes their cells to `out`. Dask repeats a lost worker's tasks."""
    fields, listed = read_fields(fields_file), list_documents(documents, except_for=[fields_file, out])
    TableFile(out, overwrite=False).read()  # An output that cannot be written is refused before the work.

    def unreadable(source: str, cause: str) -> list[qajax.Cell]:
        return [qajax.Cell(source=source, field=field.name, status="unreadable", cause=cause) for field in fields]

    def row_of(source: str, task: Future) -> list[qajax.Cell]:
        try:
            return [replace(cell, source=source) for cell in task.result()]
        except KilledWorker:
            return unreadable(source, "Every worker that was given it died, perhaps for lack of memory.")

    plugin, cells = f"qajax-{uuid4()}", []  # Another job on the cluster may use another model.
    try:
        client.register_plugin(LoadedModel(model), name=plugin)
        paths = {each.source: Path(each.source).absolute() for each in listed if not each.fault}
        tasks = dict(zip(paths, client.map(read_row, [*paths.values()], fields=fields, plugin=plugin), strict=True))
        for each in listed:
            if each.fault:  # Such as a broken link, or a folder that may not be listed.
                cells += unreadable(each.source, qajax.Skipped.of_error(each.source, OSError(each.fault)).cause)
            else:
                cells += row_of(each.source, tasks[each.source])
    finally:
        client.unregister_worker_plugin(plugin)
    qajax.write_table(cells, fields, out)
    return cells


def local_cluster() -> LocalCluster:
    """Returns two workers that listen on this machine only, on free ports. JAX has its own threads in each."""
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    return LocalCluster(host="127.0.0.1", n_workers=2, threads_per_worker=1, scheduler_kwargs=no_dashboard)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fields", type=Path, help="the file of fields")
    parser.add_argument("documents", type=Path, nargs="+", help="files and folders")
    parser.add_argument("--out", type=Path, required=True, help="the table: .xlsx, .csv or .jsonl")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a Hub name, or a folder that every worker sees")
    parser.add_argument("--scheduler", help="the address of a running Dask scheduler")
    options = parser.parse_args()
    model = str(Path(options.model).absolute()) if Path(options.model).is_dir() else options.model
    with ExitStack() as stack:
        client = stack.enter_context(Client(options.scheduler or stack.enter_context(local_cluster())))
        try:
            cells = extract_on(client, options.fields, options.documents, options.out, model)
        except qajax.QajaxError as error:
            parser.exit(2, f"error: {error}\n")
    unread = {cell.source for cell in cells if cell.status == "unreadable"}
    print(
        f"Wrote {options.out}: {len(cells):,} cells. Documents that could not be read: {len(unread):,}.",
        file=sys.stderr,
    )


if __name__ == "__main__":
    main()
