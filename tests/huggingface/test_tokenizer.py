import pytest

from qajax.huggingface import tokenizer

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "mill", "barley"]


def test_a_conversion_is_cached_until_its_files_change_or_the_cache_is_damaged(tmp_path, monkeypatch):
    def ids():
        return tokenizer.read_tokenizer(tmp_path).encode(["Mill"])[0].ids.tolist()

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "vocab.txt").write_text("\n".join(WORDS))
    assert ids() == [5]
    with monkeypatch.context() as patch:
        patch.setattr(tokenizer, "_convert", pytest.fail)
        assert ids() == [5]
    (cached,) = tmp_path.glob("cache/qajax/tokenizers/*")
    cached.write_text(cached.read_text()[:100])
    assert ids() == [5]
    (tmp_path / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    assert ids() == [1]
