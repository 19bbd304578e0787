import io
import zipfile
from pathlib import Path

import pytest

from qajax import QajaxError
from qajax.documents.reading import document_from_bytes

NOTE = Path(__file__).parents[1] / "cases/documents/note.docx"
OFFICE = "http://schemas.openxmlformats.org"


def docx(body, **parts):
    """Returns a Word file with this body and these further parts, such as `styles`. None is a missing part."""
    files = {name: zipfile.Path(NOTE, name).read_text() for name in ("[Content_Types].xml", "_rels/.rels")}
    files["[Content_Types].xml"] = files["[Content_Types].xml"].replace(
        "<Override", '<Default Extension="xml" ContentType="application/xml"/><Override'
    )
    spaces = f'xmlns:w="{OFFICE}/wordprocessingml/2006/main" xmlns:mc="{OFFICE}/markup-compatibility/2006"'
    for name, content in (parts | {"document": f"<w:body>{body}</w:body>"}).items():
        if content is not None:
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


def math(inside):
    return f'<oMath xmlns="{OFFICE}/officeDocument/2006/math">{inside}</oMath>'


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
        math("<f><num><r><t>1</t></r></num><den><r><t>2</t></r></den></f>"),
    )
    assert read(docx(body)) == "≥5μg in 10^6 or about 2 1/2"


def test_words_notes_text_boxes_and_footers_are_each_read_once():
    box = f"<w:pict><w:txbxContent>{paragraph(run('Boxed.'))}</w:txbxContent></w:pict>"
    choices = f'<mc:Choice Requires="w">{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>'
    body = paragraph(run("In 1841"), '<w:r><w:footnoteReference w:id="7"/></w:r>')
    body += paragraph(f"<w:r><mc:AlternateContent>{choices}</mc:AlternateContent></w:r>")
    notes = "".join(
        f'<w:footnote w:id="{key}">{paragraph(run(text))}</w:footnote>' for key, text in ((6, "No."), (7, "Or so."))
    )
    text = read(docx(body, footnotes=notes, footer=paragraph(run("Osk Ltd"))))
    assert text == "In 1841 [1]\n\nBoxed.\n\nOsk Ltd\n\n[1] Or so."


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
        (docx("<w:p>"), "is damaged or cut short: its part word/document.xml is not valid XML"),
        (docx("")[:300], "the zip or office file is damaged"),
        (docx("<w:sdt>" * 5000 + "</w:sdt>" * 5000), "is past the limits on an office file's size and nesting"),
        (docx(""), "has no text"),
    ):
        with pytest.raises(QajaxError, match=f"file: {cause}"):
            read(content)


def item(text, key=1, depth=0, more=""):
    return paragraph(f'<w:pPr><w:numPr><w:ilvl w:val="{depth}"/><w:numId w:val="{key}"/></w:numPr>{more}</w:pPr>', text)


def level(depth, form, text, more=""):
    start = f'<w:lvl w:ilvl="{depth}"><w:start w:val="1"/>'
    return f'{start}<w:numFmt w:val="{form}"/><w:lvlText w:val="{text}"/>{more}</w:lvl>'


def lists(levels, *overrides):
    """Returns one design, and for each override a list of that design, numbered from 1."""
    instance = '<w:num w:numId="{}"><w:abstractNumId w:val="0"/>{}</w:num>'
    instances = "".join(instance.format(*each) for each in enumerate(overrides, start=1))
    return f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>{instances}'


def labels(body, numbering, **parts):
    return read(docx(body, numbering=numbering, **parts)).replace(" x", "").split("\n\n")


def test_lists_of_one_design_count_on_through_a_restart():
    restart = '<w:lvlOverride w:ilvl="1"><w:startOverride w:val="1"/></w:lvlOverride>'
    numbering = lists(level(0, "decimal", "%1.") + level(1, "lowerLetter", "%1(%2)"), "", restart, "")
    body = "".join(item(run("x"), *each) for each in ((1, 0), (1, 0), (1, 1), (2, 1), (1, 1), (3, 0)))
    assert labels(body, numbering) == ["1.", "2.", "2(a)", "2(a)", "2(b)", "3."]


def test_a_level_may_be_legal_never_restart_or_come_from_a_style():
    legal = level(1, "decimalZero", "%1.%2", '<w:isLgl/><w:lvlRestart w:val="0"/><w:pStyle w:val="Sub"/>')
    styles = '<w:style w:styleId="Sub"><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>'
    body = (item(run("x")) + paragraph('<w:pPr><w:pStyle w:val="Sub"/></w:pPr>', run("x"))) * 2
    numbering = lists(level(0, "upperRoman", "Article %1") + legal, "")
    assert labels(body, numbering, styles=styles) == ["Article I", "1.01", "Article II", "2.02"]


