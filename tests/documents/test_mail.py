import base64
import gzip
import io
import re
from email.message import EmailMessage
from mailbox import mbox
from pathlib import Path

import pytest

from qajax import QajaxError
from qajax.documents.document import Document, Part
from qajax.documents.formats.mail import mail_document
from qajax.documents.reading import document_from_bytes

CASES = Path(__file__).parents[1] / "cases/documents"


def mail(text, subject="Outing", **options):
    message = EmailMessage()
    message["Subject"] = subject
    message.set_content(text, **options)
    return message


def read(message, name="message"):
    return document_from_bytes(bytes(message), name).text


@pytest.mark.parametrize("transfer", ["quoted-printable", "base64", "8bit"])
@pytest.mark.parametrize(
    ("charset", "text"), [("utf-8", "£45 <b> 日本"), ("iso-8859-1", "£45"), ("iso-2022-jp", "日本")]
)
def test_headers_and_bodies_are_decoded(transfer, charset, text):
    assert read(mail(text, "Café", charset=charset, cte=transfer)) == f"Subject: Café\n\n{text}"


def test_a_space_after_the_transfer_encoding_changes_nothing():
    assert "is £45" in read((CASES / "mail.eml").read_bytes().replace(b"\n", b" \n", 6))


def test_alternatives_are_read_once_and_html_alone_is_read():
    message = mail("On Monday Friday")
    message.add_alternative("<p>On <s>Monday</s> Friday", subtype="html")
    assert read(message) == read(mail("<p>On Friday", subtype="html")) == "Subject: Outing\n\nOn Friday"


def test_attachments_are_read_or_named():
    message = mail("See these.")
    for name, content in (("note.docx", (CASES / "note.docx").read_bytes()), ("old.bin", b"\0\1")):
        message.add_attachment(content, maintype="application", subtype="octet-stream", filename=name)
    message.add_attachment(b"ID3", maintype="audio", subtype="mpeg", filename="call.mp3")
    message.add_attachment(b"", maintype="application", subtype="pdf", filename="plan.pdf")
    message.add_attachment("Plan,Price\nBasic,£5", subtype="csv", charset="iso-8859-1", filename="fees.csv")
    message.add_attachment(mail("Bring boots.", "Earlier"))
    document = document_from_bytes(bytes(message), "message")
    for part in (
        "Attachment: note.docx\n\nThe canal was closed in 1952.",
        "Basic, Price: £5.",
        "Earlier\n\nBring boots.",
    ):
        assert part in document.text
    assert [(each.source, each.cause) for each in document.skipped][1:] == [
        ("message, attachment call.mp3", "It is a picture in the body, or a recording."),
        ("message, attachment plan.pdf", "It is empty, or is only a link or an embedded object."),
    ]
    assert document.skipped[0].source == "message, attachment old.bin"


def read_slides(content, name):
    """Stands in for the reader of attachments. Each word is a slide, and one in capitals came from a picture."""
    words = list(re.finditer(r"\w+", content.decode()))
    parts = [Part(word.start(), number, f"slide {number}", word[0].isupper()) for number, word in enumerate(words, 1)]
    return Document(content.decode(), name, parts)


def test_each_stretch_of_a_mailbox_is_named_after_its_message_and_attachment():
    inner, message = mail("Bring boots.", "Earlier"), mail("See these.")
    inner.add_attachment(b"Maps", maintype="application", subtype="octet-stream", filename="old.pptx")
    message.add_attachment(b"\r\n Route\r\nFARES\n", maintype="application", subtype="zip", filename="deck.pptx")
    message.add_attachment(inner)
    message.add_attachment("Regards.", disposition="inline")
    document = mail_document(mailbox(mail("Hello."), message), "a.mbox", read_slides)
    ends = [*(part.start for part in document.parts[1:]), None]
    assert [
        (document.text[part.start : end].strip(), *part[1:]) for part, end in zip(document.parts, ends, strict=True)
    ] == [
        ("Subject: Outing\n\nHello.", None, "message 1", False),
        ("Subject: Outing\n\nSee these.", None, "message 2", False),
        ("Attachment: deck.pptx", None, "message 2, attachment deck.pptx", False),
        ("Route", None, "message 2, attachment deck.pptx, slide 1", False),
        ("FARES", None, "message 2, attachment deck.pptx, slide 2", True),
        ("Subject: Earlier\n\nBring boots.", None, "message 2, attachment Earlier", False),
        ("Attachment: old.pptx", None, "message 2, attachment Earlier, attachment old.pptx", False),
        ("Maps", None, "message 2, attachment Earlier, attachment old.pptx, slide 1", False),
        ("Regards.", None, "message 2", False),
    ]
    assert not mail_document(bytes(mail("Hello.")), "a.eml", read_slides).parts


