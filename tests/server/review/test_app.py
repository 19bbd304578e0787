import os
import re
import signal
import socket
import stat
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from invoices import FIELDS, invoice
from reviewer import client, extracted, hosted, saved, script, texts_of, until
from stand_in import TEXTS

from qajax.extraction.tables import read_table

CELL = {"source": "docs/a.txt", "field": "Seller"}
BODIES = {
    "table": {"since": 0},
    "cell": CELL,
    "save": CELL | {"stamp": "", "quotes": []},
    "undo": {"number": 0},
    "learn": {"action": "start"},
    "download": {"ending": ".csv"},
}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def send():
    with hosted(extracted()) as server:
        yield server.send


def save(send, *texts, cell=CELL):
    opened = send("/api/cell", cell).body
    quotes = [{"text": text, "start": opened["document"]["text"].index(text)} for text in texts]
    return send("/api/save", cell | {"stamp": opened["stamp"], "version": opened["version"], "quotes": quotes})


def lesson_of(send):
    send("/api/learn", {"action": "start"})
    until(lambda: send("/api/table", {"since": 0}).body["lesson"]["state"] != "running")
    return send("/api/learn", {"action": "result"}).body


@contextmanager
def command(*arguments, **environment):
    """Runs `qajax review` as a process, and yields that with its address."""
    line = [sys.executable, "-m", "qajax", "review", *map(str, arguments)]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            yield process, next(found[0] for line in process.stderr if (found := re.search(r"http\S+", line)))
        finally:
            process.kill()


def test_nothing_of_the_table_is_served_without_the_token_or_to_another_site(send):
    refusals = [
        (401, {"Authorization": None}),
        (401, {"Authorization": "Bearer guess"}),
        (403, {"Host": "rebound.example"}),
        (403, {"Origin": "https://elsewhere.example"}),
        (403, {"Origin": "null"}),
    ]
    for name, body in BODIES.items():
        for status, headers in refusals:
            reply = send(f"/api/{name}", body, **headers)
            assert (reply.status, [*reply.body]) == (status, ["error"])
            assert "access-control-allow-origin" not in reply.headers
    assert not any(each.cell.reviewed for each in read_table("table.jsonl"))
    assert b"a.txt" not in send("/", Authorization=None).body


def test_no_file_is_served_but_the_page_and_the_tables_documents(send):
    Path("secret.txt").write_text("Seller: nobody")
    for path in ("/secret.txt", "/docs/a.txt", "/table.jsonl", "/../app.py", "/..%2Fapp.py", "/docs", "/openapi.json"):
        assert send(path).status == 404
    for source in ("secret.txt", "docs/../secret.txt", str(Path("secret.txt").resolve())):
        assert send("/api/cell", CELL | {"source": source}).status == 409
    assert send("/api/cell", CELL).body["document"]["text"] == TEXTS["a.txt"]


def test_the_page_may_load_nothing_from_elsewhere_and_is_never_cached_or_framed(send):
    for reply in (send("/"), send("/main.js"), send("/api/cell", CELL)):
        assert reply.headers["cache-control"] == "no-store"
        for rule in ("default-src 'none'", "frame-ancestors 'none'", "require-trusted-types-for 'script'"):
            assert rule in reply.headers["content-security-policy"]


def test_only_what_has_changed_is_sent_again(send):
    first = send("/api/table", {"since": 0}).body
    assert (first["isWhole"], len(first["cells"]), len(first["next"])) == (True, 10, 10)
    save(send, "Bo Chan")
    then = send("/api/table", {"since": first["revision"]}).body
    assert (then["isWhole"], [each["values"] for each in then["cells"]]) == (False, [[["Bo Chan", None]]])
    assert [*CELL.values()] not in then["next"]


def test_a_save_is_refused_if_the_document_has_changed_since_it_was_shown(send):
    opened = send("/api/cell", CELL).body
    Path("docs/a.txt").write_text("Seller: Di")
    reply = send("/api/save", BODIES["save"] | {"version": opened["version"]})
    assert (reply.status, reply.body["error"]) == (409, "The document has changed since you opened it.")


