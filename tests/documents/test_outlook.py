import struct
from email.message import EmailMessage
from pathlib import Path

import pytest
from compressed_rtf import compress

from qajax import QajaxError
from qajax.documents.formats.outlook import is_outlook_message, outlook_document
from qajax.documents.reading import document_from_bytes

CASES = Path(__file__).parents[1] / "cases/documents"
END, NONE = 0xFFFFFFFE, 0xFFFFFFFF
SUBJECT, HEADERS, BODY, RTF, HTML, CODE_PAGE, INTERNET_CODE_PAGE = 0x37, 0x7D, 0x1000, 0x1009, 0x1013, 0x3FFD, 0x3FDE
DATA, FILE, KIND, CONTENT_ID = 0x3701, 0x3707, 0x370E, 0x3712
EXCHANGE = "/O=HALL/OU=FIRST GROUP/CN=RECIPIENTS/CN=ADA@HALL"


def compound_file(tree):
    """Returns a file of the old Office kind in which each dictionary is a storage, and all bytes are a stream."""
    small, large, entries = [bytearray(), [], 64], [bytearray(), [], 512], []

    def stored(content, space):
        sectors, table, size = space
        first, count = len(table), -(-len(content) // size)
        sectors += content.ljust(count * size, b"\0")
        table += [*range(first + 1, first + count), END][:count]
        return first if count else END

    def listed(items):
        if not items:
            return NONE
        (name, value), number, middle = items[len(items) // 2], len(entries), len(items) // 2
        entries.append(None)
        sides = listed(items[:middle]), listed(items[middle + 1 :])
        if isinstance(value, dict):
            entries[number] = [name, 1, *sides, listed(list(value.items())), 0, 0]
        else:
            entries[number] = [name, 2, *sides, NONE, stored(value, small if len(value) < 4096 else large), len(value)]
        return number

    listed([("Root Entry", tree)])
    entries[0][1], entries[0][5:] = 5, (stored(small[0], large), len(small[0]))
    small_table = stored(struct.pack(f"<{len(small[1])}I", *small[1]), large)
    rows = (struct.pack("<64sHBx3I36xIQ", name.encode("utf-16le"), 2 * len(name) + 2, *rest) for name, *rest in entries)
    directory, used = stored(b"".join(rows), large), len(large[1])
    count = used // 127 + 1
    table = struct.pack(f"<{used + count}I", *large[1], *[0xFFFFFFFD] * count).ljust(512 * count, b"\xff")
    sizes = count, directory, 0, 4096, small_table, -(-len(small[1]) // 128), END, 0
    header = struct.pack("<8s16x5H10x8I", bytes.fromhex("d0cf11e0a1b11ae1"), 62, 3, 0xFFFE, 9, 6, *sizes)
    return (header + struct.pack(f"<{count}I", *range(used, used + count))).ljust(512, b"\xff") + large[0] + table


def storage(properties, recipients=(), attachments=(), header_size=32, codec=None):
    tree, numbers = {}, b""
    for key, value in properties.items():
        if isinstance(value, int):
            numbers += struct.pack("<HHIQ", 3, key, 0, value)
        elif isinstance(value, str):
            tree[f"__substg1.0_{key:04X}{'001E' if codec else '001F'}"] = f"{value}\0".encode(codec or "utf-16le")
        else:
            tree[f"__substg1.0_{key:04X}{'0102' if isinstance(value, bytes) else '000D'}"] = value
    for prefix, children in (("recip", recipients), ("attach", attachments)):
        for number, child in enumerate(children):
            tree[f"__{prefix}_version1.0_#{number:08X}"] = storage(child, header_size=8, codec=codec)
    return tree | {"__properties_version1.0": bytes(header_size) + numbers}


def read(*arguments, **options):
    return outlook_document(compound_file(storage(*arguments, **options)), "a.msg", document_from_bytes)


def test_a_message_reads_as_the_same_one_saved_as_eml():
    page, table = "<p>On <s>Monday</s> Friday, £45.<img src='cid:logo'>", b"Plan,Price\nBasic,5\n" * 300
    inner, mail = EmailMessage(), EmailMessage()
    inner["Subject"] = "Earlier"
    inner.set_content("Bring boots.")
    mail["From"], mail["To"], mail["Cc"] = "Zoë Hall <z@x.org>", '"Lee, Bo" <b@x.org>, c@x.org', "Di <d@x.org>"
    mail["Date"], mail["Subject"] = "Tue, 07 May 2024 09:30:00 +0000", "Café 日本"
    mail.set_content(page, subtype="html")
    mail.add_related(b"logo", "image", "png", cid="<logo>", filename="logo.png")
    mail.add_attachment(table, "application", "octet-stream", filename="Gebühr; 100%.csv")
    mail.add_attachment(inner)
    expected = document_from_bytes(bytes(mail), "a.msg")
    document = read(
        {0x42: "Zoë Hall", 0x65: EXCHANGE, 0x5D02: "z@x.org", 0x39: 133595478000000000, SUBJECT: "Café 日本"}
        | {BODY: "On Monday Friday", HTML: page.encode("latin-1"), INTERNET_CODE_PAGE: 28591},
        [
            {0xC15: 1, 0x3001: "Lee, Bo", 0x3003: EXCHANGE, 0x39FE: "b@x.org"},
            {0xC15: 2, 0x3001: "'Di'", 0x3003: "d@x.org"},
            {0xC15: 3, 0x3001: "Blind", 0x3003: "e@x.org"},
            {0xC15: 1, 0x3001: "c@x.org", 0x3003: "c@x.org"},
        ],
        [
            {DATA: b"logo", FILE: "logo.png", KIND: "image/png", CONTENT_ID: "logo"},
            {DATA: table, FILE: "Gebühr; 100%.csv"},
            {DATA: storage({SUBJECT: "Earlier", BODY: "Bring boots."}, header_size=24)},
        ],
    )
    assert "On Friday, £45.\n\nAttachment: Gebühr; 100%.csv" in document.text
    assert (document.text, document.parts, document.skipped) == (expected.text, expected.parts, expected.skipped)


def test_an_exchange_address_gives_way_to_the_original_headers_or_the_bare_name():
    sender = {0xC1A: "Ada Hall", 0xC1F: EXCHANGE, BODY: "Hello."}
    assert read(sender).text == "From: Ada Hall\n\nHello."
    sent = "From: Ada <a@x.org>\nDate: Tue, 07 May 2024 10:30:00 +0100"
    headers = f"Microsoft Mail Internet Headers Version 2.0\n{sent}\nContent-Type: text/html\n".replace("\n", "\r\n")
    assert read(sender | {HEADERS: headers}).text == f"{sent}\n\nHello."


@pytest.mark.parametrize(
    ("pages", "codec", "text"),
    [
        ({}, "cp1252", "“£45”"),
        ({CODE_PAGE: 1251, INTERNET_CODE_PAGE: 65001}, "cp1251", "Привет"),
        ({INTERNET_CODE_PAGE: 20866}, "cp1251", "Привет"),
        ({INTERNET_CODE_PAGE: 28592}, "cp1250", "Śląsk"),
        ({INTERNET_CODE_PAGE: 50220}, "cp932", "日本"),
        ({INTERNET_CODE_PAGE: 950}, "cp950", "測試"),
        ({INTERNET_CODE_PAGE: 65001, RTF: compress(rb"{\rtf1\ansi\ansicpg1253\fromtext}")}, "cp1253", "Αθήνα"),
    ],
)
def test_eight_bit_strings_are_in_the_code_page_of_the_message(pages, codec, text):
    document = read({SUBJECT: text, BODY: text} | pages, [{0xC15: 1, 0x3001: text}], codec=codec)
    assert document.text == f"To: {text}\nSubject: {text}\n\n{text}"


@pytest.mark.parametrize(
    ("rtf", "text"),
    [
        (rb"{\rtf1\ansi On {\strike Monday }Friday, \'a345.\par}", "On Friday, £45."),
        (rb"{\rtf1\ansi\fromtext On Friday.\par}", "On Friday."),
        (
            rb"{\rtf1\ansi\ansicpg1252\fromhtml1{\fonttbl{\f0\fcharset0 Arial;}{\f1\fcharset204 Arial;}}"
            rb"{\*\htmltag241 <style>.old \{display:none\}</style>}{\*\htmltag64 <p class=old>}\htmlrtf {\htmlrtf0 No."
            rb"{\*\htmltag64 <p>}\htmlrtf \par *\tab{\f1 \htmlrtf0 \'c4\'e0\htmlrtf }\htmlrtf0 , \u-10179?\u-8704?"
            rb"{\*\htmltag84 &pound;}\htmlrtf \'a3\htmlrtf0 4\htmlrtf \b\htmlrtf0 5 in C:\\par."
            rb"{\*\mhtmltag84 <b>No.}{\*\htmltag0 <pre>}{\pntext *\tab}a\par b}",
            "Да, \U0001f600£45 in C:\\par. a b",
        ),
    ],
    ids=["real", "text", "html"],
)
def test_a_body_that_is_only_compressed_rtf_is_read(rtf, text):
    document = read({RTF: compress(rtf)})
    assert (" ".join(document.text.split()), document.skipped) == (text, [])


def test_rtf_that_cannot_be_read_gives_way_to_the_plain_body_or_is_reported():
    properties = {SUBJECT: "Fee", RTF: compress(rb"{\rtf1\ansi \par}")}
    document = read(properties | {BODY: "It is £45."})
    assert (document.text, document.skipped) == ("Subject: Fee\n\nIt is £45.", [])
    assert [each.source for each in read(properties).skipped] == ["a.msg, attachment body.rtf"]


def test_a_signed_message_is_read_as_it_was_sent():
    signed = (
        b"Content-Type: multipart/signed; boundary=b\n\n--b\n\nAgreed.\n"
        b"--b\nContent-Type: application/pkcs7-signature\n\n0\n--b--\n"
    )
    assert read({BODY: "Agreed."}, [], [{KIND: "multipart/signed", DATA: signed}]).text == "Agreed."


def test_an_embedded_object_and_a_message_too_far_down_are_reported():
    message = storage({BODY: "Core."}, header_size=24)
    for level in range(5):
        message = storage({BODY: f"Level {level}."}, [], [{DATA: message}], header_size=24)
    document = read({BODY: "Top."}, [], [{DATA: {"Ole": b"1"}, 0x3001: "Chart"}, {DATA: message}])
    assert document.text.endswith("Level 1.\n\nLevel 0.")
    assert [each.cause[:26] for each in document.skipped] == [
        "It is empty, or is only a ",
        "It is inside too many othe",
    ]


def test_a_message_that_is_cut_short_is_refused_unless_only_padding_is_lost():
    whole = (CASES / "outlook.msg").read_bytes()
    text, refused = outlook_document(whole, "a.msg", document_from_bytes).text, set()
    assert text.endswith("The carriage charge is £85.")
    for end in range(8, len(whole), 37):
        try:
            assert outlook_document(whole[:end], "a.msg", document_from_bytes).text == text
        except QajaxError as error:
            refused.add(str(error))
    assert refused == {"a.msg: the Outlook message is damaged or cut short. Save it again."}


def test_a_message_is_told_from_other_files_of_its_kind():
    message = storage({BODY: "Hello."})
    assert is_outlook_message(compound_file(message))
    assert is_outlook_message(compound_file(message)[:-512])
    assert not is_outlook_message(compound_file({"WordDocument": b"1", "ObjectPool": {"_1": message}}))
    assert not is_outlook_message(b"Subject: Hello")
