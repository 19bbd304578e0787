import os
import re
import signal
import sys
import uuid
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import emulators
import huggingface_hub.constants
import hypothesis
import jax
import numpy as np
import pytest
import toy
from filelock import FileLock

import qajax
from qajax.cli import main
from qajax.config import to_yaml
from qajax.data.tokenizers.subwords import SubwordTokenizer
from qajax.recipe import MODELS, PLUGINS
from qajax.tasks.span_qa.loss import OBJECTIVES
from qajax.training.optimizer import OPTIMIZERS

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")
# Toy models spend their time compiling, not running.
os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_backend_optimization_level=0"
# XLA's earlier code generator compiles them in about half the time. XLA aborts on a flag that it does not know, so
# this one is given only to the release that is known to have it.
if jax.__version_info__[:2] == (0, 10):
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["QAJAX_RANKER"] = "none"  # The default one is on the Hub, and the quick tests need no network.


def pytest_collection_modifyitems(items):
    """Starts with the longest files and ends with those that compile nothing, so that the workers finish together."""
    places = {"test_processes.py": -1, "training": -1, "data": 1, "documents": 1, "metrics": 1}
    items.sort(key=lambda item: places.get(re.split("/|::", item.nodeid)[1], 0))


@pytest.fixture(scope="session")
def workers_folder(tmp_path_factory):
    """The one temporary folder that is the same for every worker of this session."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session", autouse=True)
def _compilation_cache(workers_folder):
    """Shared by the tests, their workers and their subprocesses, and apart from the user's own."""
    folder = str(workers_folder / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"
    os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(2**31)  # With a limit, JAX also locks the folder.
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_compilation_cache_max_size", 2**31)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)
    jax.devices()  # Settles their number, which a command run in this process could otherwise change.


@pytest.fixture(scope="session", autouse=True)
def _vector_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        # The Hub's cache would follow the variable too, and every run would download ALBERT again.
        patch.setenv("HF_HOME", huggingface_hub.constants.HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c():
    """A shell starts its background jobs with SIGINT ignored, and qajax leaves that so."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Returns a function that undoes a test's registrations, as a new process would."""
    registries = MODELS, PLUGINS, OBJECTIVES._functions, OPTIMIZERS._functions
    before = [dict(each) for each in registries]
    monkeypatch.setattr(sys, "path", list(sys.path))

    def restore():
        for registry, entries in zip(registries, before, strict=True):
            registry.clear()
            registry.update(entries)

    yield restore
    restore()


@pytest.fixture(scope="session")
def user_environment():
    """The variables for a subprocess that compiles as a user's does, with XLA's default flags and qajax's own cache."""
    set_for_speed = ("XLA_FLAGS", "JAX_COMPILATION_CACHE_", "JAX_PERSISTENT_CACHE_")
    return {name: value for name, value in os.environ.items() if not name.startswith(set_for_speed)}


@pytest.fixture(scope="session")
def glove_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("glove") / "toy.txt"
    path.write_text(toy.glove_text(), encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def squad_folder():
    folder = Path(os.environ.get("QAJAX_DATA", "")) / "squad"
    if not os.environ.get("QAJAX_DATA"):
        pytest.skip("needs real SQuAD: set QAJAX_DATA as docs/development/index.md describes")
    return folder


@pytest.fixture(scope="session")
def tokenizer():
    return SubwordTokenizer(toy.tokenizer_definition())


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    return toy.write_checkpoint(tmp_path_factory.mktemp("tiny-albert"))


@pytest.fixture(scope="session")
def ranker_folder(tmp_path_factory):
    def add_head(weights):
        weights |= {"classifier.weight": weights["albert.pooler.weight"][:1], "classifier.bias": np.float32([9])}

    return toy.write_checkpoint(tmp_path_factory.mktemp("tiny-ranker"), add_head, id2label={"0": "relevant"})


@pytest.fixture(scope="session")
def recipe(checkpoint, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    return qajax.load_config(
        qajax.Recipe(),
        {
            "model.pretrained": checkpoint,
            "data.train": toy.write_squad(folder / "train.json", toy.shop_questions(60)),
            "data.eval": toy.write_squad(folder / "dev.json", toy.shop_questions(13, first=70)),
            "data.holdout": 0.2,
            "windows": {"max_length": 48, "overlap": 8, "max_question_length": 12},
            "train": {"max_steps": 120, "batch_size": 8, "precision": "float32"},
            "train.eval_every": 40,
            "train.checkpoint_every": 25,
            "train.log_every": 10,
            "optimizer.learning_rate": 1e-2,
        },
    )


@pytest.fixture(scope="session")
def recipe_file(recipe, tmp_path_factory):
    path = tmp_path_factory.mktemp("recipes") / "shop.yaml"
    path.write_text(to_yaml(recipe))
    return path


@pytest.fixture(scope="session")
def model(recipe):
    return qajax.load(recipe)


@pytest.fixture(scope="session")
def run(recipe, tmp_path_factory):
    """A finished run. Tests that would change its folder copy it first."""
    return qajax.train(recipe, tmp_path_factory.mktemp("runs") / "shop")


@pytest.fixture(scope="session")
def word_recipes(recipe, glove_file, tmp_path_factory):
    """A toy BiDAF, and a toy DocQA with shared normalization. Both abstain, and average their weights."""
    folder, files = tmp_path_factory.mktemp("streets"), {}
    for split, questions in (("train", toy.shop_questions(60)), ("eval", toy.shop_questions(13, first=70))):
        streets = [replace(q, title=f"street {n // 4}") for n, q in enumerate(questions)]
        files[split] = toy.write_squad(folder / f"{split}.json", streets)
    overrides = {
        "data": {**files, "glove": glove_file},
        "train": {"max_steps": 150, "eval_every": 150, "checkpoint_every": 50},
        "optimizer.average_decay": 0.999,
        "model": {"units": 8, "character_filters": 4, "dropout": 0.1},
    }
    sections = {"bidaf": {"type": "bidaf"}, "docqa": {"type": "docqa", "mode": "shared-norm"}}
    return {
        kind: qajax.load_config(qajax.Recipe(**dict(recipe) | {"model": section}), overrides)
        for kind, section in sections.items()
    }


@pytest.fixture(scope="session")
def word_runs(word_recipes, workers_folder):
    """The finished run of either, trained by the first worker that asks for it."""

    @cache
    def finished(kind):
        with FileLock(workers_folder / f"{kind}.lock"):
            # Another worker's recipe names its own copy of the data.
            saved = workers_folder / kind / "config.yaml"
            return qajax.train(saved if saved.exists() else word_recipes[kind], saved.parent)

    return finished


@pytest.fixture(scope="session")
def gpt_recipe(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    overrides = {
        "model.decoder": toy.DECODER,
        "data": {"train": toy.write_corpus(folder / "train", 6), "eval": toy.write_corpus(folder / "eval", 1, first=9)},
        "bpe.merges": 40,
        "train": {"max_steps": 120, "batch_size": 8, "evaluations": 2, "checkpoint_every": 50, "precision": "float32"},
        "optimizer.learning_rate": 1e-2,
    }
    return qajax.load_config("gpt-pretrain-small", overrides)


@pytest.fixture(scope="session")
def gpt_run(gpt_recipe, tmp_path_factory):
    return qajax.train(gpt_recipe, tmp_path_factory.mktemp("runs") / "gpt")


@pytest.fixture(scope="session")
def emulator_port():
    """The port of either service's emulator, which the first test that asks for it starts."""
    with ExitStack() as running:
        yield cache(lambda scheme: running.enter_context(emulators.emulator(scheme)))


@pytest.fixture(params=["gs", "s3"])
def scheme(request):
    return request.param


@pytest.fixture
def bucket(scheme, emulator_port, monkeypatch):
    """The URL of an empty folder in an emulated bucket."""
    emulators.point_at(scheme, emulator_port(scheme), monkeypatch)
    return f"{scheme}://{emulators.BUCKET}/{uuid.uuid4().hex[:8]}"


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def held_out(tmp_path_factory):
    return toy.write_squad(tmp_path_factory.mktemp("held-out") / "shops.json", toy.shop_questions(120, first=100))


@pytest.fixture
def folder(tmp_path):
    """Two documents, of which one says who sells drums."""
    filler = "Shop is open. " * 30
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text(f"{filler}\n\n" * 8)
    (tmp_path / "docs/b.md").write_bytes(f"{filler}\r\n\r\nShop 12 is open. Flo sells\r\n**drums**.".encode())
    return tmp_path / "docs"