def test_attached_pictures_are_read_and_those_in_the_body_are_not():
    message = mail('<p>See this.<img src="cid:logo%40x"><img src=cid:seal>', subtype="html")
    message.add_related(b"LOGO", "image", "png", cid="<logo@x>", filename="logo.png")
    message.add_related(b"SEAL", "application", "octet-stream", cid="<seal>", filename="seal.gif")
    message.add_attachment(b"RECEIPT", "image", "png", cid="<scan>", filename="scan.png")
    message.add_attachment(b"SIGN", "image", "jpeg", disposition="inline", filename="photo.jpg")
    document = mail_document(bytes(message), "a.eml", read_slides)
    assert document.text.endswith("See this.\n\nAttachment: scan.png\n\nRECEIPT\n\nAttachment: photo.jpg\n\nSIGN")
    assert [each.source for each in document.skipped] == ["a.eml, attachment logo.png", "a.eml, attachment seal.gif"]


def test_messages_within_messages_have_a_limit():
    message = mail("Core.")
    for level in range(6):
        message, inner = mail(f"Level {level}."), message
        message.add_attachment(inner)
    document = document_from_bytes(bytes(message), "a.eml")
    assert document.text.endswith("Level 0.")
    assert document.skipped[0].cause.startswith("It is inside too many other attachments")


@pytest.mark.parametrize(
    ("header", "shown"),
    [
        ('"Ada Byron" <a@x.org>, "Lee, Bo" <b@x.org>', 'Ada Byron <a@x.org>, "Lee, Bo" <b@x.org>'),
        ('"=?utf-8?q?Zo=C3=AB?=" <z@x.org>,\n =?utf-8?q?Ren=C3=A9?= <r@x.org>', "Zoë <z@x.org>, René <r@x.org>"),
        ("Zoë <z@x.org>", "Zoë <z@x.org>"),
        ("ada at x.org (Ada Byron)", "ada at x.org (Ada Byron)"),
    ],
)
def test_no_name_in_an_address_is_lost(header, shown):
    assert read(f"From: {header}\n\nHello.".encode(), "a.eml") == f"From: {shown}\n\nHello."


def test_attachments_share_the_size_limit(monkeypatch):
    monkeypatch.setenv("QAJAX_MAX_FILE_MB", "1")
    message = mail("See these.")
    for letter in "xy":
        packed = gzip.compress(letter.encode() * 600_000)
        message.add_attachment(packed, maintype="application", subtype="gzip", filename=f"{letter}.gz")
    document = document_from_bytes(bytes(message), "message")
    assert document.text.endswith("xxx\n\nAttachment: y.gz")
    assert document.skipped[0].cause.startswith("It holds more than 1 MB")


def test_a_mailbox_gives_every_message():
    box = b"".join(b"From ada@example.org Mon May  3 09:00:00 2021\n" + bytes(mail(text)) + b"\n" for text in "ab")
    assert read(box, "inbox") == "Subject: Outing\n\na\n\nSubject: Outing\n\nb"


def test_a_memo_is_no_mail():
    memo = "From: Ada\nReceived: 3 May\nDeposit: =A345\n\nThanks."
    assert read(memo.encode(), "memo") == memo


