import gzip
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qajax import QajaxError
from qajax.data.corpus import sources as corpus_module
from qajax.data.corpus.sources import open_corpus
from qajax.data.corpus.token_stream import sequence_starts, sequences_at, token_stream
from qajax.data.tokenizers.bpe import train_tokenizer

TEXT = "The mill, the hill and the Café.\r\nThey fill   the mill\n\nwith 🦊 still. <|endoftext|> " * 20


@pytest.fixture(scope="module")
def lossless():
    return train_tokenizer("bytes", 30, lambda: [TEXT])


def texts_of(corpus):
    return ["".join(document) for document in corpus.documents()]


def folder_of(folder, **files):
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return open_corpus(folder, "text")


@given(st.text())
def test_the_byte_level_kind_loses_nothing(lossless, text):
    (tokens,) = lossless.encode([text + "<|endoftext|>"])
    assert lossless.decode(tokens) == text + "<|endoftext|>"
    assert lossless.boundary not in tokens


def test_the_papers_kind_is_lower_cased_and_marks_the_ends_of_words():
    tokenizer = train_tokenizer("lowercase", 12, lambda: [TEXT])
    model = json.loads(tokenizer.definition)["model"]
    assert (len(model["merges"]), model["vocab"]["<unk>"], tokenizer.is_lossless) == (12, 0, False)
    assert tokenizer.encode(["THE"])[0].tolist() == [model["vocab"]["the</w>"]]
    assert tokenizer.decode(tokenizer.encode(["The  Mill,"])[0]) == "the mill ,"


@pytest.mark.parametrize("kind", ["lowercase", "bytes"])
def test_the_same_text_gives_the_same_vocabulary(kind):
    assert len({train_tokenizer(kind, 25, lambda: [TEXT]).definition for _ in range(4)}) == 1


@pytest.mark.parametrize("piece", [40, 41, 64, 2**15])
def test_reading_in_pieces_changes_no_token(lossless, tmp_path, monkeypatch, piece):
    monkeypatch.setattr(corpus_module, "_PIECE", piece)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    stream = token_stream(folder_of(tmp_path, a=TEXT, b="", c="mill"), lossless)
    first, second = lossless.encode([TEXT, "mill"])
    assert stream.tolist() == [lossless.boundary, *first, lossless.boundary, *second]


def test_files_read_alike_however_they_were_saved(tmp_path, caplog):
    saved = {"a": TEXT, "b": TEXT.encode("utf-8-sig"), "c": TEXT.encode("utf-16"), "d": gzip.compress(TEXT.encode())}
    corpus = folder_of(tmp_path, **saved, e=b"\x89PNG\r\n\x1a\n\0\0\0\r")
    assert texts_of(corpus) == [TEXT] * 4
    assert (corpus.summary()["documents"], corpus.summary()["bytes"]) == (4, 4 * len(TEXT.encode()))
    assert "e: is a binary file" in caplog.text


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "the corpus is empty"),
        ({"a": "", "b": " \n"}, "the corpus is empty"),
        ({"a": b"fine\n" * 9000 + b"caf\xe9 au lait"}, "a, line 9001: byte 0xe9 is not valid UTF-8"),
        ({"a": gzip.compress(np.random.default_rng(0).bytes(9000).hex().encode())[:-9]}, "a: cannot be read"),
    ],
)
def test_a_bad_corpus_names_the_cause(tmp_path, files, message):
    with pytest.raises(QajaxError, match=message):
        folder_of(tmp_path, **files).summary()


def test_the_holdout_is_the_last_documents_or_the_end_of_the_only_one(tmp_path):
    assert [*map(texts_of, folder_of(tmp_path, a="0123456789").hold_out(0.2))] == [["01234567"], ["89"]]
    corpus = folder_of(tmp_path, d="4", c="3", b="2", a="1")
    assert [*map(texts_of, corpus.hold_out(0.5))] == [["1", "2"], ["3", "4"]]
    assert [*map(texts_of, corpus.hold_out(0.01))] == [["1", "2", "3"], ["4"]]


def test_tokens_are_written_once_and_again_if_cut_short(lossless, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    corpus = folder_of(tmp_path, a=TEXT)
    whole = token_stream(corpus, lossless).tolist()
    (file,) = tmp_path.glob(".cache/qajax/tokens/*")
    written = file.stat().st_mtime_ns
    assert isinstance(token_stream(corpus, lossless), np.memmap)
    assert file.stat().st_mtime_ns == written
    file.write_bytes(file.read_bytes()[:100])
    assert token_stream(corpus, lossless).tolist() == whole
    assert "cut short" in caplog.text


@given(st.integers(2, 60), st.integers(2, 12))
def test_scoring_predicts_every_token_once(tokens, length):
    starts = sequence_starts(tokens, length, None).tolist()
    batch = sequences_at(np.arange(tokens), starts, len(starts) + 1, length)
    assert [token for row, count in zip(*batch, strict=True) for token in row[1 : count + 1]] == [*range(1, tokens)]


def test_a_hub_data_set_has_a_document_for_each_row(tmp_path):
    (tmp_path / "train.jsonl").write_text('{"body": "One."}\n{"body": null}\n{"body": "Two."}\n')
    assert texts_of(open_corpus(f"hf:{tmp_path}:train", "body")) == ["One.", "", "Two."]
    with pytest.raises(QajaxError, match=r"no column 'text'. Set corpus.column to one of body"):
        open_corpus(f"hf:{tmp_path}:train", "text")
