"""A real server on loopback, in a thread of this process."""

import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from http.client import HTTPConnection
from types import SimpleNamespace

import huggingface_hub
import jax
import pytest
import toy

import qajax
from qajax.server import guards, listening
from qajax.server.batching import Batcher
from qajax.server.service import Service

WHAT, TEXT = "What does Flo sell?", "Shop 7 is open. Flo sells drums."
PAIR = {"question": WHAT, "context": TEXT}


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def running(reader, documents=None, token=None, max_queue=64, is_paused=False):
    """The model runs only while `gate` is set."""
    service, stop, gate = Service(reader, documents), threading.Event(), threading.Event()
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
                batcher=service.batchers[0],
                batchers=service.batchers,
            )
        finally:
            stop.set()
            gate.set()
            served.result(120)


@pytest.fixture(scope="module")
def reader(run, ranker_folder):
    return qajax.Reader.load(run.folder, precision="float32", ranker=ranker_folder)


@pytest.fixture(scope="module")
def server(reader):
    with running(reader, reader.index({"shops": "Ada sells boats.", "hours": "Shop 1 is open."})) as server:
        until(lambda: server.send("/health") == (200, {"status": "ready"}))
        yield server


def test_hugging_faces_client_gets_the_pipelines_answers(server, reader):
    client, qa = huggingface_hub.InferenceClient(model=server.url, token="unused"), qajax.pipeline(model=reader.model)
    assert asdict(client.question_answering(WHAT, TEXT)) == qa(PAIR)
    parameters = {"top_k": 3, "align_to_words": False, "handle_impossible_answer": True, "max_seq_len": 64}
    assert [*map(asdict, client.question_answering(WHAT, TEXT, **parameters))] == qa(PAIR, **parameters)
    with pytest.raises(huggingface_hub.errors.HfHubHTTPError, match="at most 64 tokens"):
        client.question_answering(WHAT, TEXT, max_seq_len=65)


def test_ask_gives_the_whole_answer_from_a_context_or_the_documents(server, reader):
    assert server.send("/ask", PAIR) == (200, json.loads(json.dumps(asdict(reader.ask(WHAT, TEXT)))))
    _, found = server.send("/ask", {"question": "What does Ada sell?", "top_k": 2})
    assert (found["answer"], found["source"], len(found["candidates"])) == ("boats", "shops", 2)
    assert server.send("/ask", {"question": WHAT, "context": ""})[1]["answer"] is None


def test_a_context_is_text_even_if_it_is_a_path_or_broken_unicode(server, tmp_path):
    (tmp_path / "secret.txt").write_text(TEXT)
    status, reply = server.send("/ask", {"question": WHAT, "context": str(tmp_path / "secret.txt")})
    assert (status, "drums" in str(reply)) == (200, False)
    _, found = server.send("/", {"inputs": {"question": WHAT, "context": "\ud83d"}})
    assert found["answer"] == "\ud83d"


def test_once_healthy_it_compiles_nothing(server, caplog):
    jax.config.update("jax_log_compiles", True)  # The context manager would cover only this thread.
    try:
        for words in (1, 30, 50, 400):
            body = {"inputs": PAIR | {"context": "shop " * words}, "parameters": {"max_seq_len": 61}}
            assert server.send("/", body)[0] == 200
        assert server.send("/ask", {"question": WHAT})[0] == 200
    finally:
        jax.config.update("jax_log_compiles", False)
    assert [message for message in caplog.messages if message.startswith("Compiling")] == []