@pytest.mark.parametrize("subtype", ["plain", "html"])
@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("cp932", "cp932", "日本"),
        ("cp850", "cp850", "£45"),
        ("latin-1", "latin-1", "£45"),
        ("unknown-8bit", "utf-8", "£45"),
        ("x-other", "ascii", "45"),
        ("iso-2022-kr", "iso-2022-kr", "한국"),
    ],
)
def test_a_label_that_browsers_do_not_know(subtype, label, codec, text):
    assert read(f"Content-Type: text/{subtype}; charset={label}\n\n".encode() + text.encode(codec), "a.eml") == text


def test_an_encoding_that_nothing_knows_is_refused():
    with pytest.raises(QajaxError, match="unknown encoding"):
        read(b"Content-Type: text/plain; charset=x-other\n\n\xa345", "a.eml")


def test_a_message_in_base64_and_a_file_in_utf_16_are_read():
    inner = "Subject: Fee\nContent-Type: text/plain; charset=iso-8859-1\n\n£45"
    outer = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n"
    for content in (outer + base64.b64encode(inner.encode("latin-1")), inner.encode("utf-16")):
        assert read(content, "a.eml") == "Subject: Fee\n\n£45"


def test_a_text_file_that_starts_with_mime_headers_stays_as_it_is():
    log = "MIME-Version: 1.0\nPort: 8080\n\nDone."
    assert read(log.encode(), "log.txt") == log


def with_attachment(content=b"Crate 1 holds the plates.\n" * 9, name="crates.txt"):
    message = mail("See the list.")
    message.add_attachment(content, maintype="application", subtype="octet-stream", filename=name)
    return bytes(message)


def mailbox(*messages):
    return b"\n".join(b"From ada@example.org Mon May  3 09:00:00 2021\n" + bytes(each) for each in messages)


def test_what_an_attachment_skips_is_passed_on():
    import pypdfium2

    pdf, scan = pypdfium2.PdfDocument(CASES / "page_footer.pdf"), io.BytesIO()
    page, picture = pdf.new_page(612, 792), pypdfium2.PdfImage.new(pdf)
    picture.set_bitmap(pypdfium2.PdfBitmap.new_native(1, 1, pypdfium2.raw.FPDFBitmap_Gray))
    page.insert_obj(picture)
    page.gen_content()
    pdf.save(scan)
    (skipped,) = document_from_bytes(with_attachment(scan.getvalue(), "scan.pdf"), "a.eml").skipped
    assert (skipped.source, skipped.page) == ("a.eml, attachment scan.pdf", 3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ((CASES / "cut_short.eml").read_bytes(), "the boundary that closes its parts is missing"),
        (bytes(mail("The fee is £1,250.", cte="base64"))[:-4], "its base64 breaks off"),
        (bytes(mail("The fee is £", cte="quoted-printable"))[:-2], "it ends in the middle of a line"),
        (bytes(mail("<html><p>The fee is 1,250.</html>", subtype="html"))[:-11], "it ends in the middle of a line"),
        (bytes(mail("Hello"))[:12], "it ends within its headers"),
    ],
    ids=["boundary", "base64", "quoted-printable", "html", "headers"],
)
@pytest.mark.parametrize("name", ["a.eml", "a.mht"])
def test_a_mail_that_is_cut_short_is_refused(name, content, cause):
    with pytest.raises(QajaxError, match=f"{name}: the e-mail is cut short: {cause}"):
        read(content, name)


def test_a_mail_with_parts_is_refused_wherever_it_is_cut():
    whole = with_attachment()
    for end in range(whole.index(b"multipart/") + 10, len(whole.rstrip()), 3):
        with pytest.raises(QajaxError, match="cut short"):
            read(whole[:end], "a.eml")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    "message", [with_attachment(), *(mail("£45", cte=each) for each in ("8bit", "base64", "quoted-printable"))]
)
def test_a_whole_mail_needs_no_last_line_end(message, line_end):
    for content in (bytes(message), mailbox(message)):
        document = document_from_bytes(content.replace(b"\n", line_end).rstrip(), "a.eml")
        assert (document.text.split(), list(document.skipped)) == (read(message).split(), [])


