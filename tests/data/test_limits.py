import gzip
import json
import tracemalloc

import pyarrow as pa
import pyarrow.parquet
import pytest

import qajax
from qajax import QajaxError
from qajax.data.qa.sources import read_questions
from qajax.data.tokenizers.glove import read_glove
from qajax.documents.reading import read_document

ROW = {"question": "Who?", "context": "Ada."}


def write_parquet(path):
    contexts = pa.DictionaryArray.from_arrays([0] * 4000, ["a" * 10_000])
    pyarrow.parquet.write_table(pa.table({"context": contexts}), path, store_schema=False)


@pytest.mark.parametrize(
    ("read", "write"),
    [
        (read_questions, lambda path: path.write_bytes(b" " * 21_000_000)),
        (read_questions, lambda path: path.write_bytes(gzip.compress(b" " * 10**6) * 500)),
        (read_document, lambda path: path.write_bytes(gzip.compress(b"a" * 10**6) * 500)),
        (read_questions, write_parquet),
    ],
    ids=["plain", "gzip", "document", "parquet"],
)
def test_a_file_past_the_limit_is_refused_without_being_held(tmp_path, monkeypatch, read, write):
    monkeypatch.setenv("QAJAX_MAX_FILE_MB", "20")
    write(tmp_path / "big")
    tracemalloc.start()
    try:
        with pytest.raises(QajaxError, match=r"big: holds more than 20 MB once unpacked.*QAJAX_MAX_FILE_MB"):
            read(tmp_path / "big")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("value", ["!!bool 2", "!!int ''", "!!timestamp x", "!!map x", "!!set [a]"])
def test_a_value_that_belies_its_tag_is_refused(tmp_path, value):
    (tmp_path / "r.yaml").write_text(f"description: a\nseed: {value}")
    with pytest.raises(QajaxError, match="line 2: not valid YAML"):
        qajax.load_config(tmp_path / "r.yaml")


def test_word_vectors_with_an_endless_line_are_refused(tmp_path):
    (tmp_path / "v").write_bytes(gzip.compress(b"a" * 10**6) * 500)
    with pytest.raises(QajaxError, match="line 1: is longer than"):
        read_glove(str(tmp_path / "v"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[" * 50 + "]" * 50, "nested too deeply"),
        (json.dumps([ROW | {"question": "a" * 250_001}]), "has 250,001 characters, and the limit is 250,000"),
    ],
    ids=["nesting", "question"],
)
def test_data_past_a_limit_is_refused(tmp_path, content, message):
    (tmp_path / "d.json").write_text(content)
    with pytest.raises(QajaxError, match=message):
        read_questions(tmp_path / "d.json")


@pytest.mark.parametrize(
    "content",
    [
        "a0: &a0 [1, 2]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}1]\n" for n in range(12)),
        "train: &a {epochs: *a}",
        "description: " + "[" * 30 + "]" * 30,
        "description: " + "a" * 10**6,
    ],
    ids=["aliases", "a cycle", "nesting", "length"],
)
def test_a_recipe_past_a_limit_is_refused(tmp_path, content):
    (tmp_path / "r.yaml").write_text(content)
    with pytest.raises(QajaxError, match=r"r\.yaml.*(more than 100,000 values, or nests more than 20|limit is)"):
        qajax.load_config(tmp_path / "r.yaml")


def test_real_squad_is_within_the_limits(squad_folder):
    questions = read_questions(squad_folder / "train-v2.0-part.json.gz").questions
    assert "x987d06b350e9cb42f92258f" in {question.id for question in questions}  # It has 25,651 characters.
