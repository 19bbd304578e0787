"""Follows pages of the manual as a reader would, in a folder that has toy versions of the models that they name.

A local folder wins over a Hub name, and a local file over a shipped recipe, so the examples run as they are typed.
"""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, chdir
from pathlib import Path

import numpy as np
import toy
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers

import qajax
from qajax.cli import main
from qajax.config import apply_overrides, read_yaml
from qajax.files.store import open_store
from qajax.recipe import shipped_recipes

ROOT = Path(__file__).parents[1]
FIRST_PAGES = [ROOT / "README.md", *(ROOT / f"docs/{job}/index.md" for job in ("ask", "train", "experiment", "deploy"))]

_READERS = ("deepset/roberta-base-squad2", "deepset/tinyroberta-squad2")
_ENCODERS = ("albert/albert-base-v2", "cross-encoder/ms-marco-MiniLM-L6-v2", "FacebookAI/xlm-roberta-base")
_NOT_RUN = ("pip ", "docker ", "make ", "gcloud ", "wandb ", "python -m benchmarks")
_ADDRESS = "127.0.0.1:8000"


def blocks(page):
    """Returns each fenced block's language and text, after the name to save it under if the page gives one."""
    pattern = r"(?:[Ss]ave this as `([^`]+)`:\s+)?^```(\w+)\n(.*?)^```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def commands(language, text):
    """Returns each shell command of a block, with the output that the block shows for it."""
    text = text.replace("\\\n", " ")
    if language == "console":
        found = [tuple(part.split("\n", 1)) for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
    else:
        found = [(line, "") for line in text.splitlines() if language == "sh" and not line.startswith("#")]
    # A tracker would reach for its real service. `training/test_trackers.py` runs them offline.
    found = [(line, shown) for line, shown in found if "train.trackers" not in line]
    return [(line, shown) for line, shown in found if line and not line.startswith(_NOT_RUN)]


def furnish(folder):
    """Writes a toy model for each Hub name, and a recipe of two steps on toy data for each shipped one."""

    def add_span_head(weights):
        head = np.random.default_rng(0).normal(size=(2, toy.CONFIG["hidden_size"]))
        weights |= {"qa_outputs.weight": np.float32(head), "qa_outputs.bias": np.zeros(2, np.float32)}

    # The toy tokenizer spells new words letter by letter, and the manual's questions would then not fit its windows.
    tokenizer = Tokenizer.from_str(toy.tokenizer_definition())
    vocabulary = {token.removeprefix("▁") or token: number for token, number in tokenizer.get_vocab().items()}
    tokenizer.model, tokenizer.pre_tokenizer = models.WordLevel(vocabulary, "<unk>"), pre_tokenizers.Whitespace()
    for name in (*_READERS, *_ENCODERS):
        toy.write_checkpoint(folder / name, add_span_head if name in _READERS else None)
        tokenizer.save(str(folder / name / "tokenizer.json"))
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("learned", "table.xlsx*"))
    (folder / "examples/tables/deepset").symlink_to(folder / "deepset")  # Some pages change into that folder.
    toy.write_squad(folder / "train.json", toy.shop_questions(60))
    toy.write_squad(folder / "dev.json", toy.shop_questions(13, first=70))
    for name, path in shipped_recipes().items():
        (folder / name).write_text(yaml.safe_dump(apply_overrides(read_yaml(path), _toy_overrides(name))))


def _toy_overrides(name):
    short = {"train": {"max_steps": 2, "evaluations": 1}, "data.holdout": 0.2}
    if name == "gpt-pretrain-small":
        return short | {"model.decoder": toy.DECODER, "bpe.merges": 40}
    if name.startswith("gpt"):
        return short
    short |= {"data": {"train": "train.json", "eval": "dev.json"}}
    if name.startswith(("bidaf", "docqa")):
        return short | {"model": {"units": 4, "character_filters": 4}, "data.glove": "glove.6B.50d.txt"}
    if name == "finetune":  # With the shapes and rates of the first study, the two compile one training step.
        short |= {"train.batch_size": 4, "optimizer": {"learning_rate": 2e-4, "full_rate_steps": None}}
        return short | {"windows": {"max_length": 24, "overlap": 4, "max_question_length": 8}}
    return short | {"windows": {"max_length": 64, "overlap": 8, "max_question_length": 24}}


def follow(folders, environment):
    """Follows each page in its folder, in one new process, and returns what was printed. Any failure fails the test."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{environment['PATH']}"
    environment = {"HF_HUB_OFFLINE": "1", **environment, "PATH": path, "no_proxy": "127.0.0.1"}
    command = [sys.executable, "-u", __file__, *(str(each) for pair in folders.items() for each in pair)]
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0, done.stdout[-6000:]
    return done.stdout


def _follow(page):
    names, address = {"__name__": "page", "qajax": qajax}, _ADDRESS
    with ExitStack() as servers:
        for file, language, text in blocks(page):
            if file:
                Path(file).write_text(text, encoding="utf-8")
            elif language in ("python", "pycon"):
                code = text if language == "python" else "".join(re.findall(r"^(?:>>>|\.\.\.) (.*\n)", text, re.M))
                exec(compile(code.replace(_ADDRESS, address), page.name, "exec"), names)
            for line, shown in commands(language, text):
                print(f"$ {line}")
                if line.startswith("qajax serve"):
                    address = _serve(line, "Ready.", servers)
                elif line.startswith("qajax review"):
                    with ExitStack() as review:
                        _serve(f"{line} --no-browser", "Ctrl-C", review)
                else:
                    _run(line.replace(_ADDRESS, address), shown)


def _run(line, shown):
    words = shlex.split(line, comments=True)
    if words[0] == "qajax" and not {"|", ">", "<"} & {*words}:
        # The commands share this process, since each new one would spend seconds on its imports.
        try:
            main(words[1:])
        except SystemExit as stop:
            assert stop.code == 0, line  # noqa: PT017
    elif words[0] == "cd":
        os.chdir(words[1])
    else:
        output = subprocess.run(line, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout
        if words[0] == "curl":
            assert set(re.findall(r'"(\w+)":', shown)) <= set(json.loads(output)), output
    if "--out" in words and "--dry-run" not in words:
        assert open_store(words[words.index("--out") + 1]).exists(), line


def _serve(line, when_ready, servers):
    """Starts the server on a free port in place of the page's, and returns its address once it is ready."""
    command = [sys.executable, "-m", *shlex.split(line, comments=True), "--port", "0"]
    server = servers.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    servers.callback(server.send_signal, signal.SIGTERM)
    said = ""
    while when_ready not in said:
        said += (more := server.stderr.readline())
        assert more, said
    return re.search(r"127\.0\.0\.1:\d+", said)[0]


if __name__ == "__main__":
    for page, folder in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
        with chdir(folder):
            _follow(Path(page))
