"""Whatever a file holds, reading it gives a result or a QajaxError. The seeds are fixed."""

import copy
import csv
import gzip
import io
import json
import random
import zipfile
from contextlib import suppress
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
import toy
import yaml

import qajax
from qajax import QajaxError
from qajax.config import flatten, parse_overrides, to_yaml
from qajax.data.corpus.sources import open_corpus
from qajax.data.qa.prediction_files import ANSWERS, read_by_id
from qajax.data.qa.sources import read_questions
from qajax.data.sentences.sources import SentencesConfig, read_examples
from qajax.data.tokenizers.glove_text import parse_vectors
from qajax.documents.reading import read_document
from qajax.recipe import shipped_recipes, shipped_studies
from qajax.retrieval.collection import Collection
from qajax.studies.study import read_study, variant_recipes

pytestmark = pytest.mark.slow

TRIALS = 1500
CASES = Path(__file__).parents[1] / "cases"
ODD_VALUES = [
    *(None, True, 0, -1, 2.5, 1e308, 10**400, float("nan"), float("inf")),
    *("", " ", "0", "1e999", "\0", "\ud800", "[", "{'text': [1]}", "[[[1]]]", "²", "a.b", "*", "~x", "hf:", "9" * 5000),
    *([], [[]], [None], [1, "a"], [{}], {}, {"": None}, {1: 2}, {"text": None}, {"text": [[]], "answer_start": {}}),
]
ODD_BYTES = [
    *(
        b"\0",
        b"\xff",
        b'"',
        b"'",
        b",",
        b"\t",
        b"\n",
        b"\r",
        b"[",
        b"{",
        b"}",
        b":",
        b"- ",
        b"\\",
        b"&a ",
        b"*a",
        b"? ",
    ),
    *(b"!!set ", b"!!int ", b"!!bool ", b"!!timestamp ", b"!!binary ", b"!!map ", b"<<: ", b"<", b"<![", b"&#", b"=\n"),
]
ROWS = [
    {"id": "1", "title": "t", "question": "Who?", "context": "Ada sells.", "answer": "Ada", "answer_start": 0},
    {"id": "2", "title": "t", "question": "Why?", "context": "Bo, é.", "answer": "['Bo']", "answer_start": "[0]"},
]
MRQA = {"context": "Ada.", "qas": [{"question": "Who?", "detected_answers": [{"text": "Ada", "char_spans": [[0, 2]]}]}]}
EXPORTS = [json.loads((CASES / f"{name}.json").read_text()) for name in ("label_studio", "dpr", "query_text")]
DOCUMENTS = [
    toy.squad_document(toy.shop_questions(1)),
    ROWS,
    [MRQA],
    *EXPORTS,
    {key: [r[key] for r in ROWS] for key in ROWS[0]},
]
COPA = b'<copa-corpus><item id="1" most-plausible-alternative="1"><p>a</p><a1>b</a1><a2>c</a2></item></copa-corpus>'
HTML = b'<html><meta charset="latin1"><body><p style="x">Ada &amp; Bo.<table><tr><td>1<td>2</table><pre> a</pre></html>'


