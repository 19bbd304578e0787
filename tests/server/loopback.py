"""Runs a real server on loopback, in a thread of this process."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace

from qajax.extraction.extractor import Extractor
from qajax.server import listening
from qajax.server.service import Service


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def running(reader, documents=None, token=None, max_queue=64, is_paused=False):
    """The model runs only while `gate` is set."""
    service, stop, gate = Service(Extractor(reader), documents), threading.Event(), threading.Event()
    step = service.step
    service.step = lambda timeout: gate.wait(timeout) and step(timeout)
    if not is_paused:
        gate.set()
    with listening.listen("127.0.0.1", 0) as listener, ThreadPoolExecutor(1) as thread:
        port, url = listener.getsockname()[1], listening.url_of(listener)

        def send(path, body=None, headers=None):
            connection = HTTPConnection("127.0.0.1", port, timeout=120)
            content = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, content, headers or {})
            with connection.getresponse() as response:
                return response.status, json.loads(response.read())

        served = thread.submit(listening.serve, service, listener, token, max_queue, stop.is_set)
        try:
            yield SimpleNamespace(
                send=send,
                port=port,
                url=url,
                stop=stop,
                gate=gate,
                served=served,
                listener=listener,
                service=service,
                batcher=service.batchers[0],
                batchers=service.batchers,
            )
        finally:
            stop.set()
            gate.set()
            served.result(120)
