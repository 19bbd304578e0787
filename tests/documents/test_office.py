"""The files in `cases/office` were made by `soffice --convert-to ENDING` from the flat OpenDocument files there."""

import gzip
import io
import random
import select
import socket
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from qajax import QajaxError
from qajax.documents.reading import document_from_bytes, read_document

CASES = Path(__file__).parents[1] / "cases"
FILES = sorted(path.name for path in (CASES / "office").iterdir() if not path.suffix.startswith(".fod"))
LEASE = """Lease of the mill
Rent is due on Friday, and is £640.
The pond holds 10^6 litres of H2O on 40 m². [1]
Lead is never ≥ 5 μg on pages 10-12. Pets: [x] Мир
1. The tenant must:
(a) oil the wheel;
(b) clear the weir.
2. The owner insures it.
Floor: Ground, Use: Shop, Keys: two.
Floor: Ground, Use: Store, Keys: one.
Signed at Osk."""


def content_of(name):
    content = (CASES / ("office" if name in FILES else "documents") / name).read_bytes()
    return gzip.decompress(content) if name.endswith(".gz") else content


def by_part(document):
    ends = [*(part.start for part in document.parts[1:]), None]
    return [
        (part.name, document.text[part.start : end].strip()) for part, end in zip(document.parts, ends, strict=True)
    ]


def edited(name, **changes):
    """Returns a zipped file with a text replaced in each part whose name has the key in it. None removes the part."""
    with zipfile.ZipFile(io.BytesIO(content_of(name))) as old, zipfile.ZipFile(content := io.BytesIO(), "w") as new:
        for part in old.namelist():
            change = next((change for key, change in changes.items() if key in part and "_rels" not in part), ("", ""))
            if change:
                assert change[0].encode() in old.read(part)
                new.writestr(part, old.read(part).replace(*(each.encode() for each in change)))
    return content.getvalue()


@pytest.mark.parametrize("ending", ["docx", "doc", "rtf", "odt"])
def test_a_text_reads_the_same_in_every_format(ending):
    document = document_from_bytes(content_of(f"lease.{ending}"), "standard input")
    *body, one, other, note = document.text.replace("\n\n", "\n").splitlines()
    assert body == LEASE.splitlines()
    assert ({one, other}, note) == ({"Keep this copy.", "Osk Lettings Ltd"}, "[1] Measured in May.")
    assert not document.skipped


@pytest.mark.parametrize("ending", ["xlsx", "xls", "ods"])
def test_a_workbook_reads_the_same_in_every_format(ending):
    document = document_from_bytes(content_of(f"accounts.{ending}"), "standard input")
    assert by_part(document) == [
        (
            "sheet Orders",
            "Orders\n\nOrders of the spring\n\n"
            "Item: Oak bench, Delivered: 14 March 2024, Discount: 12.5%, Price: £1,250.00.\n"
            "Item: Total, Price: £1,320.00.\n\nVan: Blue, Driver: Ann, Leaves: 4:30 PM.",
        ),
        ("sheet Terms & fees", "Terms & fees\n\nSupplier: Osk Ltd.\nDeposit: £45.00.\nCarriage: £8.50."),
    ]
    assert ["hidden sheets, rows or columns" in each.cause for each in document.skipped] == [True]


@pytest.mark.parametrize("ending", ["pptx", "ppt.gz", "odp"])
def test_slides_read_the_same_in_every_format(ending):
    document = document_from_bytes(content_of(f"talk.{ending}"), "standard input")
    assert by_part(document) == [
        ("slide 1", "The mill pond\n\nIt holds 10^6 litres.\n\nMention the heron."),
        ("slide 2", ""),
        ("slide 3", "Repairs\n\nThe weir\n\nIn June"),
    ]
    assert document.place_of(len(document.text) - 4, len(document.text))["page"] == 3


def test_an_opendocument_list_goes_on_at_an_inner_level():
    inner = "<text:list><text:list-item><text:p>pay.</text:p></text:list-item></text:list>"
    items = f"<text:list-item>{inner}</text:list-item><text:list-item><text:p>End.</text:p></text:list-item>"
    more = f'<text:list text:style-name="L1" text:continue-numbering="true">{items}</text:list></office:text>'
    text = document_from_bytes(edited("lease.odt", content=("</office:text>", more)), "file").text
    assert "(a) pay.\n\n3. End." in text


def test_an_opendocument_form_is_read():
    box = '<field:fieldmark field:type="FORMCHECKBOX"><field:param field:name="Checkbox_Checked" field:value="true"/>'
    typed = '<form:form><form:text form:id="a" form:current-value="Ann"/></form:form><draw:control draw:control="a"/>'
    text = document_from_bytes(edited("lease.odt", content=("Signed", f"{box}</field:fieldmark>{typed}")), "file").text
    assert "[x] Ann at Osk." in text


