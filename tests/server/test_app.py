"""A real server on loopback, in a thread of this process."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from http.client import HTTPConnection

import huggingface_hub
import jax
import pytest
import toy
from server.loopback import running, until

import qajax
from qajax.data.tokenizers.subwords import SubwordTokenizer
from qajax.documents.document import Document
from qajax.extraction.extractor import Extractor
from qajax.extraction.fields import Field
from qajax.retrieval import choice
from qajax.retrieval.ranker import Ranker
from qajax.server import batching, connections, guards, listening, sizes
from qajax.server.batching import AbandonedError, Batcher
from qajax.server.bodies import AskRequest, ExtractRequest, InferenceRequest
from qajax.server.service import Service
from qajax.tasks.span_qa import decoding, probabilities

WHAT, TEXT = "What does Flo sell?", "Shop 7 is open. Flo sells drums."
PAIR = {"question": WHAT, "context": TEXT}
DOCUMENTS = {"shops": "Ada sells boats.", "hours": "Shop 1 is open."}
FIELDS = [{"name": "Goods", "question": WHAT, "type": "value"}, {"name": "Cause", "question": "Why does Flo sell?"}]
SHOPS = "\n\n".join(f"Shop {number} is open. " * 24 for number in range(101))


def flat(answer):
    return {key: value for key, value in answer.items() if key not in ("candidates", "skipped")}


def as_json(instances):
    return json.loads(json.dumps([*map(asdict, instances)]))


@pytest.fixture(scope="module")
def reader(run, ranker_folder):
    return qajax.Reader.load(run.folder, precision="float32", ranker=ranker_folder)


@pytest.fixture(scope="module")
def server(reader):
    with running(reader, reader.index(DOCUMENTS)) as server:
        until(lambda: server.send("/health") == (200, {"status": "ready"}))
        yield server


def test_hugging_faces_client_gets_the_pipelines_answers(server, reader):
    client, qa = huggingface_hub.InferenceClient(model=server.url, token="unused"), qajax.pipeline(model=reader.model)
    assert asdict(client.question_answering(WHAT, TEXT)) == qa(PAIR)
    parameters = {"top_k": 3, "align_to_words": False, "handle_impossible_answer": True, "max_seq_len": 64}
    assert [*map(asdict, client.question_answering(WHAT, TEXT, **parameters))] == qa(PAIR, **parameters)
    with pytest.raises(huggingface_hub.errors.HfHubHTTPError, match="at most 64 tokens"):
        client.question_answering(WHAT, TEXT, max_seq_len=65)


def test_the_body_of_older_clients_is_understood(server):
    """Releases 0.17 to 0.25 of huggingface_hub send this."""
    assert server.send("/", PAIR) == server.send("/", {"inputs": PAIR})
    assert len(server.send("/", PAIR | {"parameters": {"top_k": 2, "align_to_words": False}})[1]) == 2


def test_ask_lists_a_file_that_the_server_could_not_read(reader, tmp_path):
    (tmp_path / "shop.txt").write_text(TEXT)
    (tmp_path / "scan.pdf").write_bytes(b"%PDF-1.4 cut short")
    with running(reader, reader.index(tmp_path)) as server:
        found, own = (server.send("/ask", body)[1] for body in ({"question": WHAT}, PAIR))
        _, each = server.send("/ask", {"question": WHAT, "per_document": True})
        _, table = server.send("/extract", {"fields": FIELDS, "source": str(tmp_path / "scan.pdf")})
    (skipped,) = found["skipped"]
    assert (found["answer"], skipped["source"], skipped["page"]) == ("drums", str(tmp_path / "scan.pdf"), None)
    assert ("PDF" in skipped["cause"], own["skipped"]) == (True, [])
    assert [(answer["answer"], answer["skipped"]) for answer in each["answers"]] == [("drums", []), (None, [skipped])]
    assert [(cell["status"], cell["cause"]) for cell in table["cells"]] == [("unreadable", skipped["cause"])] * 2


def test_ask_gives_an_answer_for_each_document_within_a_limit(server, reader, monkeypatch):
    body = {"question": "What does Ada sell?", "per_document": True, "top_k": 2}
    expected = as_json(reader.ask_documents(body["question"], DOCUMENTS, top_k=2))
    assert server.send("/ask", body) == (200, {"answers": expected})
    monkeypatch.setattr(sizes, "MOST_PASSAGES_IN_ALL", 4)
    assert [server.send("/ask", body | {"passages": count})[0] for count in (2, 3)] == [200, 413]


def test_extract_gives_the_extractors_cells_from_a_context_or_a_document(server, reader):
    extractor, fields = Extractor(reader), [Field(**each) for each in FIELDS]
    for given, document in (
        ({"context": TEXT}, Document(TEXT)),
        ({"source": "shops"}, Document(DOCUMENTS["shops"], "shops")),
    ):
        expected = as_json(extractor.cells(fields, document))
        assert server.send("/extract", {"fields": FIELDS} | given) == (200, {"cells": expected})
    goods = server.send("/extract", {"fields": FIELDS, "context": TEXT})[1]["cells"][0]
    assert (goods["field"], goods["values"][0]["text"]) == ("Goods", "drums")


def test_extract_fills_the_learned_fields_unless_it_is_given_others(server, monkeypatch):
    monkeypatch.setattr(server.service._extractor, "fields", [Field("Learned", WHAT)])
    replies = [server.send("/extract", {"context": TEXT} | given)[1] for given in ({}, {"fields": FIELDS})]
    assert [[cell["field"] for cell in reply["cells"]] for reply in replies] == [["Learned"], ["Goods", "Cause"]]


def test_extract_reads_no_file_that_a_request_names_and_takes_any_text(server, tmp_path):
    (path := tmp_path / "secret.txt").write_text(TEXT)
    status, reply = server.send("/extract", {"fields": FIELDS, "source": str(path)})
    assert (status, reply["error"].endswith("documents, which are shops, hours.")) == (422, True)
    assert server.send("/extract", {"fields": str(path), "context": TEXT})[0] == 422
    for context in (str(path), "", "\ud83d"):
        status, reply = server.send("/extract", {"fields": FIELDS, "context": context})
        assert (status, len(reply["cells"]), "drums" in str(reply)) == (200, 2, False)


def test_both_routes_read_a_question_whole_or_refuse_it_alike(server, reader):
    longest = reader.model.config.windows.longest_question
    fitting, too_long = (PAIR | {"question": "shop " * count} for count in (longest, longest + 1))
    assert (server.send("/ask", fitting)[0], server.send("/", {"inputs": fitting})[0]) == (200, 200)
    status, reply = server.send("/ask", too_long)
    assert (status, f"limit is {longest} tokens" in reply["error"]) == (422, True)
    assert server.send("/", {"inputs": too_long}) == (status, reply)
    assert server.send("/", {"inputs": too_long, "parameters": {"max_question_len": 5}})[0] == 200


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
        assert server.send("/extract", {"fields": FIELDS, "context": SHOPS[:3000]})[0] == 200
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
        assert flat(found) == pytest.approx(flat(expected), abs=1e-4)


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
        ("/", {"question": WHAT}, 422, "inputs.context is required"),
        ("/", {"inputs": PAIR, "parameters": dict.fromkeys(map(str, range(70_000)), 0)}, 413, "70,004 keys"),
        ("/ask", {"question": WHAT, "context": "x" * 10**6}, 413, "1,000,000 bytes"),
        ("/ask", iter([b" " * 10**6, b"{}"]), 413, "1,000,000 bytes"),
        ("/extract", {"context": TEXT}, 422, "has learned none"),
        ("/extract", {"fields": FIELDS}, 422, "either context or source"),
        ("/extract", {"fields": FIELDS, "context": TEXT, "source": "shops"}, 422, "either context or source"),
        ("/extract", {"fields": [FIELDS[0] | {"type": "colour"}], "context": TEXT}, 422, "fields.0.type"),
        ("/extract", {"fields": [{"name": "a", "question": "shop " * 99}], "context": TEXT}, 422, "tokens"),
        ("/extract", {"fields": [1] * 300_000, "context": TEXT}, 422, "at most 100 items"),
        ("/extract", {"fields": [dict.fromkeys(map(str, range(600)), 0)]}, 413, "601 keys"),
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


def counting(monkeypatch, owner, name):
    """Returns a list that gains the arguments of each call."""
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: (calls.append(arguments), function(*arguments))[1])
    return calls


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/", {"inputs": PAIR | {"context": "shop " * 190_000}, "parameters": {"doc_stride": 39}}),
        ("/", {"inputs": PAIR | {"context": "." * 990_000}}),
        ("/", {"inputs": {"question": "." * 240_000, "context": "." * 740_000}, "parameters": {"max_question_len": 9}}),
        ("/ask", {"question": WHAT, "context": "\n\n".join(["." * 1500] * 600), "passages": 100}),
        ("/ask", {"question": WHAT, "context": "\n\n".join([SHOPS, *["." * 1500] * 60]), "passages": 100}),
    ],
    ids=["stride", "dense", "question", "passages", "later passages"],
)
def test_too_many_windows_are_refused_before_most_of_the_text_is_tokenized(server, monkeypatch, path, body):
    counted, encoded = (counting(monkeypatch, SubwordTokenizer, name) for name in ("word_numbers", "encode"))
    status, reply = server.send(path, body)
    assert (status, "more than 2,000 windows" in reply["error"], encoded) == (413, True, [])
    assert sum(len(text) for _, text in counted) < 80_000


@pytest.mark.parametrize(("limit", "most"), [("MOST_WINDOWS", 21), ("MOST_TOKENS", 60)])
def test_the_limits_on_a_context_are_exact(server, monkeypatch, limit, most):
    """A window has room for 40 tokens, and each further token makes another window."""
    monkeypatch.setattr(sizes, limit, most)
    bodies = [{"inputs": PAIR | {"context": "shop " * count}, "parameters": {"doc_stride": 39}} for count in (60, 61)]
    assert [server.send("/", body)[0] for body in bodies] == [200, 413]


def test_ask_counts_only_what_it_could_read_of_a_context(server, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_WINDOWS", 30)
    assert [server.send("/ask", PAIR | {"context": SHOPS, "passages": count})[0] for count in (3, 100)] == [200, 413]


def test_a_body_in_very_many_chunks_is_refused_but_a_connections_requests_do_not_add_up(server, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CHUNKS", 100)
    connection, statuses = HTTPConnection("127.0.0.1", server.port, timeout=120), []
    for length in (100, 100, 101):
        chunks = "".join(f"1\r\n{character}\r\n" for character in json.dumps(PAIR).ljust(length))
        connection.request("POST", "/ask", f"{chunks}0\r\n\r\n", {"Transfer-Encoding": "chunked"})
        response = connection.getresponse()
        statuses.append((response.status, json.load(response).get("error")))
    assert statuses == [(200, None), (200, None), (413, "The body comes in more than 100 chunks. Send larger ones.")]


def test_a_short_request_is_answered_while_a_long_one_is_ranked(reader, monkeypatch):
    monkeypatch.setattr(batching, "_TURN_SECONDS", 0)
    service, ranked = Service(Extractor(reader)), counting(monkeypatch, Ranker, "_scores")
    (batcher,) = service.batchers
    batcher._cold.clear()
    batcher._batch_cost = 1.0
    with ThreadPoolExecutor(2) as threads:
        try:
            threads.submit(service.ask, AskRequest(question=WHAT, context=SHOPS, passages=100), bool)
            until(lambda: batcher._calls)
            short = threads.submit(service.ask, AskRequest(**PAIR), bool)
            until(lambda: batcher._requests)
            service.step(0)
            assert (short.result(120)["answer"], len(ranked)) == ("drums", 2)
        finally:
            service.close()


@pytest.mark.parametrize(
    ("route", "owner", "name"),
    [
        ("infer", SubwordTokenizer, "word_numbers"),
        ("ask", Ranker, "_scores"),
        ("ask", Batcher, "_run"),
        ("extract", Batcher, "_run"),
        ("ask", decoding, "_best_spans"),
        ("infer", probabilities, "_window_spans"),
    ],
    ids=["counting", "ranking", "reading", "extracting", "decoding", "decoding as the pipeline"],
)
def test_every_stage_stops_once_its_client_has_gone(server, monkeypatch, route, owner, name):
    calls, pair = counting(monkeypatch, owner, name), PAIR | {"context": SHOPS}
    request = {
        "ask": AskRequest(**pair, passages=20),
        "infer": InferenceRequest(inputs=pair),
        "extract": ExtractRequest(
            fields=[{"name": f"{n}", "question": f"{WHAT} {n}"} for n in range(9)], context=SHOPS
        ),
    }[route]
    with pytest.raises(AbandonedError):
        getattr(server.service, route)(request, lambda: len(calls) >= 2)
    assert len(calls) == 2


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


def stalled_client(port, habit):
    connection = socket.socket()
    connection.settimeout(120)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
    connection.connect(("127.0.0.1", port))
    if habit == "stops in the head":
        connection.sendall(b"POST /ask HT")
    elif habit == "stops in the body":
        connection.sendall(b"POST /ask HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
    elif habit == "never reads":
        connection.sendall(b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n" * 200)
    return connection


@pytest.mark.parametrize("habit", ["stops in the body", "never reads"])
def test_a_stalled_client_does_not_block_a_stop_and_a_request_in_flight_still_finishes(reader, monkeypatch, habit):
    monkeypatch.setattr(guards, "_BODY_SECONDS", 1e6)
    monkeypatch.setattr(connections, "_MOST_WAITING_TICKS", 1e9)
    monkeypatch.setattr(connections, "_TICK_SECONDS", 0.02)
    opened, ticks = (counting(monkeypatch, connections.Connection, name) for name in ("connection_made", "_tick"))
    with ThreadPoolExecutor(1) as thread, running(reader, is_paused=True) as server:
        reply = thread.submit(server.send, "/ask", PAIR)
        until(lambda: server.batcher._requests)
        server.listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1024)
        with stalled_client(server.port, habit):
            until(lambda: len(opened) == 2)
            waiting, stalled = (connection for connection, _ in opened)
            until(lambda: stalled.cycle and (habit != "never reads" or stalled.flow.write_paused))
            server.stop.set()
            until(lambda: stalled not in stalled.connections)
            ticks.clear()
            until(lambda: ticks.count((waiting,)) > 10)
            server.gate.set()
            server.served.result(120)
    assert reply.result()[1]["answer"] == "drums"


def test_a_stop_waits_for_a_client_that_sends_slowly(reader, monkeypatch):
    monkeypatch.setattr(connections, "_TICK_SECONDS", 1e6)  # This test makes the ticks itself.
    received, body = counting(monkeypatch, connections.Connection, "data_received"), json.dumps(PAIR).encode()
    with running(reader) as server:
        client = HTTPConnection("127.0.0.1", server.port, timeout=120)
        client.request("POST", "/ask", headers={"Content-Length": len(body)})
        until(lambda: received)
        server.stop.set()
        until(lambda: received[0][0]._is_stopping)
        connection = received[0][0]
        for sent in range(10):
            client.send(body[sent : sent + 1])
            until(lambda sent=sent: len(received) == sent + 2 and not connection._silent_ticks)
            for _ in range(3):
                connection.loop.call_soon_threadsafe(connection._tick)
            until(lambda: connection._silent_ticks == 3)
        client.send(body[10:])
        assert json.load(client.getresponse())["answer"] == "drums"


@pytest.mark.parametrize("habit", ["is silent", "stops in the head"])
def test_a_client_cannot_keep_a_running_server_waiting_for_ever(server, monkeypatch, habit):
    monkeypatch.setattr(connections, "_TICK_SECONDS", 0.005)
    opened = counting(monkeypatch, connections.Connection, "connection_made")
    with stalled_client(server.port, habit):
        until(lambda: opened and opened[0][0].transport and opened[0][0].transport.is_closing())


@pytest.mark.parametrize(
    ("origin", "status"),
    [("http://localhost:5173", 200), ("http://[::1]", 200), ("https://pages.example", 403), ("null", 403)],
)
def test_a_local_server_without_a_token_answers_only_to_local_pages(server, origin, status):
    assert server.send("/ask", PAIR, {"Origin": origin})[0] == status


@pytest.mark.parametrize(("host", "status"), [("localhost:80", 200), ("[::1]:80", 200), ("pages.example", 403)])
def test_a_local_server_without_a_token_answers_only_to_local_names(server, host, status):
    assert server.send("/ask", PAIR, {"Host": host})[0] == status


def test_the_openapi_description_has_every_body(server):
    _, description = server.send("/openapi.json")
    assert set(description["paths"]) == {"/", "/ask", "/extract", "/health", "/metrics"}
    named = {part.partition('"')[0] for part in json.dumps(description).split("#/components/schemas/")[1:]}
    assert (
        {
            "InferenceRequest",
            "AskRequest",
            "ExtractRequest",
            "RequestedField",
            "Answer",
            "Cell",
            "Skipped",
            "ScoredAnswer",
        }
        <= named
        <= {*description["components"]["schemas"]}
    )


def test_a_failed_batch_fails_only_its_requests(server, reader, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(reader.predictor.runner, "launch", lambda *_: 1 / 0)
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
            assert [server.send(path, PAIR, header)[0] for path in ("/", "/ask", "/extract")] == [401] * 3
        assert server.send("/health")[0] != 401
        assert huggingface_hub.InferenceClient(server.url, token="s3cret").question_answering(WHAT, TEXT).start == 26
        reply = server.send("/ask", {"question": WHAT}, {"Authorization": "Bearer s3cret", "Host": "qa.example"})
        assert reply == (422, {"error": "context is required, because this server was started without documents."})


def test_a_full_queue_refuses_at_once_and_a_stop_finishes_what_is_in_flight(reader):
    with ThreadPoolExecutor(2) as threads, running(reader, max_queue=2, is_paused=True) as server:
        assert server.send("/health")[0] == 503
        replies = [threads.submit(server.send, "/ask", PAIR) for _ in range(2)]
        until(lambda: len(server.batcher._requests) == 2)
        assert server.send("/ask", PAIR)[0] == server.send("/extract", {"fields": FIELDS, "context": TEXT})[0] == 503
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


def test_the_command_fails_at_its_start_if_the_ranker_cannot_be_fetched(cli, run, monkeypatch):
    def offline(name, *_):
        raise qajax.QajaxError(f"{name}: there is no network.")

    monkeypatch.delenv("QAJAX_RANKER")
    monkeypatch.setattr(choice, "Ranker", offline)
    monkeypatch.setattr(listening, "serve", lambda *_: None)
    failed, without = (cli("serve", run.folder, "--port=0", *option) for option in ([], ["--ranker=none"]))
    assert (failed.status, "--ranker none" in failed.err, without.status) == (2, True, 0)


def test_the_commands_options_reach_the_reader_that_extracts(cli, run, monkeypatch):
    services = []
    monkeypatch.setattr(listening, "serve", lambda service, *_: services.append(service))
    assert cli("serve", run.folder, "--port=0", "--threshold=7", "--with", run.folder).status == 0
    reader = services[0]._extractor.reader
    assert (reader.threshold, [each.runner for each in reader.predictor.members]) == (7, services[0].batchers)
    assert len(services[0].batchers) == 2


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
        assert flat(found) == pytest.approx(flat(alone), abs=1e-4)
