import os
from pathlib import Path

import pytest
import toy
from hypothesis import given
from hypothesis import strategies as st

from qajax import QajaxError
from qajax.documents.document import Document, Part, Skipped
from qajax.documents.passages import Passage, as_printed, cut_passages, cut_sentences, sentence_in
from qajax.retrieval.collection import Collection
from qajax.retrieval.folders import read_documents

PIECES = [
    "word ",
    "A long sentence ends here. " * 12,
    "x" * 700,
    "\n",
    "\n\n",
    "\r\n\r\n",
    " ",
    "毎朝。",
    "**",
    "[a](b)",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


def read(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    return read_documents([tmp_path / name]).documents[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_file_is_read_as_it_is(tmp_path, encoding):
    assert read(tmp_path, "notes", "Café\r\n 🦊".encode(encoding)).text == "Café\r\n 🦊"


def test_html_gives_the_text_that_a_browser_shows(tmp_path):
    page = """<!DOCTYPE html><meta charset="iso-8859-1"><title>Mill</title><style>p {}</style><script>a<b</script>
    <h1>The <b>m</b>ill</h1><p>Built in
    1841<br>for £5 &amp; rye – <!-- no --><span hidden>no</span>once.<ul><li>oats<li>rye</ul>
    <table><tr><td>a<td>b</table>"""
    text = read(tmp_path, "page", page.encode("cp1252")).text
    assert text == "Mill\n\nThe mill\n\nBuilt in 1841\nfor £5 & rye – once.\n\noats\nrye\n\na: b."


@pytest.mark.parametrize("charset", ["utf-16", "utf8mb4", "undefined"])
def test_html_with_a_false_charset_footnotes_and_hidden_parts(tmp_path, charset):
    page = f'<meta charset="{charset}">Café, 1841<sup>3</sup><i style="display: none">no</i><li hidden>no<li>yes'
    assert read(tmp_path, "page.html", page.encode()).text == "Café, 1841 [3]\nyes"


def test_deeply_nested_html_loses_nothing(tmp_path):
    assert read(tmp_path, "page.html", b"<span>" * 3000 + b"deep").text == "deep"


def test_a_pdf_knows_its_pages_and_does_not_take_a_blank_one_for_a_scan(tmp_path, caplog):
    document = read(tmp_path, "scan.pdf", toy.pdf(["Ada sells eggs.", "", "Bo sells boats."]))
    assert [document.place_of(at := document.text.index(word), at + 1)["page"] for word in ("Ada", "eggs", "Bo")] == [
        1,
        1,
        3,
    ]
    assert not caplog.text


def test_a_folder_is_read_once_and_what_is_unreadable_is_named(tmp_path, caplog):
    (tmp_path / "sub/.git").mkdir(parents=True)
    files = {"a.txt": b"a", "sub/b.md": b"b", "sub/.git/c": b"c", "d.bin": b"\x7fELF\2\1\1\0", "e.txt": b"caf\xe9"}
    for name, content in (files | {"f.pdf": b"%PDF-1.4 cut", "g.html": b"<script>a</script>"}).items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "sub/link").symlink_to(tmp_path / "gone")
    collection = read_documents([tmp_path, tmp_path / "a.txt"])
    assert [document.text for document in collection.documents] == ["a", "b"]
    causes = {
        "d.bin": "It is a binary file",
        "e.txt": "Line 1: byte 0xe9",
        "f.pdf": "The PDF is damaged",
        "g.html": "It has no text.",
        "pipe": "It is not a regular file.",
        "sub/link": "It is a broken link.",
    }
    for skipped, (name, cause) in zip(collection.skipped, causes.items(), strict=True):
        assert (skipped.source, skipped.page, skipped.cause[: len(cause)]) == (str(tmp_path / name), None, cause)
        assert caplog.text.count(f"{name}: {cause}") == 1


def test_a_folder_that_cannot_be_listed_is_skipped(tmp_path, monkeypatch):
    def listing(folder, real=Path.iterdir):
        if folder.name == "locked":  # Permissions would not stop the root user.
            raise PermissionError(13, "Permission denied")
        return real(folder)

    (tmp_path / "locked").mkdir()
    (tmp_path / "a.txt").write_text("a")
    monkeypatch.setattr(Path, "iterdir", listing)
    cause = "It cannot be read: Permission denied."
    assert read_documents([tmp_path]).skipped == (Skipped(str(tmp_path / "locked"), None, cause),)


def test_one_error_gives_the_causes_when_nothing_can_be_read(tmp_path, caplog):
    with pytest.raises(QajaxError, match="there is no document to read"):
        read_documents([tmp_path])
    (tmp_path / "a.txt").touch()
    with pytest.raises(QajaxError, match=r"^\S+a.txt: has no text.$"):
        read_documents([tmp_path / "a.txt"])
    (tmp_path / "b.png").write_bytes(b"\0\1")
    with pytest.raises(QajaxError, match=r"no document to read.*\n.*a.txt: has no text.\n.*b.png: is a binary"):
        read_documents([tmp_path])
    assert not caplog.text
    with pytest.raises(QajaxError, match="gone: no such file or folder"):
        read_documents([tmp_path, tmp_path / "gone"])


@given(TEXTS, st.booleans())
def test_passages_cover_the_text_and_map_back_to_it(text, is_markdown):
    passages = cut_passages(Document(text, is_markdown=is_markdown))
    covered = {offset for passage in passages for offset in range(passage.start, passage.end)}
    assert all(offset in covered or character.isspace() for offset, character in enumerate(text))
    for passage in passages:
        assert 0 < passage.end - passage.start <= 1500
        tidied, offsets = passage.tidied()
        assert offsets == sorted(set(offsets))
        assert ["".join(text[offset].split()) or " " for offset in offsets] == list(tidied)


def test_a_model_sees_markdown_as_running_text():
    text = "# Mill\n\nBuilt in **1841** by\n[Ada](ada_(1).md 'x'), _so_ `2*3*4` or 5*4 m_a_x.".replace("'", '"')
    assert (
        Passage(Document(text, is_markdown=True), 0, len(text)).tidied()[0]
        == "Mill Built in 1841 by Ada, so 2*3*4 or 5*4 m_a_x."
    )


@pytest.mark.parametrize(
    ("text", "span", "sentence"),
    [
        ("It stood. Dr. J. Osk built it in 1841. It fell.", "1841", "Dr. J. Osk built it in 1841."),
        ("Mill\n\nIt was built\nin 1841", "1841", "It was built\nin 1841"),
        ("One. Two. Three. Four.", "o. Th", "Two. Three."),
        ("- oats\n- rye\n- barley", "rye", "- rye"),
        ("朝です。毎朝六時。終わり。", "六時", "毎朝六時。"),
    ],
)
def test_the_sentence_around_a_span(text, span, sentence):
    assert sentence_in(Document(text), text.index(span), text.index(span) + len(span)) == sentence


def test_ranking_matches_word_forms_accents_and_unspaced_scripts():
    texts = {"filler": "The shop is open.", "mill": "Grinding began at the café.", "bell": "鐘は毎朝六時に鳴る。"}
    collection = Collection([Document(text, name) for name, text in texts.items()])
    for question, source in (("Who grinds?", "mill"), ("Which CAFE?", "mill"), ("いつ鳴る", "bell"), ("?", "filler")):
        assert [passage.document.source for passage in collection.best(question, 1)] == [source]
    assert collection.without("mill").best("Who grinds?", 1)[0].document.source == "filler"


@given(st.lists(st.sampled_from(["Ab. ", "c", " ", "\n", "\n\n", "- ", "...", "x" * 900, "y " * 500]), max_size=12))
def test_sentences_hold_every_letter_once_and_are_never_very_long(pieces):
    text = "".join(pieces)
    sentences = [text[start:end] for start, end in cut_sentences(Document(text))]
    assert [*filter(str.isalnum, "".join(sentences))] == [*filter(str.isalnum, text)]
    assert all(each == each.strip() and 0 < len(each) <= 1500 for each in sentences)


def test_the_printed_document_keeps_each_word_on_its_page():
    printed = as_printed(Document("One\r\n\x1b\r\nTwo\r\nThree\n\n", parts=[Part(0, 1), Part(8, 2), Part(13, 3)]))
    assert printed.text == "One\n\\x1b\nTwo\nThree"
    assert [printed.text[start:][:3] for start in printed.page_starts] == ["One", "Two", "Thr"]