@pytest.mark.parametrize(
    ("mark", "last"), [("<w:del/>", "2."), ("<w:moveFrom/>", "2."), ("<w:vanish/>", "2."), ("", "3.")]
)
def test_only_a_paragraph_that_still_stands_takes_a_number(mark, last):
    body = item(run("x")) + item(run("gone", "<w:strike/>"), more=f"<w:rPr>{mark}</w:rPr>") + item(run("x"))
    assert labels(body, lists(level(0, "decimal", "%1."), "")) == ["1.", last]


def test_paragraphs_run_on_past_deleted_ends_but_not_into_a_table():
    ended = "<w:pPr><w:rPr><w:del/></w:rPr></w:pPr>"
    table = f"<w:tbl><w:tr><w:tc>{paragraph(ended, run('d'))}</w:tc></w:tr></w:tbl>"
    body = paragraph(ended, run("a")) + paragraph(ended) + paragraph(ended, run("b")) + table + paragraph(run("e"))
    assert read(docx(body)) == "ab\n\nd\n\ne"


def field(data, instruction="FORM"):
    begin = f'<w:r><w:fldChar w:fldCharType="begin"><w:ffData>{data}</w:ffData></w:fldChar></w:r>'
    return begin + f'<w:r><w:instrText>{instruction}</w:instrText></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>'


@pytest.mark.parametrize(
    ("inside", "text"),
    [
        ("<w:r><w:t>10</w:t><w:noBreakHyphen/><w:t>12</w:t></w:r>", "10-12"),
        (
            '<w:r><w:sym w:font="Wingdings 2" w:char="F052"/></w:r>' + run("ü", '<w:rFonts w:ascii="Wingdings"/>'),
            "[x]✓",
        ),
        (run("mg", '<w:rFonts w:hAnsi="SymbolMT"/>') + run("☒ ☐"), "μγ[x] [ ]"),
        (
            field("", 'SYMBOL 109 \\f "Symbol"') + '<w:fldSimple w:instr="SYMBOL 0xFE \\f &quot;Wingdings&quot;"/>',
            "μ[x]",
        ),
        ('<w:r><mc:AlternateContent><mc:Choice><w:symEx w:char="2705"/></mc:Choice></mc:AlternateContent></w:r>', "✅"),
        (run("10") + run("6", '<w:position w:val="4pt"/>'), "10^6"),
        (field("<w:checkBox><w:checked/></w:checkBox>") + run("Tent"), "[x] Tent"),
        (field('<w:ddList><w:result w:val="1"/><w:listEntry w:val="A"/><w:listEntry w:val="B"/></w:ddList>'), "B"),
        (f"<w:r><w:ruby><w:rt>{run('とう')}</w:rt><w:rubyBase>{run('東')}</w:rubyBase></w:ruby></w:r>", "東"),
        (
            f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{run('Type')}</w:sdtContent></w:sdt>"
            + run("a"),
            "a",
        ),
        (
            math(
                "<sSup><e><r><t>πr</t></r></e><sup><r><t>2</t></r></sup></sSup><r><t>≤</t></r><rad><e><r><t>a+b</t></r></e></rad>"
            ),
            "πr^2≤√(a+b)",
        ),
    ],
    ids=range(11),
)
def test_what_the_converter_leaves_out_is_read(inside, text):
    assert read(docx(paragraph(inside))) == text


def test_a_drop_cap_is_no_exponent_and_takes_no_number_away():
    initial = paragraph('<w:pPr><w:framePr w:dropCap="drop"/></w:pPr>', run("O", '<w:position w:val="8"/>'))
    assert labels(initial + item(run("nce")) + item(run("x")), lists(level(0, "decimal", "%1."), "")) == [
        "1. Once",
        "2.",
    ]


def test_a_bullet_that_is_a_tick_box_is_kept():
    ticked = level(0, "bullet", "\uf0fe", '<w:rPr><w:rFonts w:ascii="Wingdings"/></w:rPr>')
    assert labels(item(run("x")) + item(run("x"), depth=1), lists(ticked + level(1, "bullet", "o"), "")) == ["[x]", "-"]