def test_concurrent_requests_share_batches_and_get_their_own_answers(server, monkeypatch):
    bodies = [
        {"question": each.text, "context": each.context * (1 + n % 4)} for n, each in enumerate(toy.shop_questions(8))
    ]
    calls = [("/ask", body) if n % 2 else ("/", {"inputs": body}) for n, body in enumerate(bodies)]
    alone, shared, run = [server.send(*call)[1] for call in calls], [], server.batcher._run
    monkeypatch.setattr(server.batcher, "_batch_cost", 1.5)
    monkeypatch.setattr(server.batcher, "_run", lambda program, group: (shared.append(group), run(program, group)))
    server.gate.clear()
    time.sleep(0.1)
    with ThreadPoolExecutor(len(calls)) as threads:
        replies = [threads.submit(server.send, *call) for call in calls]
        until(lambda: len(server.batcher._requests) + len(shared) >= len(calls))
        server.gate.set()
    assert max(len({each.request for each in group}) for group in shared) > 1
    for expected, (_, found) in zip(alone, (reply.result() for reply in replies), strict=True):
        assert found | {"candidates": 0} == pytest.approx(expected | {"candidates": 0}, abs=1e-4)


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/", b"{'inputs': 1}", 400, "line 1, column 2: not valid JSON"),
        ("/", b"", 400, "not valid JSON"),
        ("/", b"[1]", 400, "must be a JSON object"),
        ("/", b"[" * 100_000, 400, "nested too deeply"),
        ("/ask", '{"question": "café"}'.encode("cp1252"), 400, "not valid UTF-8"),
        ("/", {"inputs": {"question": WHAT}}, 422, "inputs.context is required"),
        ("/", {"inputs": PAIR, "parameters": {"topk": 2}}, 422, "Did you mean 'parameters.top_k'"),
        ("/", {"inputs": PAIR, "parameters": {"top_k": 101}}, 422, "less than or equal to 100"),
        ("/", {"inputs": PAIR, "model": "other"}, 422, "unknown key 'model'"),
        ("/ask", {"question": WHAT, "path": "notes.txt"}, 422, "unknown key 'path'"),
        ("/ask", {"question": " "}, 422, "some text in it"),
        ("/ask", {"question": "shop " * 12 + WHAT}, 422, "limit of 12 tokens"),
        ("/ask", {"question": WHAT, "context": "x" * 10**6}, 413, "1,000,000 bytes"),
        ("/ask", iter([b" " * 10**6, b"{}"]), 413, "1,000,000 bytes"),
        ("/", {"inputs": PAIR | {"context": "shop " * 3000}, "parameters": {"doc_stride": 39}}, 413, "2,961 windows"),
        ("/other", PAIR, 404, "Not Found"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_told_its_cause(server, path, body, status, cause):
    found, reply = server.send(path, body)
    assert (found, cause in reply["error"]) == (status, True), reply


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_as_windows_saves_it(server, encoding):
    assert server.send("/ask", json.dumps(PAIR).encode(encoding))[1]["answer"] == "drums"


def test_a_client_that_closes_after_sending_still_hears_that_its_body_is_too_large(server):
    assert server.send("/ask", b" " * 20_000_000, {"Connection": "close"})[0] == 413


def test_the_work_of_a_client_that_has_gone_is_dropped(server, monkeypatch):
    batches = []
    monkeypatch.setattr(server.batcher, "_run", lambda *batch: (batches.append(batch), time.sleep(0.01)))
    connection = HTTPConnection("127.0.0.1", server.port)
    connection.request("POST", "/ask", json.dumps(PAIR))
    until(lambda: batches)
    connection.close()
    until(lambda: not server.batcher._requests)


def test_a_stalled_body_is_given_up(server, monkeypatch):
    monkeypatch.setattr(guards, "_BODY_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(b"POST /ask HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert connection.recv(12) == b"HTTP/1.1 408"


@pytest.mark.parametrize(("host", "status"), [("localhost:80", 200), ("[::1]:80", 200), ("pages.example", 403)])
def test_a_local_server_without_a_token_answers_only_to_local_names(server, host, status):
    assert server.send("/ask", PAIR, {"Host": host})[0] == status


def test_the_openapi_description_has_every_body(server):
    _, description = server.send("/openapi.json")
    assert set(description["paths"]) == {"/", "/ask", "/health"}
    named = {part.partition('"')[0] for part in json.dumps(description).split("#/components/schemas/")[1:]}
    assert (
        {"InferenceRequest", "AskRequest", "Answer", "ScoredAnswer"} <= named <= {*description["components"]["schemas"]}
    )


def test_a_failed_batch_fails_only_its_requests(server, reader, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(reader.predictor, "run", lambda *_: 1 / 0)
        assert server.send("/ask", PAIR) == (500, {"error": "The server failed. Its log has the cause."})
    assert server.send("/ask", PAIR)[0] == 200


def test_a_token_guards_questions_but_not_health(reader):
    with running(reader, token="s3cret") as server:
        for header in (
            {},
            {"Authorization": "Bearer s3cre"},
            {"Authorization": "Bearer é"},
            {"Authorization": "s3cret"},
        ):
            assert [server.send(path, PAIR, header)[0] for path in ("/", "/ask")] == [401, 401]
        assert server.send("/health")[0] != 401
        assert huggingface_hub.InferenceClient(server.url, token="s3cret").question_answering(WHAT, TEXT).start == 26
        reply = server.send("/ask", {"question": WHAT}, {"Authorization": "Bearer s3cret", "Host": "qa.example"})
        assert reply == (422, {"error": "context is required, because this server was started without documents."})


def test_a_full_queue_refuses_at_once_and_a_stop_finishes_what_is_in_flight(reader):
    with ThreadPoolExecutor(2) as threads, running(reader, max_queue=2, is_paused=True) as server:
        assert server.send("/health")[0] == 503
        replies = [threads.submit(server.send, "/ask", PAIR) for _ in range(2)]
        until(lambda: len(server.batcher._requests) == 2)
        assert server.send("/ask", PAIR)[0] == 503
        server.stop.set()
        time.sleep(0.5)
        assert not any(reply.done() for reply in replies)
    assert [reply.result()[1]["answer"] for reply in replies] == ["drums", "drums"]


@pytest.mark.slow
def test_a_recurrent_reader_takes_a_question_past_its_own_limit(word_runs):
    with running(qajax.Reader.load(word_runs("bidaf").folder)) as server:
        body = {"inputs": PAIR | {"question": "shop " * 12 + WHAT}, "parameters": {"max_question_len": 20}}
        assert server.send("/", body)[0] == 200


@pytest.mark.parametrize(("option", "cause"), [("--token=", "not empty"), ("--port={port}", "already in use")])
def test_the_command_refuses_before_it_loads_a_model(cli, server, option, cause):
    outcome = cli("serve", "./no/such/model", option.format(port=server.port))
    assert (outcome.status, cause in outcome.err) == (2, True)


@pytest.mark.slow
def test_an_ensemble_shares_batches_in_each_of_its_members(run, word_runs, monkeypatch):
    reader = qajax.Reader.load([run.folder, word_runs("bidaf").folder], precision="float32")
    qa, bodies = (
        qajax.pipeline(model=reader.model),
        [{"question": q.text, "context": q.context} for q in toy.shop_questions(4)],
    )
    calls = [("/ask", body) for body in bodies] + [("/", {"inputs": body}) for body in bodies]
    expected = [asdict(reader.ask(*body.values())) for body in bodies] + qa(bodies)
    with running(reader, is_paused=True) as server, ThreadPoolExecutor(len(calls)) as threads:
        sizes, run_batch = {batcher: [] for batcher in server.batchers}, Batcher._run

        def counted(batcher, program, group):
            sizes[batcher].append(len({each.request for each in group}))
            time.sleep(0.2)  # The last batch's requests reach the next member meanwhile.
            run_batch(batcher, program, group)

        monkeypatch.setattr(Batcher, "_run", counted)
        for batcher in server.batchers:
            assert server.send("/health")[0] == 503
            batcher._cold.clear()
            batcher._batch_cost = 1.0
        assert server.send("/health")[0] == 200
        pending = threads.map(lambda call: server.send(*call)[1], calls)
        until(lambda: len(server.batcher._requests) == len(calls))
        server.gate.set()
        replies = list(pending)
    assert [max(each) > 1 for each in sizes.values()] == [True, True]
    for found, alone in zip(replies, expected, strict=True):
        assert found | {"candidates": 0} == pytest.approx(alone | {"candidates": 0}, abs=1e-4)
