import io

import datasets
import numpy as np
import pandas as pd
import pytest
import toy

import qajax
from qajax import QajaxError
from qajax.config import to_yaml
from qajax.data.corpus.sources import open_corpus
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import load_splits
from qajax.data.sentences.sources import SentencesConfig, read_examples
from qajax.files.reading import local_path
from qajax.studies.study import read_study, variant_recipes

QUESTIONS = toy.shop_questions(3)
ROWS = [
    {
        "id": q.id,
        "title": q.title,
        "context": q.context,
        "question": q.text,
        "answers": {"text": q.golds, "answer_start": [gold.start for gold in q.answers]},
    }
    for q in QUESTIONS
]
FORMS = {
    "list": list,
    "frame": pd.DataFrame,
    "data set": datasets.Dataset.from_list,
    "formatted data set": lambda rows: datasets.Dataset.from_list(rows).with_format("numpy"),
    "frame of arrays": lambda rows: datasets.Dataset.from_list(rows).to_pandas(),
    "indexed frame": lambda rows: pd.DataFrame(rows).set_index("id"),
}


@pytest.fixture(params=FORMS)
def form(request):
    return FORMS[request.param]


def read_sentences(source):
    return read_examples(source, SentencesConfig(), needs_labels=True, skip_bad=False)


def test_questions_sentences_and_a_corpus_are_read_from_rows(form):
    assert read_questions(form(ROWS)).questions == QUESTIONS
    rows = [{"id": "a", "text": "Good.", "label": 1}, {"id": "b", "text": "Bad.", "label": 0}]
    examples = read_sentences(form(rows)).examples
    assert [(each.id, *each.texts, *each.spellings) for each in examples] == [("a", "Good.", "1"), ("b", "Bad.", "0")]
    assert list(open_corpus(form(rows), "text").pieces()) == ["Good.", "Bad."]
    with pytest.raises(QajaxError, match="has no column 'body'"):
        open_corpus(form(rows), "body")


@pytest.mark.parametrize("options", [{}, {"dtype_backend": "pyarrow"}, {"dtype_backend": "numpy_nullable"}])
def test_a_frame_reads_like_the_file_that_it_came_from(tmp_path, options):
    (path := tmp_path / "d.csv").write_text(
        "id,question,context,answers,start,answerable\n1,When?,In 1841.,1841,3,True\n2,Who?,In 1841.,,,\n"
    )
    assert read_questions(pd.read_csv(path, **options)).questions == read_questions(path).questions


def test_a_missing_list_of_answers_is_unlabelled():
    frame = pd.DataFrame([ROWS[0], {key: value for key, value in ROWS[1].items() if key != "answers"}])
    assert read_questions(frame).questions[1].answers is None


def test_a_recipe_holds_a_name_that_the_same_rows_get_again(form, tmp_path):
    config = qajax.load_config(qajax.Recipe(), {f"data.{key}": form(ROWS) for key in ("train", "holdout", "eval")})
    assert config.data.train == config.data.holdout == config.data.eval
    assert config.data.train != qajax.load_config(config, {"data": {"train": form(ROWS[1:])}}).data.train
    (tmp_path / "r.yaml").write_text(to_yaml(config))
    assert [part.questions for part in load_splits(qajax.load_config(tmp_path / "r.yaml").data)] == [QUESTIONS] * 3


def test_a_study_takes_rows_too(tmp_path):
    (tmp_path / "s.yaml").write_text("recipe: albert-squad2\ngrid: {train.epochs: [1, 2]}")
    recipes = variant_recipes(read_study(tmp_path / "s.yaml"), "s", {"data.train": pd.DataFrame(ROWS)})
    assert [read_questions(recipe.data.train).questions for recipe in recipes.values()] == [QUESTIONS] * 2


def test_a_later_change_to_the_rows_does_not_reach_the_recipe():
    rows = [{"question": "Q?", "context": "Before."}]
    config = qajax.load_config(qajax.Recipe(), {"data.train": rows})
    rows[0]["context"] = "After."
    assert read_questions(config.data.train).contexts() == {"Before."}


def test_rows_of_another_process_are_asked_for_again():
    with pytest.raises(QajaxError, match=r"memory:0123: .*this process does not have them"):
        read_questions("memory:0123")


@pytest.mark.parametrize(
    "value",
    [
        None,
        3,
        b"d.json",
        object(),
        ["a.json"],
        {1},
        [],
        {},
        np.zeros((2, 2)),
        np.array(1),
        pd.Series([1]),
        io.StringIO("x"),
        datasets.DatasetDict(),
        pd.DataFrame([[1, 2]], columns=["a", "a"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_anything_else_is_a_clear_error(value):
    for read in (read_questions, read_sentences, lambda source: open_corpus(source, "text"), local_path):
        with pytest.raises(QajaxError):
            read(value)


@pytest.mark.parametrize("key", ["train", "eval", "holdout"])
@pytest.mark.parametrize("value", [object(), ["a.json"], np.zeros(9), pd.Series(range(999))], ids=range(4))
def test_anything_else_in_a_recipe_is_a_short_error(key, value):
    with pytest.raises(QajaxError, match=rf"data\.{key}: .{{,200}}$"):
        qajax.load_config(qajax.Recipe(), {f"data.{key}": value})