def test_each_list_on_a_slide_counts_from_its_own_start():
    def item(kind):
        return f"<a:p><a:pPr>{kind and f'<a:buAutoNum {kind}/>'}</a:pPr><a:r><a:t>x</a:t></a:r></a:p>"

    letters, roman = 'type="alphaLcParenBoth" startAt="3"', 'type="romanUcPeriod"'
    shape = f"<p:sp><p:txBody>{''.join(map(item, [letters, letters, roman, '', roman]))}</p:txBody></p:sp></p:spTree>"
    document = document_from_bytes(edited("talk.pptx", slide2=("</p:spTree>", shape)), "file")
    assert by_part(document)[1][1].split("\n\n") == ["(c) x", "(d) x", "I. x", "x", "I. x"]


def test_a_books_chapters_are_named_by_its_table_of_contents():
    assert [name for name, _ in by_part(read_document(CASES / "documents/book.epub"))] == [
        None,
        *(f"chapter {season}" for season in ("Spring", "Autumn", "Winter")),
    ]
    within = edited(
        "book.epub",
        nav=("<body>", '<body><nav></nav><nav epub:type="toc"><a href="spring.xhtml#run">Chapter 2</a></nav>'),
        spring=("built a run.", 'built.</p><p id="run">It held 10<sup>2</sup><span hidden=""> or so</span>.'),
    )
    name, text = by_part(document_from_bytes(within, "book"))[1]
    assert (name, text.partition("\n\nThe hens")[0]) == ("chapter 2", "It held 10^2.\n\nAutumn")


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("talk.pptx", {"slide3": None}, "is damaged or cut short: slide 3 is missing"),
        ("talk.pptx", {"slide3": ("</p:sld>", "")}, "is damaged or cut short: its part ppt/slides/slide3.xml is not"),
        ("accounts.xlsx", {"sheet3": None}, "is damaged or cut short: its sheet Terms & fees is missing"),
        ("accounts.xlsx", {"sharedStrings": None}, "is damaged or cut short: the text of some of its cells is missing"),
        ("accounts.xlsx", {"sharedStrings": ("</sst>", "")}, "is damaged or cut short: its part xl/sharedStrings"),
        ("book.epub", {"autumn": None}, "is damaged or cut short: its part EPUB/autumn.xhtml is missing"),
        (
            "lease.odt",
            {"manifest.xml": ("</manifest:manifest>", "<manifest:encryption-data/></manifest:manifest>")},
            "is locked",
        ),
        ("lease.odt", {"content": ("Signed", "<text:span>" * 300 + "</text:span>" * 300)}, "is past the limits"),
    ],
)
def test_no_slide_sheet_or_chapter_is_lost_without_a_word(file, changes, cause):
    with pytest.raises(QajaxError, match=f"^file: {cause}"):
        document_from_bytes(edited(file, **changes), "file")


@pytest.mark.parametrize("file", FILES)
def test_a_file_that_is_cut_short_is_refused_or_loses_nothing(file):
    whole = content_of(file)
    text = document_from_bytes(whole, file).text
    for end in range(10, len(whole), len(whole) // 60 + 1):
        with suppress(QajaxError):
            assert document_from_bytes(whole[:end], file).text == text


@pytest.mark.parametrize("file", FILES)
def test_a_damaged_file_is_read_or_refused_by_name(file):
    chance, outcomes = random.Random(0), []
    for _ in range(20):
        content = bytearray(content_of(file))
        for _ in range(20):
            content[chance.randrange(8, len(content))] = chance.randrange(256)
        try:
            outcomes.append(document_from_bytes(bytes(content), file).source)
        except QajaxError as error:
            outcomes.append(str(error).partition(":")[0])
    assert set(outcomes) == {file}


def test_nothing_that_a_file_links_to_is_fetched(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/"
        for variable in ("FIRECRAWL_API_URL", "http_proxy", "https_proxy", "ALL_PROXY"):
            monkeypatch.setenv(variable, address)
        frame = f'<draw:frame><draw:image xlink:href="{address}"/><draw:object xlink:href="{address}"/></draw:frame>'
        links = f'<link rel="stylesheet" href="{address}"/></head>'
        field = rb'{\rtf1 See {\field{\*\fldinst INCLUDEPICTURE "%b" \\d}{\fldrslt it}}}' % address.encode()
        linking = [
            edited("lease.odt", content=("Signed", frame)),
            edited("book.epub", spring=("</head>", links)),
            field,
        ]
        for content in [*map(content_of, FILES), *linking]:
            assert document_from_bytes(content, "file").text
        assert not select.select([server], [], [], 0)[0]
        socket.create_connection(server.getsockname()).close()
        assert select.select([server], [], [], 5)[0]  # So a connection would have been seen.
