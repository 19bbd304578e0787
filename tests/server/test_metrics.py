"""What Prometheus reads from a real server, compared with the requests that were made."""

import json
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest
from prometheus_client import REGISTRY
from prometheus_client.parser import text_string_to_metric_families
from server.loopback import running, until

import qajax
from qajax.server import connections

WHAT = "What does Flo sell?"
PAIR, EMPTY = ({"question": WHAT, "context": text} for text in ("Shop 7 is open. Flo sells drums.", ""))
SENTINEL = "zq7sentinel"


def fetch(server, method, path, body=None, headers=None):
    connection = HTTPConnection("127.0.0.1", server.port, timeout=120)
    connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers or {})
    with connection.getresponse() as response:
        return response.status, response.read().decode(), response.headers


def scrape(server, headers=None):
    """Returns the samples by their name, and then by the values of their labels."""
    status, text, reply_headers = fetch(server, "GET", "/metrics", headers=headers)
    assert (status, reply_headers["Content-Type"]) == (200, "text/plain; version=0.0.4; charset=utf-8")
    samples = {}
    for sample in (each for family in text_string_to_metric_families(text) for each in family.samples):
        samples.setdefault(sample.name, Counter())[tuple(v for _, v in sorted(sample.labels.items()))] = sample.value
    return samples


def requests(server, headers=None):
    """Returns the counts that are not zero, without the successful scrapes."""
    counts = scrape(server, headers)["qajax_requests_total"]
    del counts["/metrics", "200"]
    return +counts


@pytest.fixture(scope="module")
def reader(run):
    return qajax.Reader.load(run.folder, precision="float32", ranker=None)


def test_each_request_is_counted_and_timed_under_its_route_and_status(reader, monkeypatch):
    calls = [
        ("POST", "/ask", PAIR, {}, "/ask", 200),
        ("POST", "/ask?page=2", PAIR, {}, "/ask", 200),
        ("POST", "/", PAIR, {}, "/", 200),
        ("POST", "/", b"[1]", {}, "/", 400),
        ("POST", "/ask", PAIR, {"Host": "pages.example"}, "/ask", 403),
        ("GET", "/metrics", None, {"Host": "pages.example"}, "/metrics", 403),
        ("GET", "/metrics", None, {"Origin": "https://pages.example"}, "/metrics", 403),
        ("POST", "/ask", dict.fromkeys(map(str, range(600)), 0), {}, "/ask", 413),
        ("POST", "/extract", {}, {}, "/extract", 422),
        ("POST", "/asks", PAIR, {}, "other", 404),
        ("GET", "/ask", None, {}, "other", 405),
        ("GET", "/", None, {}, "other", 307),
    ]
    with running(reader) as server:
        assert [fetch(server, *call[:4])[0] for call in calls] == [call[5] for call in calls]
        monkeypatch.setattr(server.service, "ask", lambda *_: 1 / 0)
        assert server.send("/ask", PAIR)[0] == 500
        samples, counts = scrape(server), requests(server)
    made = [(route, str(status)) for *_, route, status in calls] + [("/ask", "500")]
    assert counts == Counter(made)
    assert samples["qajax_request_duration_seconds_count"] == Counter((route,) for route, _ in made)
    assert {"0.01", "60.0"} < {bound for bound, _ in samples["qajax_request_duration_seconds_bucket"]}
    assert samples["qajax_requests_in_progress"][()] == 0


def test_answers_and_cells_are_counted_by_outcome(reader, tmp_path):
    (tmp_path / "shop.txt").write_text(PAIR["context"])
    (tmp_path / "scan.pdf").write_bytes(b"%PDF-1.4 cut short")
    fields = [{"name": name, "question": WHAT, "type": "value"} for name in ("Goods", "Wares")]
    blank = {"inputs": PAIR | {"context": " "}, "parameters": {"handle_impossible_answer": True}}
    with running(reader, reader.index(tmp_path)) as server:
        assert [server.send("/ask", body)[1]["answer"] for body in (PAIR, PAIR, EMPTY)] == ["drums", "drums", None]
        each = server.send("/ask", {"question": WHAT, "per_document": True})[1]["answers"]
        assert [answer["answer"] for answer in each] == ["drums", None]
        assert [server.send("/", body)[1]["answer"] for body in (PAIR, blank)] == ["drums.", ""]
        assert len(server.send("/", PAIR | {"parameters": {"top_k": 3, "align_to_words": False}})[1]) == 3
        texts = [{"context": PAIR["context"]}, {"context": ""}, {"source": str(tmp_path / "scan.pdf")}]
        cells = [cell for text in texts for cell in server.send("/extract", {"fields": fields} | text)[1]["cells"]]
        samples = scrape(server)
    assert samples["qajax_answers_total"] == {
        ("answered", "/ask"): 3,
        ("declined", "/ask"): 2,
        ("answered", "/"): 2,
        ("declined", "/"): 1,
    }
    assert samples["qajax_cells_total"] == Counter((cell["status"],) for cell in cells)
    assert {cell["status"] for cell in cells} == {"found", "absent", "unreadable"}


