"""Writes tiny runs, a study and exports of every kind of model, which later releases must open.

Run it once for each released format, with that release and its `tests/` first on PYTHONPATH:

    python tests/released/write_fixtures.py tests/released/format-2.tar.gz

Each archive was written by this script as it was in the commit that added the archive.
"""

import json
import os
import shutil
import sys
import tarfile
import tempfile
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from unittest import mock

import toy
import yaml

import qajax
from qajax.data.qa.questions import Gold, Question
from qajax.training import loop

TRAIN = {"max_steps": 40, "batch_size": 8, "precision": "float32", "eval_every": 20, "checkpoint_every": 20}
READER = {
    "data": {"train": "train.json", "eval": "dev.json", "holdout": 0.2, "unanswerable_rate": 0.5},
    "windows": {"max_length": 48, "overlap": 8, "max_question_length": 12},
    "train": TRAIN,
    "optimizer": {"learning_rate": 0.01},
}
WORDS = READER | {"data": READER["data"] | {"glove": "glove.txt"}}
SMALL = {"units": 4, "character_filters": 4}
RECIPES = {
    "albert": READER | {"model": {"pretrained": "albert"}},
    # It starts from a model that can abstain, and has no unanswerable question of its own.
    "tuned": READER
    | {"model": {"pretrained": "exports/albert-hf"}, "data": {"train": "answerable.json", "eval": "dev.json"}},
    "student": READER | {"model": {"pretrained": "albert"}, "distill": {"teacher": "exports/albert"}},
    "passages": READER
    | {
        "model": {"pretrained": "albert"},
        "data": {"train": "passages.json", "eval": "dev.json", "holdout": 0.2},
        "windows": {"max_length": 64, "max_question_length": 12},
    },
    "bidaf": WORDS | {"model": {"type": "bidaf", **SMALL}},
    "docqa": WORDS | {"model": {"type": "docqa", "mode": "shared-norm", **SMALL}},
    "gpt": {
        "model": {"type": "gpt", "decoder": toy.DECODER},
        "data": {"train": "corpus", "holdout": 0.3},
        "bpe": {"merges": 40},
        "train": TRAIN,
        "optimizer": {"learning_rate": 0.01},
    },
}
STUDY = {
    "recipe": "albert.yaml",
    "seeds": [0],
    "overrides": {"train.max_steps": 2},
    "variants": {"control": {}, "slower": {"optimizer.learning_rate": 0.001}},
}


def overlapping_passages():
    """Untitled passages that share a third with their neighbours. One label is longer than 50 tokens."""
    questions = []
    for first in range(300, 360, 10):
        shops = toy.shop_questions(9, first)[::2]
        for start in range(0, 7, 2):
            context, shop = " ".join(each.context for each in shops[start : start + 3]), shops[start]
            questions.append(replace(shop, context=context, title=""))
    context = " ".join(f"{name} sells {thing}" for name in toy.NAMES[:3] for thing in toy.THINGS)
    return [*questions, Question("long", "Why?", context, (Gold(context, 0),))]


def write_inputs():
    toy.write_checkpoint(Path("albert"))
    toy.write_corpus(Path("corpus"), 3)
    Path("glove.txt").write_text(toy.glove_text())
    questions = [replace(q, title=f"street {n // 4}") for n, q in enumerate(toy.shop_questions(40))]
    toy.write_squad(Path("train.json"), questions)
    toy.write_squad(Path("dev.json"), toy.shop_questions(10, first=70))
    # Each paragraph comes twice, once with a trailing space.
    answerable = [q for q in toy.shop_questions(20, first=200) if q.answers]
    twins = [replace(q, id=f"{q.id}-twin", context=f"{q.context} ") for q in answerable]
    toy.write_squad(Path("answerable.json"), answerable + twins)
    toy.write_squad(Path("passages.json"), overlapping_passages())
    for name, values in (RECIPES | {"study": STUDY}).items():
        Path(f"{name}.yaml").write_text(yaml.safe_dump(values))


def train_half(name):
    launch = loop._Loop.launch

    def stopping(self, batch, step, wants_stop):
        if step > 20:
            raise KeyboardInterrupt
        return launch(self, batch, step, wants_stop)

    with mock.patch.object(loop._Loop, "launch", stopping), suppress(KeyboardInterrupt):
        qajax.train(f"{name}.yaml", f"unfinished/{name}")


def write_models():
    expected = {}
    for name in RECIPES:
        train_half(name)
        shutil.copytree(f"unfinished/{name}", f"runs/{name}")
        model = qajax.load(qajax.train(f"{name}.yaml", f"runs/{name}").folder)
        if name == "gpt":
            expected[name] = qajax.LanguageModel(model, precision="float32").evaluate("corpus")
        else:
            model = qajax.calibrate(qajax.calibrate(model, "dev.json"), "dev.json", level="document")
            answers = qajax.Reader(model, precision="float32").predict("dev.json")
            expected[name] = {key: asdict(replace(answer, candidates=())) for key, answer in answers.items()}
        qajax.export(model, f"exports/{name}")
        if name == "albert":
            qajax.export(model, "exports/albert-hf", format="hf")
    qajax.export(["exports/albert", "exports/bidaf"], "exports/ensemble")
    qajax.sweep("study.yaml", "study")
    for folder in ("study", "runs/albert", "exports/albert"):
        qajax.report(folder)
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    archive = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_inputs()
        write_models()
        with tarfile.open(archive, "w:gz") as tar:
            for entry in sorted(Path().iterdir()):
                tar.add(entry)
