import gzip
import json

import datasets
import pytest
import toy

from qajax import QajaxError
from qajax.data.qa.questions import Gold, Question
from qajax.data.qa.sources import read_questions

QUESTIONS = toy.shop_questions(3)
TEXT = json.dumps(toy.squad_document(QUESTIONS), indent=1)


def read_one(tmp_path, context="Ada sells eggs.", **fields):
    qas = [{"id": "q1", "question": "What?", "answers": []} | fields]
    (tmp_path / "d.json").write_text(json.dumps({"data": [{"paragraphs": [{"context": context, "qas": qas}]}]}))
    return read_questions(tmp_path / "d.json", for_training=True).questions[0]


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode(),
        gzip.compress(TEXT.encode()),
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
    ],
    ids=["plain", "gzip", "bom", "utf-16", "crlf"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "d.json").write_bytes(content)
    assert read_questions(tmp_path / "d.json").questions == QUESTIONS


def test_questions_are_tidied_and_contexts_are_not(tmp_path):
    question = read_one(tmp_path, context="  Ada \r\n", id=7, question=" What  is\nit? ")
    assert question == Question("7", "What is it?", "  Ada \r\n", ())


def test_no_answer_list_means_unlabelled(tmp_path):
    assert read_one(tmp_path, answers=None).answers is None
    with pytest.raises(QajaxError, match=r"unlabelled.*q1"):
        read_questions(tmp_path / "d.json").require_labels()


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"answers": [{"text": "eggs", "answer_start": 9.5}]}, "must be a whole number"),
        ({"answers": {"text": ["eggs", "Ada"], "answer_start": [10]}}, "2 answers, but 1 values"),
        ({"answers": [{"text": "EGGS", "answer_start": 10}]}, "another letter case"),
        ({"answers": [{"text": "ham", "answer_start": 0}]}, "does not occur"),
        ({"answers": [{"text": " ", "answer_start": 3}]}, "blank"),
        ({"answers": [{"label": "eggs"}]}, 'no "text"'),
        ({"answers": [True]}, "is not text"),
        ({"answers": [{"text": "Ada", "answer_start": 0}], "is_impossible": True}, "is_impossible"),
        ({"is_impossible": False}, "yet it has no answer"),
        ({"is_impossible": "perhaps"}, "true or false"),
        ({"question": " "}, '"question"'),
        ({"context": None}, '"context"'),
    ],
)
def test_a_faulty_question_is_named_with_its_place_and_cause(tmp_path, fields, cause):
    with pytest.raises(QajaxError, match=rf"d\.json: data\[0\]\.paragraphs\[0\]\.qas\[0\] \(id 'q1'\): .*{cause}"):
        read_one(tmp_path, **fields)


def test_version_1_cannot_have_unanswerable_questions(tmp_path):
    with pytest.raises(QajaxError, match=r'why-0.*Set "version" to "v2\.0"'):
        read_questions(toy.write_squad(tmp_path / "d.json", QUESTIONS, "1.1")).require_labels()


def test_bad_rows_are_skipped_only_on_request_and_named(tmp_path, caplog):
    path = toy.write_squad(tmp_path / "d.json", [*QUESTIONS, Question("ghost", "Who?", "Ada.", (Gold("Bo", 0),))])
    with pytest.raises(QajaxError, match="ghost"):
        read_questions(path, for_training=True)
    assert read_questions(path, skip_bad=True, for_training=True).questions == QUESTIONS
    assert "skipped 1: data[6].paragraphs[0].qas[0] (id 'ghost')" in caplog.text


