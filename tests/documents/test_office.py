import io
import zipfile
from pathlib import Path

import pytest

from qajax import QajaxError
from qajax.documents.reading import document_from_bytes

NOTE = Path(__file__).parents[1] / "cases/documents/note.docx"
OFFICE = "http://schemas.openxmlformats.org"


def docx(body, **parts):
    """Returns a Word file with this body and these further parts, such as `styles`."""
    files = {name: zipfile.Path(NOTE, name).read_text() for name in ("[Content_Types].xml", "_rels/.rels")}
    files["[Content_Types].xml"] = files["[Content_Types].xml"].replace(
        "<Override", '<Default Extension="xml" ContentType="application/xml"/><Override'
    )
    spaces = f'xmlns:w="{OFFICE}/wordprocessingml/2006/main" xmlns:mc="{OFFICE}/markup-compatibility/2006"'
    for name, content in (parts | {"document": f"<w:body>{body}</w:body>"}).items():
        files[f"word/{name}.xml"] = f"<w:{name} {spaces}>{content}</w:{name}>"
    link = f'<Relationship Id="{{0}}" Type="{OFFICE}/officeDocument/2006/relationships/{{0}}" Target="{{0}}.xml"/>'
    files["word/_rels/document.xml.rels"] = (
        f'<Relationships xmlns="{OFFICE}/package/2006/relationships">{"".join(map(link.format, parts))}</Relationships>'
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def run(text, settings=""):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t>{text}</w:t></w:r>"


def paragraph(*runs):
    return f"<w:p>{''.join(runs)}</w:p>"


def read(content):
    return document_from_bytes(content, "file").text


def test_word_is_read_with_its_changes_accepted_and_without_hidden_text():
    body = paragraph(
        run("Held on "),
        "<w:del><w:r><w:delText>Monday</w:delText></w:r></w:del>",
        f"<w:moveFrom>{run('Sunday')}</w:moveFrom><w:ins>{run('Friday')}</w:ins>",
        *(run("no", each) for each in ("<w:vanish/>", "<w:strike/>", '<w:rStyle w:val="Old"/>')),
        "<w:r><w:instrText>PAGE</w:instrText></w:r>",
        run(" &lt;for&gt; 10", '<w:strike w:val="0"/>'),
        *(run(digit, '<w:vertAlign w:val="superscript"/>') for digit in "12"),
    )
    styles = '<w:style w:styleId="Old"><w:basedOn w:val="Gone"/></w:style>'
    styles += '<w:style w:styleId="Gone"><w:rPr><w:vanish/></w:rPr></w:style>'
    assert read(docx(body, styles=styles)) == "Held on Friday <for> 10^12"


def test_word_keeps_the_meaning_of_symbols_shifts_and_fractions():
    body = paragraph(
        '<w:r><w:sym w:font="Symbol" w:char="F0B3"/></w:r>',
        run("5"),
        run("m", '<w:rFonts w:ascii="Symbol"/>'),
        run("g in 10"),
        run("6", '<w:position w:val="6"/>'),
        run(" or about 2", '<w:position w:val="6"/>'),
        f'<f xmlns="{OFFICE}/officeDocument/2006/math"><num>{run("1")}</num><den>{run("2")}</den></f>',
    )
    assert read(docx(body)) == "≥5μg in 10^6 or about 2 1/2"


def test_words_notes_text_boxes_and_footers_are_each_read_once():
    box = f"<w:txbxContent>{paragraph(run('Boxed.'))}</w:txbxContent>"
    body = paragraph(run("In 1841"), '<w:r><w:footnoteReference w:id="7"/></w:r>')
    body += paragraph(f"<w:r><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:r>")
    notes = "".join(
        f'<w:footnote w:id="{key}">{paragraph(run(text))}</w:footnote>' for key, text in ((6, "No."), (7, "Or so."))
    )
    text = read(docx(body, footnotes=notes, footer=paragraph(run("Osk Ltd"))))
    assert text == "In 1841 [1]\n\nBoxed.\n\n[1] Or so.\n\nOsk Ltd"


def test_word_numbers_its_clauses():
    level = '<w:lvl w:ilvl="{}"><w:start w:val="1"/><w:numFmt w:val="{}"/><w:lvlText w:val="{}"/></w:lvl>'
    levels = level.format(0, "upperRoman", "%1.") + level.format(1, "lowerLetter", "%1(%2)")
    numbering = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>'
    numbering += '<w:num w:numId="1"><w:abstractNumId w:val="0"/></w:num>'
    item = '<w:pPr><w:numPr><w:ilvl w:val="{}"/><w:numId w:val="1"/></w:numPr></w:pPr>'
    body = "".join(paragraph(item.format(depth), run("x")) for depth in (0, 1, 1, 0, 1))
    assert read(docx(body, numbering=numbering)).split("\n\n") == ["I. x", "I(a) x", "I(b) x", "II. x", "II(a) x"]


def test_a_word_table_with_merged_cells():
    def cell(text, settings="", look=""):
        return f"<w:tc><w:tcPr>{settings}</w:tcPr>{paragraph(run(text, look))}</w:tc>"

    rows = [
        "".join(cell(text, look="<w:b/>") for text in ("Town", "May", "June")),
        cell("Osk", '<w:vMerge w:val="restart"/>') + cell("4") + cell("5"),
        cell("", "<w:vMerge/>") + cell("0", '<w:gridSpan w:val="2"/>'),
        "<w:trPr><w:del/></w:trPr>" + cell("no") * 3,
    ]
    table = f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in rows)}</w:tbl>"
    assert read(docx(table)) == "Town: Osk, May: 4, June: 5.\nTown: Osk, May and June: 0."


