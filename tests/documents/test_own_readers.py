import gzip
from email.message import EmailMessage

import pytest

import qajax
from qajax.documents import own_readers
from qajax.documents.reading import document_from_bytes, read_document
from qajax.retrieval.folders import read_documents


@pytest.fixture(autouse=True)
def _no_readers(monkeypatch):
    monkeypatch.setattr(own_readers, "_READERS", {})


def test_a_program_supplies_the_pages_of_a_file_that_qajax_would_refuse(tmp_path):
    qajax.register_file_reader([".djvu", ".DJV"], lambda content, name: content.decode().split("\0"))
    (path := tmp_path / "a.djv.gz").write_bytes(gzip.compress(b"One.\0\0Three."))
    document = read_document(path)
    assert (document.text, document.source) == ("One.\n\nThree.", str(path))
    assert document.place_of(6, 11) == {"page": 3, "part": "page 3", "ocr": False}


def test_the_longest_ending_wins_and_none_leaves_a_file_to_qajax():
    qajax.register_file_reader("*", lambda content, name: None if name == "a.html" else "any")
    qajax.register_file_reader(".txt", lambda content, name: "own")
    assert [document_from_bytes(b"<p>a</p>", name).text for name in ("a", "a.txt", "a.html")] == ["any", "own", "a"]


def test_attachments_go_to_the_reader_too():
    qajax.register_file_reader(".bin", lambda content, name: ["Supplied."])
    mail = EmailMessage()
    mail.add_attachment(b"\0", "application", "octet-stream", filename="a.bin")
    document = document_from_bytes(mail.as_bytes(), "a.eml")
    assert document.place_of(document.text.index("Supplied"), len(document.text))["part"] == "attachment a.bin, page 1"


@pytest.mark.parametrize(
    ("read", "cause"),
    [
        (lambda content, name: 1 / 0, "Your reader raised ZeroDivisionError: division by zero."),
        (lambda content, name: b"a", "Your reader must return a string, a list of strings or None, not b'a'."),
        (lambda content, name: ["", " "], "It has no text."),
    ],
)
def test_a_file_that_the_reader_fails_on_is_skipped(tmp_path, read, cause):
    qajax.register_file_reader(".bad", read)
    for name in ("a.bad", "b.txt"):
        (tmp_path / name).write_text("Text.")
    collection = read_documents([tmp_path])
    assert (len(collection.documents), [each.cause for each in collection.skipped]) == (1, [cause])


@pytest.mark.parametrize(("endings", "read"), [("pdf", str), (None, str), (str, ".pdf"), (".pdf", "text")])
def test_wrong_arguments_are_refused(endings, read):
    with pytest.raises(qajax.QajaxError, match="register_file_reader: "):
        qajax.register_file_reader(endings, read)