def test_all_faults_are_listed_at_once(tmp_path):
    with pytest.raises(QajaxError, match=r"(?s)2 faults.*what-0.*duplicate.*why-0.*duplicate"):
        read_questions(toy.write_squad(tmp_path / "d.json", QUESTIONS + QUESTIONS[:2]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"data": [\n{"title": "cut sh', "line 2, column 11: not valid JSON: Unterminated string"),
        (b"", "empty"),
        (b'{"data": []}', "no questions"),
        (b'{"data": [{"title": "t"}]}', r"data\[0\]: has no .* its keys are 'title'"),
        (b'{"data": [3]}', r"data\[0\]: is not an object"),
        (b'{"data": [], "data": []}', "'data' appears more than once"),
        (b'{\n"caf\xe9": 1}', "line 2: byte 0xe9 is not valid UTF-8"),
        (gzip.compress(TEXT.encode())[:50], "cut short"),
        (b"[" * 200_000, "nested too deeply"),
        (b'{"question": "Q?", "context": "c"}\n{"question": "Q', "line 2, column 14: not valid JSON"),
        (b"name,age\nAda,36\n", "needs columns named question and context.*'name,age'"),
        (b"question,context,Context\nQ?,a,b\n", "line 1: both 'context' and 'Context'"),
        (b"question,context,answer\nQ?,a, b,a\n", "line 2: it has 4 cells, but the header has 3"),
        (b"question,context,answer\nQ?,a b", "line 2: .*may be cut short"),
        (b'question,context,answer\nQ?,"a b,a\nR?,c,c\n', "line 2: a quoted cell is not closed"),
        (b"id,question,context,answer\n1,Q?,a b,a\n1,Q?,a b,\n", "line 3 .*duplicate id: line 2"),
        (b"question,context,answer\nQ?,a\nb,a\n", "(?s:2 faults.*line break may lack its quotes)"),
        (b"question,context,answer\nQ?,In 1912.,12\n", "'12' occurs only inside a word"),
        (b"document,question,text,answer\na.txt,Q?,c,\n", "both 'document' and 'text' could be the context"),
        (b"PAR1 and no more", "Parquet file is damaged"),
        (b"PK\x03\x04", "workbook or zip file is damaged"),
    ],
    ids=range(21),
)
def test_a_broken_file_is_named_with_the_cause(tmp_path, content, message):
    (tmp_path / "d.json").write_bytes(content)
    with pytest.raises(QajaxError, match=rf"(?s)d\.json.*{message}"):
        read_questions(tmp_path / "d.json", for_training=True)


@pytest.fixture
def hub_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    rows = [
        {
            "id": q.id,
            "title": q.title,
            "context": q.context,
            "question": q.text,
            "answers": {"text": [a.text for a in q.answers], "answer_start": [a.start for a in q.answers]},
        }
        for q in QUESTIONS
    ]
    datasets.Dataset.from_list(rows).to_parquet(tmp_path / "shops/validation.parquet")
    datasets.Dataset.from_list(rows).remove_columns("context").to_parquet(tmp_path / "bare/train.parquet")
    return tmp_path


@pytest.mark.parametrize(("suffix", "count"), [(":validation", 6), (":default:validation", 6), (":validation[:2]", 2)])
def test_hub_columns_give_the_same_questions(hub_folder, suffix, count):
    assert read_questions(f"hf:{hub_folder}/shops{suffix}").questions == QUESTIONS[:count]


@pytest.mark.parametrize(
    ("spec", "message"),
    [("shops", "expected hf:NAME"), ("shops:test", "cannot be loaded.*test"), ("bare:train", '"context" is missing')],
)
def test_hub_mistakes_are_explained(hub_folder, spec, message):
    with pytest.raises(QajaxError, match=message):
        read_questions(f"hf:{hub_folder}/{spec}")


def test_a_hub_name_passes_its_parts_on(monkeypatch):
    def unreachable(*arguments, **options):
        raise ConnectionError(f"{arguments} {options}")

    monkeypatch.setattr(datasets, "load_dataset", unreachable)
    with pytest.raises(QajaxError, match=r"\('a/b', 'c'\) {'split': 'train', 'revision': 'refs/pr/1'}"):
        read_questions("hf:a/b:c:train@refs/pr/1")


def test_the_sample_is_a_third_unanswerable_and_its_parts_are_apart():
    train, dev = (read_questions(f"sample:{part}").questions for part in ("train", "dev"))
    assert len(train) >= 400
    for part in (train, dev):
        assert 3 * sum(not question.answers for question in part) == len(part)
    assert not {q.context for q in train} & {q.context for q in dev}