def with_odd_values(document, rng):
    root = [copy.deepcopy(document)]
    for _ in range(rng.randint(1, 3)):
        parent, key = root, 0
        while isinstance(child := parent[key], list | dict) and child and rng.random() < 0.9:
            parent, key = child, rng.choice(list(child) if isinstance(child, dict) else range(len(child)))
        if isinstance(parent, dict) and rng.random() < 0.15:
            parent[rng.choice(["", "type", "text", "answers", "is_impossible", 1, None])] = parent.pop(key)
        else:
            parent[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    return root[0]


def with_odd_bytes(content, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(content))
        new = rng.choice([rng.choice(ODD_BYTES), rng.randbytes(1), content[rng.randint(0, len(content)) :][:20], b""])
        content = content[:start] + new + content[start + rng.choice([0, 0, 1, len(new), 9, 10**6]) :]
    return content


def tables():
    for delimiter in ",\t":
        writer = csv.DictWriter(text := io.StringIO(), ROWS[0], delimiter=delimiter)
        writer.writeheader()
        writer.writerows(ROWS)
        yield from (text.getvalue().encode(), text.getvalue().encode("utf-16"), gzip.compress(text.getvalue().encode()))
    pyarrow.parquet.write_table(pa.Table.from_pylist(ROWS[:1]), file := io.BytesIO())
    yield from (file.getvalue(), "\n".join(map(json.dumps, ROWS)).encode(), COPA)
    yield from ((CASES / f"{name}.csv").read_bytes() for name in ("markdown_table", "sentinel", "unannotated"))


def data_file(rng):
    if rng.random() < 0.5:
        return json.dumps(with_odd_values(rng.choice(DOCUMENTS), rng)).encode()
    return with_odd_bytes(rng.choice([*tables(), json.dumps(DOCUMENTS[0]).encode()]), rng)


def workbook_file(rng):
    book = openpyxl.Workbook()
    for row in (ROWS[0], *(row.values() for row in ROWS)):
        book.active.append(list(row))
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as whole, zipfile.ZipFile(file := io.BytesIO(), "w") as damaged:
        chosen = rng.choice(whole.namelist())
        for name in whole.namelist():
            damaged.writestr(name, with_odd_bytes(whole.read(name), rng) if name == chosen else whole.read(name))
    return file.getvalue()


def yaml_file(shipped):
    texts = [path.read_bytes() for path in shipped().values()]
    documents = [*map(yaml.safe_load, texts)]
    return lambda rng: (
        with_odd_bytes(rng.choice(texts), rng)
        if rng.random() < 0.5
        else yaml.safe_dump(with_odd_values(rng.choice(documents), rng), sort_keys=False).encode()
    )


def sentences(**columns):
    config = SentencesConfig(label="answer", **columns)
    return lambda path: read_examples(path, config, needs_labels=True, skip_bad=False).summary()


READERS = {
    "questions": (data_file, lambda path: read_questions(path).require_labels().summary()),
    "training": (data_file, lambda path: read_questions(path, for_training=True).require_labels().summary()),
    "rows": (
        lambda rng: json.dumps(with_odd_values(ROWS, rng)).encode(),
        lambda path: read_questions(json.loads(path.read_text())).summary(),
    ),
    "workbook": (workbook_file, lambda path: read_questions(path).summary()),
    "predictions": (
        lambda rng: json.dumps(with_odd_values([{"id": key, "prediction_text": "a"} for key in "12"], rng)).encode(),
        lambda path: read_by_id(path, ANSWERS),
    ),
    "sentences": (data_file, sentences(texts=["question", "context"], header=list(ROWS[0]))),
    "options": (data_file, sentences(texts=["question"], options=["title", "answer_start"])),
    "corpus": (data_file, lambda path: open_corpus(path, "text").summary()),
    "document": (lambda rng: with_odd_bytes(HTML, rng), lambda path: Collection([read_document(path)]).best("Ada", 1)),
    "vectors": (
        lambda rng: with_odd_bytes(b"a 1 2\nb 3 4.5\nc -1 0\n", rng),
        lambda path: parse_vectors(path, "", "v"),
    ),
    "recipe": (yaml_file(shipped_recipes), lambda path: to_yaml(qajax.load_config(path))),
    "study": (yaml_file(shipped_studies), lambda path: variant_recipes(read_study(path), "study", {})),
}


@pytest.mark.parametrize("kind", READERS)
def test_a_damaged_file_gives_a_result_or_a_clear_error(kind, tmp_path):
    (write, read), path, results, crashes = READERS[kind], tmp_path / "file", 0, {}
    for seed in range(TRIALS):
        path.write_bytes(write(random.Random(seed)))
        try:
            with suppress(QajaxError):
                read(path)
                results += 1
        except Exception as error:
            crashes.setdefault(repr(error)[:80], seed)
    assert crashes == {}
    assert 0 < results < TRIALS, "the damage is too heavy or too light to test anything"


def test_an_odd_override_gives_a_recipe_or_a_clear_error():
    recipes, results = [qajax.load_config(name) for name in shipped_recipes()], 0
    for seed in range(TRIALS):
        recipe, rng = recipes[seed % len(recipes)], random.Random(seed)
        key, value = rng.choice(list(flatten(recipe.model_dump()))), rng.choice(ODD_VALUES)
        key = rng.choice([key, key, key, key.partition(".")[0], f"{key}.x", f"{key}."])
        for overrides in ({key: value}, parse_overrides([f"{key}={value}"])):
            with suppress(QajaxError):
                results += bool(to_yaml(qajax.load_config(recipe, overrides)))
    assert 0 < results < 2 * TRIALS