@pytest.mark.parametrize("last", [with_attachment(), bytes(mail("The fee is 1,250."))], ids=["parts", "plain"])
def test_a_mailbox_that_is_cut_short_keeps_its_whole_messages(last):
    whole = mailbox(mail("Bring boots."), last)
    for end in range(whole.rindex(b"From ada") + len("From "), len(whole) - 1, 3):
        if whole[end - 1 : end] != b"\n":
            document = document_from_bytes(whole[:end], "inbox.mbox")
            assert document.text == "Subject: Outing\n\nBring boots."
            assert [each.source for each in document.skipped] == ["inbox.mbox, message 2"]
            assert "cut short" in document.skipped[0].cause


def test_a_whole_mail_that_quotes_part_of_another_is_read_and_says_so():
    head = b"Content-Type: multipart/report; boundary=b\n\n--b\n\nNot delivered.\n--b\nContent-Type: message/rfc822\n\n"
    document = document_from_bytes(head + (CASES / "cut_short.eml").read_bytes()[:-3] + b"\n--b--\n", "a.eml")
    assert "The van comes on Friday." in document.text
    assert "Crate 2 holds the winter coats." in document.text
    assert "The end of crates.txt is lost: its base64 breaks off." in [each.cause for each in document.skipped]


def test_a_damaged_message_does_not_cost_the_one_to_which_it_is_attached():
    inner = b"Content-Type: message/rfc822\n\nSubject: Fees\nContent-Type: multipart/mixed; boundary=c\n\nLost.\n"
    content = b"Content-Type: multipart/report; boundary=b\n\n--b\n\nNot delivered.\n--b\n" + inner + b"--b--\n"
    document = document_from_bytes(content, "a.eml")
    assert (document.text, [each.source for each in document.skipped]) == ("Not delivered.", ["a.eml, attachment Fees"])


def test_a_message_that_follows_another_without_a_separator_is_reported():
    (skipped,) = document_from_bytes(with_attachment() + bytes(mail("Bring boots.")), "a.eml").skipped
    assert skipped.cause.startswith("Another message follows its end")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("transfer", ["7bit", "quoted-printable", "base64"])
@pytest.mark.parametrize("count", [1, 2])
def test_a_mailbox_gives_back_the_lines_that_it_escaped(tmp_path, count, transfer, line_end):
    text = "From Monday we open at eight.\n\nFrom Mon 09:00\nRoom: 4\n> From Ada"
    box = mbox(tmp_path / "Inbox")
    for _ in range(count):
        box.add(mail(text, cte=transfer))
    box.close()
    content = (tmp_path / "Inbox").read_bytes().replace(b"\n", line_end)
    assert read(content, "Inbox") == "\n\n".join([f"Subject: Outing\n\n{text}"] * count)


def test_a_quoted_line_loses_only_the_mark_that_the_mailbox_added():
    assert read(mailbox(mail(">>From Ada\n>From Bo")), "a.mbox").endswith("\n>From Ada\nFrom Bo")


@pytest.mark.parametrize(
    "separator",
    [
        "From - Mon May  3 09:00:00 2021",
        "From ada at example.org  Mon May  3 09:00:00 2021",
        "From 1698@xxx Mon May 03 09:00:00 +0000 2021",
        "From ada@example.org Mon, 3 May 2021 09:00:00 +0100",
        "From ",
    ],
)
def test_the_separators_of_several_programs_are_known(separator):
    box = "".join(f"{separator}\nSubject: {each}\n\nHello.\n\n" for each in "ab")
    assert read(box.encode(), "a.mbox") == "Subject: a\n\nHello.\n\nSubject: b\n\nHello."


@pytest.mark.parametrize(
    ("options", "body", "text"),
    [
        ("", "We open \n From nine.\n From ten.\n  Indented", "We open From nine.\nFrom ten.\n Indented"),
        ("", "> We open \n> at nine. \n>> Old \n\nYes.\n-- \nAda", "> We open at nine. \n>> Old \n\nYes.\n-- \nAda"),
        ("; delsp=yes", "Un \nbroken  \nwords", "Unbroken words"),
    ],
)
def test_flowed_lines_are_joined(options, body, text):
    assert read(f"Content-Type: text/plain; format=flowed{options}\n\n{body}\n".encode(), "a.eml") == text