def test_a_document_whose_name_is_no_valid_unicode_is_reviewed():
    with hosted(table := extracted(texts={"caf\udce9.txt": TEXTS["a.txt"]})) as server:
        assert save(server.send, "Bo Chan", cell=CELL | {"source": "docs/caf\udce9.txt"}).status == 200
    assert texts_of(read_table(table)[0]) == ["Bo Chan"]


def test_a_cell_whose_document_is_gone_can_be_confirmed_but_given_no_other_words(send):
    Path("docs/a.txt").unlink()
    opened = send("/api/cell", CELL).body
    assert opened["fault"].startswith("There is no file")
    for text, status in (("Bo Chan", 422), ("Ann Lee", 200)):
        assert send("/api/save", BODIES["save"] | {"quotes": [{"text": text, "start": 8}]}).status == status
    assert saved("table.jsonl").cell.reviewed


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("sys.exit('warning: a\\nerror: 2 faults:\\n  one\\n  two')", "2 faults:\n  one\n  two"),
        ("print('noise'); 1 / 0", "It ended with status 1. ZeroDivisionError: division by zero"),
    ],
)
def test_a_failed_lesson_tells_its_cause(code, error):
    with hosted(extracted(), script(code)) as server:
        result = lesson_of(server.send)
    assert (result["state"], result["error"]) == ("failed", error)


def test_a_saved_correction_survives_a_kill(cli):
    with command(table := extracted("table.xlsx"), "--no-browser") as (process, address):
        assert "another qajax review has it open" in cli("review", table, "--no-browser").err
        assert save(client(address), "Bo Chan").status == 200
        process.kill()
    assert texts_of(saved(table)) == ["Bo Chan"]
    with hosted(table):
        pass
    assert (texts_of(saved(table)), [*Path().glob(".*")]) == (["Bo Chan"], [])


def test_the_command_opens_a_browser_without_showing_the_token_and_learns_with_a_real_reader(run):
    texts = {f"{number}.txt": invoice(number)[0] for number in range(1, 15)}
    table = extracted("table.csv", texts, FIELDS[3:], run.folder)
    Path("browser").write_text('#!/bin/sh\necho "$@" > partial; mv partial opened')
    Path("browser").chmod(0o700)
    with command(table, "--model", run.folder, BROWSER=str(Path("browser").resolve())) as (process, address):
        until(Path("opened").exists)
        opened = Path(urlsplit(Path("opened").read_text().strip()).path)
        assert (stat.S_IMODE(opened.stat().st_mode), address in opened.read_text()) == (0o600, True)
        with pytest.raises(ConnectionRefusedError):  # The rest of 127.0.0.0/8 reaches only what listens everywhere.
            socket.create_connection(("127.0.0.2", urlsplit(address).port))

        send = client(address)
        for number in range(1, 13):
            save(send, *invoice(number)[1]["Returns"], cell={"source": f"docs/{number}.txt", "field": "Returns"})
        result = lesson_of(send)
        assert (result["state"], result["report"]["fields"]["Returns"]["learned"]["f1"]) == ("done", 100)
        assert [each["source"] for each in result["changed"]] == ["docs/13.txt", "docs/14.txt"]
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), "Every correction is in table.csv" in process.stderr.read()) == (0, True)
    assert texts_of(saved(table, ("docs/13.txt", "Returns"))) == invoice(13)[1]["Returns"]
    assert [*Path().glob(".*")] == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.jsonl", None, "no such file"),
        ("fields.csv", "name,question\nA,Who?", "is no table that extract wrote"),
        ("empty.xlsx", "", "is empty"),
        ("cut.jsonl", lambda text: text[:-50], "line 10"),
        ("table.txt", lambda text: text, "must end in one of"),
    ],
)
def test_what_is_no_table_gets_one_message(cli, name, content, cause):
    if content is not None:
        Path(name).write_text(content(extracted().read_text()) if callable(content) else content)
    status, _, error = cli("review", name, "--no-browser")
    assert (status, name in (last := error.splitlines()[-1]), cause in last) == (2, True, True)
