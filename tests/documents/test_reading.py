import gzip
import io
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from qajax import QajaxError
from qajax.documents.reading import document_from_bytes, read_document

CASES = Path(__file__).parents[1] / "cases/documents"


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "<a>text</a>")
    return content.getvalue()


@pytest.mark.parametrize(
    ("file", "sentence"),
    [
        ("filled_form.pdf", "Main crop: runner beans."),
        ("implied_end.html", "The lock was rebuilt in 1908."),
        ("letter.rtf", "The monthly rent is £640, payable in advance."),
        ("mail.eml", "The deposit for the autumn outing is £45"),
        ("note.docx", "The canal was closed in 1952."),
    ],
)
def test_a_format_is_known_by_its_content_even_when_gzipped(file, sentence):
    text = read_document(CASES / file).text
    assert sentence in text
    assert document_from_bytes(gzip.compress((CASES / file).read_bytes()), "standard input").text == text


def test_markdown_without_a_name_still_hides_its_comments():
    content = (CASES / "commented_out.md").read_bytes()
    assert (
        document_from_bytes(content, "standard input").hidden == read_document(CASES / "commented_out.md").hidden != []
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.doc", b"\xd0\xcf\x11\xe0\0\0", "is an old Office file that is damaged, cut short, or of a kind"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage\0".encode("utf-16-le"), "is locked"),
        ("a.pages", zipped("Index/Document.iwa"), "is a word processor's file"),
        ("a.mobi", b"\0\0BOOKMOBI", "is an e-book"),
        ("a.zip", zipped("a.txt"), "is a zip file, and no document. Unzip it"),
        ("a", b"%!PS-Adobe-3.0\n", "is PostScript"),
        ("a", b"% A paper\n\\documentclass{article}", "is TeX source"),
        ("a.tex", b"\\section{Mill}", "is TeX source"),
        ("a", b'<?xml version="1.0"?><svg/>', "is a drawing"),
        ("a.kml", b'<?xml version="1.0"?><kml/>', "is XML"),
        ("a", b'{"cells": [{"cell_type": "code"}]}', "is a Jupyter notebook"),
        ("ls.1.gz", gzip.compress(b'.\\" A page\n.TH LS 1'), "is roff source"),
        ("a.png", b"\x89PNG\0\0", "is a binary file"),
        ("a.md", b"<!-- Nothing shows. -->", "has no text"),
        ("a.gz", gzip.compress(b"a" * 2_000_000), "holds more than 1 MB once unpacked"),
        ("a.gz", gzip.compress(bytes(range(32, 127)) * 99)[:-9], "the gzip file is damaged or cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_understood_is_refused_by_name(tmp_path, monkeypatch, name, content, cause):
    monkeypatch.setenv("QAJAX_MAX_FILE_MB", "1")
    (tmp_path / name).write_bytes(content)
    for read in (lambda: read_document(tmp_path / name), lambda: document_from_bytes(content, name)):
        with pytest.raises(QajaxError, match=f"{name}: {cause}"):
            read()


@pytest.mark.parametrize("name", ["notes.log", "README.doc", "version.1", "a.rst", "a.rtf", "a.eml"])
def test_plain_text_under_any_other_name_is_read(name):
    assert document_from_bytes(b"Use <b> for bold.", name).text == "Use <b> for bold."


@pytest.mark.parametrize("file", ["letter.rtf", "note.docx", "page_footer.pdf"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_that_is_cut_short_is_refused_or_loses_nothing(file, pack):
    whole, text = pack((CASES / file).read_bytes()), read_document(CASES / file).text
    for end in range(10, len(whole), len(whole) // 100 + 1):
        with suppress(QajaxError):
            assert document_from_bytes(whole[:end], file).text == text
