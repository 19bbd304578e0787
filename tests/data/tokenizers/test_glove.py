import gzip
import zipfile

import huggingface_hub
import pytest

import qajax
from qajax import QajaxError
from qajax.data.tokenizers import glove
from qajax.data.tokenizers.glove import read_glove

PLAIN = "the 0.5 -1.0 2e0\n1990 1.0 2.0 3.0\ncafé 0.0 0.25 4.0\n"
EXPECTED = {"the": [0.5, -1, 2], "1990": [1, 2, 3], "café": [0, 0.25, 4]}


def table(source):
    found = read_glove(str(source))
    return dict(zip(found.words, found.vectors.tolist(), strict=True))


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return path


@pytest.mark.parametrize(
    "content",
    [
        PLAIN.encode(),
        gzip.compress(PLAIN.encode(), mtime=0),
        f"3 3\n{PLAIN}".replace("\n", " \n").encode(),
        f"3 3\n{PLAIN}".replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.encode("utf-16"),
        f"\n{PLAIN}\n".replace(" ", "\t").encode(),
        PLAIN.strip().encode(),
    ],
    ids=["plain", "gzip", "header", "bom and crlf", "utf-16", "tabs and blank lines", "no last line break"],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "v#1").write_bytes(content)
    assert table(tmp_path / "v#1") == EXPECTED


@pytest.mark.parametrize("token", [". . .", "at name@domain.com", "route 66", "a\u00a0b", "\x85", "to infinity"])
@pytest.mark.parametrize("first", [True, False])
def test_a_token_may_hold_spaces(tmp_path, token, first):
    row = f"{token} 7.0 8.0 9.0\n"
    (tmp_path / "v").write_text(row + PLAIN if first else PLAIN + row, encoding="utf-8")
    assert table(tmp_path / "v") == EXPECTED | {token: [7, 8, 9]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{PLAIN}\ncat 1.0 2.0\n".encode(), "v, line 5: has 2 numbers, but the file's vectors are 3 wide"),
        (f"{PLAIN}big cat 1.0 2.0\n".encode(), "line 4: has 2 numbers"),
        (f"{PLAIN}cat 1.0 2.0 3.0 4.0\n".encode(), "line 4: has 4 numbers"),
        (f"{PLAIN}cat 1 2 3 4\n".encode(), "line 4: has 4 numbers"),
        (f"{PLAIN}dog 0.1 0.2 0.3cat 0.4 0.5 0.6\n".encode(), "line 4: has 5 numbers"),
        (f"{PLAIN}cat 0.3 0.7 1 0.4 0.5 0.6\n".encode(), "line 4: has 6 numbers"),
        (f"cat 1.0 2.0\n{PLAIN}".encode(), "line 1: has 2 numbers"),
        (f"3 4\n{PLAIN}".encode(), "line 2: has 3 numbers, but the file's vectors are 4 wide"),
        (f"{PLAIN}cat 1.0 nan 1e99\n".encode(), "line 4: .*not finite"),
        (PLAIN.encode("latin-1"), "line 3: is not UTF-8"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-9], "damaged or cut short"),
        (b"some prose\n", "line 1: expected a token and then its vector"),
        (b"", "holds no word vectors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "v").write_bytes(content)
    with pytest.raises(QajaxError, match=message):
        table(tmp_path / "v")


def test_repeated_tokens_and_a_wrong_count_are_reported(tmp_path, caplog):
    (tmp_path / "v").write_text(f"9 3\n{PLAIN}the 9.0 9.0 9.0\n", encoding="utf-8")
    assert table(tmp_path / "v") == EXPECTED
    assert "'the' on line 5" in caplog.text
    assert "promises 9 vectors, but it holds 4" in caplog.text


def test_a_zip_file_needs_a_member_only_if_it_has_several(tmp_path):
    assert table(zipped(tmp_path / "one.zip", {"in/v.txt": PLAIN, "__MACOSX/._v.txt": "x"})) == EXPECTED
    two = zipped(tmp_path / "two.zip", {"a.txt": "a 1.0\n", "b.txt": PLAIN})
    assert (table(f"{two}#a.txt"), table(f"{two}#b.txt")) == ({"a": [1]}, EXPECTED)
    for source in (two, f"{two}#c.txt"):
        with pytest.raises(QajaxError, match=r"choose one of its files.*a\.txt, b\.txt"):
            table(source)


def test_a_file_is_parsed_once_unless_it_or_its_copy_changes(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    parsed, parse = [], glove.parse_vectors
    monkeypatch.setattr(glove, "parse_vectors", lambda *arguments: parsed.append(1) or parse(*arguments))
    (tmp_path / "v").write_text(PLAIN, encoding="utf-8")
    assert (table(tmp_path / "v"), table(tmp_path / "v"), len(parsed)) == (EXPECTED, EXPECTED, 1)

    (copy,) = tmp_path.rglob("*.npy")
    copy.write_bytes(copy.read_bytes()[:-4])
    assert (table(tmp_path / "v"), len(parsed)) == (EXPECTED, 2)
    assert "is damaged" in caplog.text

    (tmp_path / "v").write_text("a 1.0\n")
    assert table(tmp_path / "v") == {"a": [1]}


def test_the_default_comes_from_the_hub(tmp_path, monkeypatch):
    files = {("stanfordnlp/glove", "glove.6B.zip"): zipped(tmp_path / "z", {"x": "", "glove.6B.100d.txt": PLAIN})}
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *key, revision: files[key])
    assert table(qajax.Recipe().data.glove) == EXPECTED
    with pytest.raises(QajaxError, match=r"cannot be fetched.*Set data\.glove"):
        table("hf:some/other/file.zip")
