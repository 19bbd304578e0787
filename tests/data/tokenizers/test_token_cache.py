import numpy as np
import pytest

from qajax.data.tokenizers import token_cache
from qajax.data.tokenizers.subwords import SubwordTokenizer

TEXTS = ["The mill was built in 1841.", "", "half a pair \ud83d", "Who built it?"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(token_cache, "_FEWEST_CHARACTERS", 1)
    return tmp_path / "qajax" / "questions"


def test_the_second_time_nothing_is_tokenized(folder, tokenizer, monkeypatch):
    first = tokenizer.encode(TEXTS)
    monkeypatch.setattr(SubwordTokenizer, "_encode", None)
    np.testing.assert_equal(tokenizer.encode(TEXTS), first)


def test_other_texts_and_other_tokenizers_have_their_own_entries(folder, tokenizer):
    tokenizer.encode(["ab", "c"])
    tokenizer.encode(["a", "bc"])
    SubwordTokenizer(tokenizer.definition + "\n").encode(["ab", "c"])
    assert len([*folder.iterdir()]) == 3


@pytest.mark.parametrize(
    "damage", [lambda whole: b"", lambda whole: whole[:-40], lambda whole: whole[:190] + b"other" + whole[195:]]
)
def test_a_damaged_entry_is_made_again(folder, tokenizer, caplog, damage):
    first = tokenizer.encode(TEXTS)
    (path,) = folder.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    for _ in range(2):
        np.testing.assert_equal(tokenizer.encode(TEXTS), first)
    assert caplog.text.count("the cached tokens are damaged") == 1


def test_only_the_latest_entries_stay(folder, tokenizer, monkeypatch):
    monkeypatch.setattr(token_cache, "_MOST_FILES", 8)
    for number in range(11):
        tokenizer.encode([str(number)])
    assert len([*folder.iterdir()]) == 8


def test_a_cache_that_cannot_be_written_is_done_without(folder, tokenizer, caplog):
    folder.parent.write_text("a file in the folder's place")
    assert len(tokenizer.encode(TEXTS)) == len(TEXTS)
    assert not caplog.text