def test_a_word_file_that_is_too_large_or_damaged_is_refused(monkeypatch):
    monkeypatch.setenv("QAJAX_MAX_FILE_MB", "1")
    for content, cause in (
        (docx(" " * 2_000_000), "holds more than 1 MB once unpacked"),
        (docx("<w:p>"), "the Word file cannot be read"),
        (docx("")[:300], "the zip or Word file is damaged"),
        (docx(""), "has no text"),
    ):
        with pytest.raises(QajaxError, match=f"file: {cause}"):
            read(content)


@pytest.mark.parametrize(
    ("source", "text"),
    [
        (r"\ansicpg1252 Rent \'a3640.\par Due\~now \{a\}", "Rent £640.\n\nDue now {a}"),
        (r"\ansicpg1251 \'cc\'e8\'f0", "Мир"),
        (r"{\fonttbl{\f0 Arial;}{\f1\fcharset204 Arial;}}\f0 \'a35 \f1 \'cc\'e8\'f0", "£5 Мир"),
        (r"{\fonttbl{\f1\fcharset128 Gothic;}}\f1 \'83e\'83X\'83g", "テスト"),
        ("caf\xe9 \\u8364?5 {\\uc0\\u8364\\b 6} \\u-10178?\\u-8822?", "café €5 €6 🦊"),
        (r"on {\deleted Monday}{\v no}\strike Sunday\strike0 Friday\v no\plain .", "on Friday."),
        (r"10{\super 6} cells, 40 m\super 2\nosupersub  of H{\sub 2}O", "10^6 cells, 40 m² of H2O"),
        (r"10{\up6 6}, 10\up 5\up0 , 101{\dn4 2}", "10^6, 10^5, 101_2"),
        (
            r"{\fonttbl{\f1 Segoe UI Symbol;}{\f2\fcharset2{\*\panose 05}Symbol;}}"
            r"{\f2\'b3}5 \f2 m\f1 g {\f2\u-3919\'b1}",
            "≥5 μg ±",
        ),
        (r'5 {\field{\*\fldinst SYMBOL 109 \\f "Symbol" \\s 12}{\fldrslt\f3\fs24}}g', "5 μg"),
        (
            r'{\field{\*\fldinst{HYPERLINK "a"}}{\fldrslt{\ul one}}} and '
            r'{\field{\*\fldinst{HYPERLINK "b"}}{\fldrslt{\ul two}}}',
            "one and two",
        ),
        (r"In 1841{\footnote Or {\b so}.} it{\pict\bin3 }}}} fell.{\info{\author No}}", "In 1841 it fell.\n\nOr so."),
        (r"a{\shp{\*\shpinst{\sp{\sn x}}{\shptxt Boxed.}}{\shprslt{\*\do{\dptxbxtext Boxed.}}}}", "a\n\nBoxed."),
        (
            r"Fees\par\trowd\cellx1\cellx2\intbl{\b Plan}\cell{\b Price}\cell\row Basic\cell 5\par net\cell\row"
            r"\trowd\clvmrg\cellx1\cellx2\intbl\cell 6\cell\row\pard End\par",
            "Fees\n\nPlan: Basic, Price: 5 net.\nPlan: Basic, Price: 6.\n\nEnd",
        ),
    ],
)
def test_rtf(source, text):
    assert read(rf"{{\rtf1\ansi {source}}}".encode("latin-1")) == text


def test_rtf_that_is_cut_short_is_refused():
    with pytest.raises(QajaxError, match=r"file: the RTF file is damaged: .* cut short"):
        read(rb"{\rtf1 The rent is {\b 6")


@pytest.mark.parametrize(
    ("element", "named"),
    [
        ("<w:altChunk/>", "A document embedded"),
        (f'<relIds xmlns="{OFFICE}/drawingml/2006/diagram"/>', "SmartArt"),
        (f'<chart xmlns="{OFFICE}/drawingml/2006/chart"/>', "charts"),
        ('<OLEObject xmlns="urn:schemas-microsoft-com:office:office"/>', "An object embedded"),
    ],
)
def test_text_that_word_stores_outside_the_body_is_reported(element, named):
    (skipped,) = document_from_bytes(docx(paragraph(run("See below."), element)), "file").skipped
    assert named in skipped.cause