def test_a_full_queue_is_reported_while_it_is_full_and_readiness_once_it_comes(reader):
    gauges = ("qajax_requests_in_progress", "qajax_queue_limit", "qajax_ready")
    with ThreadPoolExecutor(2) as threads, running(reader, max_queue=2, is_paused=True) as server:
        replies = [threads.submit(server.send, "/ask", PAIR) for _ in range(2)]
        until(lambda: len(server.batcher._requests) == 2)
        assert server.send("/ask", PAIR)[0] == server.send("/health")[0] == 503
        assert [scrape(server)[name][()] for name in gauges] == [2, 2, 0]
        server.gate.set()
        assert [reply.result()[0] for reply in replies] == [200, 200]
        until(lambda: server.service.is_warm)
        assert [scrape(server)[name][()] for name in gauges] == [0, 2, 1]
        assert requests(server) == {("/ask", "200"): 2, ("/ask", "503"): 1, ("/health", "503"): 1}


@pytest.mark.parametrize("unsent", [0, 5], ids=["waiting", "sending"])
def test_a_client_that_leaves_is_not_counted_as_a_failure_of_the_server(reader, monkeypatch, unsent):
    body = json.dumps(PAIR)
    with running(reader) as server:
        monkeypatch.setattr(server.batcher, "_choose", lambda: None)  # The question then waits until it is dropped.
        connection = HTTPConnection("127.0.0.1", server.port)
        connection.request("POST", "/ask", body, {"Content-Length": len(body) + unsent})
        until(lambda: unsent or server.batcher._requests)
        connection.close()
        until(lambda: requests(server))
        assert (requests(server), scrape(server)["qajax_requests_in_progress"][()]) == ({("/ask", "499"): 1}, 0)


def test_what_the_connection_refuses_is_counted_once_with_the_status_that_was_sent(reader, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CHUNKS", 3)
    head = b"POST /ask HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"
    with running(reader, is_paused=True) as server:
        for sent, status in ((b"hello\r\n\r\n", b"400"), (head + b"x\r\n", b"400"), (head + b"1\r\n \r\n" * 4, b"413")):
            with socket.create_connection(("127.0.0.1", server.port), 120) as connection:
                connection.sendall(sent)
                assert connection.recv(12)[-3:] == status
        until(lambda: requests(server).total() >= 3)
        assert requests(server) == {("other", "400"): 1, ("/ask", "400"): 1, ("/ask", "413"): 1}


def test_a_token_guards_the_metrics(reader):
    with running(reader, token="s3cret", is_paused=True) as server:
        for headers in ({}, {"Authorization": "Bearer other"}):
            status, text, _ = fetch(server, "GET", "/metrics", headers=headers)
            assert (status, "qajax_" in text) == (401, False)
        assert server.send("/ask", PAIR)[0] == 401
        counts = requests(server, {"Authorization": "Bearer s3cret", "Host": "qa.example"})
    assert counts == {("/metrics", "401"): 2, ("/ask", "401"): 1}


def test_no_text_of_a_client_or_a_document_is_reported_or_adds_a_series(reader):
    words, series = [f"{SENTINEL}{number}" for number in range(4)], []
    with running(reader, reader.index({word: f"Flo sells {word}." for word in words})) as server:
        scrape(server)
        for word in words:
            fields = [{"name": word, "question": f"{WHAT} {word}"}]
            calls = [
                ("GET", f"/{word}", None, {}, 404),
                ("POST", f"/ask/{word}", PAIR, {}, 404),
                ("GET", f"/metrics?{word}={word}", None, {word: word, "Accept": word, "User-Agent": word}, 200),
                (word.upper(), "/ask", PAIR, {}, 405),
                ("POST", "/ask", PAIR, {"Host": word}, 403),
                ("POST", "/ask", PAIR, {"Origin": f"https://{word}"}, 403),
                ("POST", "/ask", PAIR | {word: word}, {}, 422),
                ("POST", "/ask", {"question": f"{WHAT} {word}"}, {"Authorization": f"Bearer {word}"}, 200),
                ("POST", "/", {"question": word, "context": word}, {}, 200),
                ("POST", "/extract", {"fields": fields, "source": word}, {}, 200),
                ("POST", "/extract", {"fields": fields, "source": f"no {word}"}, {}, 422),
            ]
            assert [fetch(server, *call[:4])[0] for call in calls] == [call[4] for call in calls]
            series.append({(name, labels) for name, values in scrape(server).items() for labels in values})
        assert SENTINEL not in fetch(server, "GET", "/metrics")[1].lower()
    assert series[0] == series[-1]


def test_two_servers_in_one_process_count_apart_and_describe_the_process(reader):
    with running(reader, max_queue=3, is_paused=True) as first, running(reader, is_paused=True) as second:
        assert first.send("/ask", {})[0] == 422
        assert (requests(first), requests(second)) == ({("/ask", "422"): 1}, {})
        samples = scrape(first)
    assert (samples["qajax_queue_limit"], samples["qajax_build_info"]) == ({(): 3}, {(qajax.__version__,): 1})
    assert ("/ask", "500") in samples["qajax_requests_total"]
    process = {sample.name for family in REGISTRY.collect() for sample in family.samples if "python" not in sample.name}
    # The library's global registry has only its own metrics of the process, and those only on Linux.
    assert process == {name for name in samples if name.startswith("process_")}
