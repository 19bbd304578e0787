"""Reviews a table's cells as the page does, and serves the page in a thread of this process."""

import json
import logging
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from stand_in import FIELDS, TEXTS, StandIn, write_documents

import qajax
from qajax.extraction.reviewing.choices import Quote, as_chosen
from qajax.extraction.tables import read_table
from qajax.extraction.tables.corrections import stamp_of
from qajax.extraction.tables.files import TableFile
from qajax.server.review import hosting

SELLER = "docs/a.txt", "Seller"
TESTS = Path(__file__).parent


def extracted(name="table.jsonl", texts=TEXTS, fields=FIELDS, model=None):
    """Writes documents and their table in the working directory."""
    qajax.extract(fields, write_documents(Path("docs"), texts), model=model or StandIn(), out=name)
    return Path(name)


def choose(review, key, *texts):
    """Saves the first place of each text as a cell's values, and returns the number that undoes that."""
    printed = review.document(review.entry(key))
    quotes = [Quote(text=text, start=printed.text.index(text)) for text in texts]
    return review.save(as_chosen(entry := review.entry(key), printed, quotes, False), stamp_of(entry))


def saved(table, key=SELLER):
    return next(each for each in read_table(table) if each.key == key)


def texts_of(entry):
    return [value.text for value in entry.cell.values]


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def script(code):
    """Returns a command that stands in for the one that learns."""
    start = (
        f"import json, sys; sys.path.append({str(TESTS)!r}); tell = lambda **news: print(json.dumps(news), flush=True)"
    )
    return [sys.executable, "-c", f"{start}\n{code}"]


def client(address):
    port, token = re.search(r"127\.0\.0\.1:(\d+)/#(\S+)", address).groups()

    def send(path, body=None, **headers):
        connection = HTTPConnection("127.0.0.1", int(port), timeout=60)
        headers = {name: value for name, value in ({"Authorization": f"Bearer {token}"} | headers).items() if value}
        connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
        with connection.getresponse() as response:
            content = response.read()
        is_json = response.headers["content-type"] == "application/json"
        return SimpleNamespace(
            status=response.status, headers=response.headers, body=json.loads(content) if is_json else content
        )

    return send


@contextmanager
def hosted(table, learning=()):
    stop = threading.Event()
    with mock.patch.object(hosting, "log", mock.Mock(logging.Logger)) as log, ThreadPoolExecutor(1) as thread:
        served = thread.submit(hosting.host, TableFile(table), 0, learning, False, stop.is_set)

        def close():
            stop.set()
            served.result(60)

        try:
            until(lambda: log.info.call_count > 1 or served.done())
            address = re.search(r"http\S+", log.info.call_args[0][0])[0]
            yield SimpleNamespace(address=address, send=client(address), close=close)
        finally:
            close()
