"""Installs qajax-slim in a new environment, from only the files that the Dockerfile copies, and uses it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import toy
from reviewer import SELLER, client, extracted, saved

import qajax

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
# With PYTHONPATH, the checkout could stand in for files that the install lacks.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    source, venv = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("venv")
    for name in re.findall(r"^COPY (\w+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    for command in ([sys.executable, "-m", "venv", venv], [venv / "bin/pip", "install", "--quiet", "./slim"]):
        subprocess.run(command, cwd=source, env=ENVIRONMENT, check=True)
    return venv


@pytest.fixture
def slim(venv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, program="qajax": subprocess.run(
        [venv / "bin" / program, *arguments], env=ENVIRONMENT, capture_output=True, text=True
    )


def test_it_takes_under_350_mb(venv):
    assert int(subprocess.check_output(["du", "-sm", venv]).split()[0]) < 350


def test_it_lists_its_commands_reads_a_pdf_and_scores_predictions(slim):
    assert "extract" in slim("--help").stdout
    Path("survey.pdf").write_bytes(toy.pdf(["The mill was built in 1841."]))
    assert slim("text", "survey.pdf").stdout.strip() == "The mill was built in 1841."
    questions = toy.shop_questions(8)
    toy.write_squad(Path("dev.json"), questions)
    Path("answers.json").write_text(json.dumps({each.id: "".join(each.golds) for each in questions}))
    assert json.loads(slim("score", "dev.json", "answers.json", "--json").stdout)["f1"] == 100


def test_the_tokenizers_that_pip_chose_cut_a_text_as_in_the_full_install(slim, tokenizer):
    tokenizer.save(Path())
    text, read = "Flo sells drums.", "from qajax.data.tokenizers.subwords import Path, read_subwords"
    done = slim("-c", f"{read}; print(read_subwords(Path()).encode([{text!r}]))", program="python")
    assert done.stdout == f"{tokenizer.encode([text])}\n", done.stderr


def test_it_answers_from_documents_with_an_export_and_its_ranker(slim, run, ranker_folder, folder):
    qajax.export(run.folder, "export", int8=True, ranker=ranker_folder)
    expected = qajax.Reader.load("export", ranker="export/ranker").ask("What does Flo sell?", folder)
    done = slim("ask", "What does Flo sell?", folder, "--model", "export", "--ranker", "export/ranker", "--json")
    assert json.loads(done.stdout)["no_answer_score"] == pytest.approx(expected.no_answer_score), done.stderr


def test_a_wrong_model_is_not_blamed_on_a_missing_package(slim, checkpoint):
    assert "nowhere: no such folder" in slim("serve", "./nowhere", "--port", "0").stderr
    assert "is not the folder of an ONNX export" in slim("serve", checkpoint, "--port", "0").stderr


def test_it_serves_the_review_page_and_saves_a_review(slim, venv):
    command = [venv / "bin/qajax", "review", table := extracted(), "--no-browser"]
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, text=True) as server:
        try:
            send = client(next(line for line in server.stderr if "http" in line))
            assert {send(path).status for path in ("/", "/main.js", "/base.css")} == {200}
            version = send("/api/cell", cell := {"source": SELLER[0], "field": SELLER[1]}).body["version"]
            send("/api/save", cell | {"version": version, "stamp": "", "quotes": []})
        finally:
            server.terminate()
            server.communicate()
    assert (saved(table).cell.reviewed, saved(table).cell.status) == (True, "absent")


def test_training_asks_for_the_full_install(slim):
    done = slim("train", "quickstart", "--out", "run")
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(r"error: This needs (jax|flax), .* pip uninstall qajax-slim .*\n", done.stderr)