@pytest.mark.parametrize(("setting", "text"), [("", "Body"), ("<w:titlePg/>", "Body\n\nFirst")])
def test_a_first_pages_header_is_read_only_if_it_is_turned_on(setting, text):
    link = f'<w:headerReference w:type="first" xmlns:r="{OFFICE}/officeDocument/2006/relationships" r:id="header"/>'
    body = f"{paragraph(run('Body'))}<w:sectPr>{link}{setting}</w:sectPr>"
    assert read(docx(body, header=paragraph(run("First")))) == text


def test_smartart_is_read_in_the_order_of_its_outline():
    def shape(key, *runs):
        return f'<pt modelId="{key}"><t><p xmlns="{OFFICE}/drawingml/2006/main">{"".join(runs)}</p></t></pt>'

    space = f'xmlns="{OFFICE}/drawingml/2006/diagram"'
    shapes = shape(1, "<r><t>Last</t></r>", '<r><rPr strike="sngStrike"/><t>No</t></r>')
    shapes += shape(2, "<r><t>Add 10</t></r>", '<r><rPr baseline="30000"/><t>6</t></r>', "<br/><r><t>cells</t></r>")
    links = '<cxn srcId="0" destId="1" srcOrd="1"/><cxn srcId="0" destId="2" srcOrd="0"/>'
    data = f'<ptLst {space}><pt modelId="0" type="doc"/>{shapes}</ptLst><cxnLst {space}>{links}</cxnLst>'
    link = f'<relIds {space} xmlns:r="{OFFICE}/officeDocument/2006/relationships" r:dm="diagramData"/>'
    body = paragraph(f"<w:r><w:drawing>{link}</w:drawing></w:r>")
    assert read(docx(body, diagramData=data)) == "- Add 10^6 cells\n\n- Last"


def test_rows_in_a_forms_control_are_read():
    row = f"<w:tr><w:tc>{paragraph(run('Rent'))}</w:tc><w:tc>{paragraph(run('5'))}</w:tc></w:tr>"
    assert read(docx(f"<w:tbl><w:sdt><w:sdtContent>{row}</w:sdtContent></w:sdt></w:tbl>")) == "Rent: 5."


def test_a_cell_that_is_not_filled_in_keeps_its_column():
    a, b, c, d, e = (f"<w:tc>{paragraph(run(text))}</w:tc>" for text in ("A", "B", "Type here", "5", "C"))
    prompt = f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>{c}</w:sdtContent></w:sdt>"
    rows = f"<w:tr><w:trPr><w:tblHeader/></w:trPr>{a}{b}{e}</w:tr><w:tr>{d}{prompt}{d}</w:tr>"
    assert read(docx(f"<w:tbl>{rows}</w:tbl>")) == "B\nA: 5, C: 5."


@pytest.mark.parametrize("kind", ["styles", "numbering", "footnotes", "header", "chart", "image"])
def test_a_link_to_a_missing_part_is_passed_over(kind):
    assert read(docx(paragraph(run("Kept.")), **{kind: None})) == "Kept."


def test_a_charts_values_stay_beside_their_categories_across_a_gap():
    def points(code, **values):
        listed = "".join(f'<pt idx="{key[1]}"><v>{value}</v></pt>' for key, value in values.items())
        return f"<numRef><numCache><formatCode>{code}</formatCode>{listed}</numCache></numRef>"

    space = f'xmlns="{OFFICE}/drawingml/2006/chart"'
    series = f"<cat>{points('mmm-yy', a0=45292, a1=45323, a2=45352)}</cat><val>{points('0%', a0=0.25, a2=0.07)}</val>"
    link = f'<chart {space} xmlns:r="{OFFICE}/officeDocument/2006/relationships" r:id="chart"/>'
    content = docx(paragraph(f"<w:r><w:drawing>{link}</w:drawing></w:r>"), chart=f"<ser {space}>{series}</ser>")
    assert read(content) == "Jan-24: 25%.\nFeb-24.\nMar-24: 7%."


@pytest.mark.parametrize(
    ("element", "parts", "named"),
    [
        ("<w:altChunk/>", {}, "A document embedded"),
        ('<OLEObject xmlns="urn:schemas-microsoft-com:office:office"/>', {}, "An object embedded"),
        ("", {"chartEx": ""}, "A chart"),
    ],
)
def test_text_that_word_stores_outside_the_body_is_reported(element, parts, named):
    (skipped,) = document_from_bytes(docx(paragraph(run("See below."), element), **parts), "file").skipped
    assert named in skipped.cause
