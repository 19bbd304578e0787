import gzip
import io
import json
from itertools import pairwise

import pytest
from pdfs import CASES, at, lines, pdf, read, typed, words

from benchmarks.documents import pdf_clauses
from qajax import QajaxError
from qajax.documents.reading import document_from_bytes, read_document


def test_a_tightly_set_space_still_parts_two_words():
    assert words(["-3 Tw ", *lines("members of the group")]) == "members of the group"


def test_a_large_initial_joins_its_word():
    page = [at(72, 686, "T", 32), *lines("he mill stands by the", "river, and is old.", x=93)]
    assert words(page) == "The mill stands by the river, and is old."


def test_ligatures_are_spelled_out():
    assert words(lines(r"The \001fth tank held sa\003ron and \002ax.")) == "The fifth tank held saffron and flax."


@pytest.mark.parametrize(
    ("above", "below", "elsewhere", "joined"),
    [
        ("de-", "signed", "", "designed"),
        ("Water-", "works", "The water works well.", "Waterworks"),
        ("well-", "known", "", "well-known"),
        ("Stoke-on-", "Trent", "", "Stoke-on-Trent"),
        ("Stoke-", "on-Trent", "", "Stoke-on-Trent"),
        ("part-", "time", "", "part-time"),
        ("cost-", "effective", "", "cost-effective"),
        ("decision-", "making", "", "decision-making"),
        ("https://foo-", "bar.com", "", "https://foo-bar.com"),
        ("Anglo-", "Saxon", "", "Anglo-Saxon"),
        ("twenty-", "five", "", "twenty-five"),
        ("1841-", "1852", "", "1841-1852"),
        ("DIS-", "CLAIMED", "", "DISCLAIMED"),
        ("high-", "way", "", "highway"),
        ("co-", "op", "We like the co-op.", "co-op"),
        ("half-", "penny", "It costs a halfpenny.", "halfpenny"),
        ("pre-", "and post-war", "", "pre- and post-war"),
    ],
)
def test_a_hyphen_at_the_end_of_a_line_or_page(above, below, elsewhere, joined):
    first, second = f"They wrote of the {above}", f"{below} there. {elsewhere}"
    for pages in ([lines(first, second)], [[*lines(first), at(300, 40, "1")], [*lines(second), at(300, 40, "2")]]):
        assert words(*pages) == f"They wrote of the {joined} there. {elsewhere}".strip()


def test_running_lines_stand_aside_and_a_sentence_runs_on_with_its_pages_right():
    def page(number, chapter):
        header = at(72, 755, "A History of Mills") if number % 2 else at(400, 755, chapter)
        body = lines(f"{number}00 sacks in all. More follows here.", "In the next year the mill ground")
        return [header, *body, at(72, 40, f"On {chapter}"), at(500, 40, f"Page {number + 6} of 20")]

    document = read(*(page(number, "Wind" if number < 5 else "Water") for number in range(1, 13)))
    assert document.text.count("A History of Mills") == 6
    assert "Page" not in document.text
    for number in range(2, 13):
        start = document.text.index(f"the mill ground {number}00 sacks")
        assert [document.place_of(at, at + 1)["page"] for at in (start, start + len("the mill ground "))] == [
            number - 1,
            number,
        ]


@pytest.mark.parametrize(
    "footer", ["{}", "- {} -", "Page {}", "{} / 2", "Town guide | {}", "Town guide {}", "Guide, page {} of 2"]
)
def test_a_page_number_in_any_form_stays_out_of_the_sentence(footer):
    pages = [lines("The bath reopened.", "The number of lockers in the room is"), lines("240, and each takes a coin.")]
    text = words(*([*page, at(280, 40, footer.format(number))] for number, page in enumerate(pages, start=1)))
    assert "The number of lockers in the room is 240, and each takes a coin." in text
    assert ("2" in text.replace("240", "")) == (footer in ("Town guide | {}", "Town guide {}"))


@pytest.mark.parametrize(
    ("titles", "size"),
    [(("Oak", "Elm", "Ash"), 11), *((("Bill 101", "Bill 102", "Bill 103"), size) for size in (11, 18))],
)
def test_a_title_at_the_top_stays_before_its_page(titles, size):
    bodies = ["Total due from Ann: £120", "Total due from Bob: £340", "Total due from Cy: £95"]
    pages = [[at(72, 755, title, size), *lines(body, y=600)] for title, body in zip(titles, bodies, strict=True)]
    assert read(*pages).text.split("\n\n") == [text for pair in zip(titles, bodies, strict=True) for text in pair]


def test_a_header_comes_after_a_sentence_that_runs_on():
    second = [at(72, 755, "Wheels"), *lines("Osk, who lived nearby.", y=600), *lines("It is oak.", y=560)]
    assert read(lines("Its wheel was made by a smith named"), second).text.split("\n\n") == [
        "Its wheel was made by a smith named Osk, who lived nearby.",
        "Wheels",
        "It is oak.",
    ]


def test_only_a_page_with_something_drawn_on_it_may_be_a_scan():
    document = read(lines("Ada sells eggs."), [], ["72 72 300 300 re f"])
    assert [(each.source, each.page) for each in document.skipped] == [("a.pdf", 3)]


def picture(width, height):
    return f"q {width} 0 0 {height} 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q\n"


@pytest.mark.parametrize(
    "text",
    [
        [],
        [at(300, 40, "Page 2 of 2")],
        [at(72, 760, "Case 1:21-cv-0042, filed 3 May"), at(500, 40, "ACME-000123")],
        lines("RECEIVED", "3 May 2021", "Clerk of the court", "Exhibit B", "Copy", "Not for sale", y=400),
        ["q 0 1 -1 0 612 0 cm\n", at(300, 580, "Paid"), "Q"],
    ],
)
def test_a_scan_is_reported_whatever_is_stamped_on_it(text):
    assert [each.page for each in read(lines("Ada sells eggs."), [picture(540, 720), *text]).skipped] == [2]


def test_a_scan_under_a_typed_introduction_is_reported():
    introduction = lines(*["The mill by the river was built in 1841 by John Harker."] * 10, y=740)
    assert [each.page for each in read([picture(540, 560), *introduction]).skipped] == [1]


@pytest.mark.parametrize("last", [["01/2026", "02/2026", "03/2026"], ["7", "2", "3", "9"], ["40", "-1", "-2"]])
def test_months_and_amounts_that_look_like_page_numbers_are_kept(last):
    pages = [[*lines("The account was settled."), at(72, 60, text)] for text in last]
    assert [text.split()[-1] for text in page_texts(read(*pages))] == last


def test_a_logo_a_background_and_a_scan_that_has_been_through_ocr_are_no_loss():
    logo = [picture(80, 30), at(72, 760, "Signatures follow.")]
    background = [picture(612, 792), *lines(*["The mill by the river was built in 1841 by John Harker."] * 10)]
    assert not read(logo, background, [picture(612, 792), "3 Tr ", *lines("Ada sells eggs.")]).skipped


def test_a_page_whose_font_names_no_letters_is_reported():
    (skipped,) = read(lines("Ada sells eggs."), lines(r"\004\005\006\007 ab \016\017")).skipped
    assert (skipped.page, skipped.cause[:6]) == (2, "A font")


def test_a_file_inside_a_pdf_is_reported():
    import pypdf

    writer, content = pypdf.PdfWriter(clone_from=io.BytesIO(pdf(lines("See inside.")))), io.BytesIO()
    writer.add_attachment("fees.txt", b"The fee is 5.")
    writer.write(content)
    assert [each.source for each in document_from_bytes(content.getvalue(), "a.pdf").skipped] == [
        "a.pdf, attachment fees.txt"
    ]


def test_a_pdf_that_is_cut_short_in_its_last_changes_is_refused():
    whole = pdf(lines("The fee is 5."))
    with pytest.raises(QajaxError, match=r"a\.pdf: the PDF is cut short"):
        document_from_bytes(whole + b"\n5 0 obj\n<</Length 40>>stream\nBT (The fee is", "a.pdf")
    for content in (whole + b"\0" * 5000, whole + b"\n<html>Thanks</html>", whole.removesuffix(b"%%EOF")):
        assert document_from_bytes(content, "a.pdf").text == "The fee is 5."


def test_what_only_resembles_a_running_line_stays():
    def page(number, last):
        rows = [("Item", "Price"), ("Oats", "12"), ("Total", f"{number}")]
        cells = [
            at(x, 760 - 14 * row, text)
            for row, pair in enumerate(rows)
            for x, text in zip((72, 300), pair, strict=True)
        ]
        return [*cells, at(72, 400, f"Room {number}", 18), at(72, 40, last)]

    text = words(page(1, "1908"), page(2, "Call 555 0142 for keys."))
    assert [text.count(each) for each in ("Oats", "Total", "Room", "1908", "555 0142")] == [2, 2, 2, 1, 1]


def test_pages_that_begin_alike_by_chance_lose_nothing():
    firsts = ["Example", "Example", *"ABCDEFGHJK"]
    pages = [[at(72, 700, first), *lines("It is", "so.", y=660), at(72, 400, "End.")] for first in firsts]
    assert words(*pages).count("Example") == 2
    assert words(lines("Ada sells eggs."), lines("Ada sells eggs.")) == "Ada sells eggs. Ada sells eggs."


@pytest.mark.parametrize(
    ("file", "totals"),
    [
        ("invoice_totals.pdf", [f"£{total}.00" for total in range(63, 75)]),
        ("invoice_totals_column.pdf", [1845, 880, 3595, 625, 2150, 3575, 1290, 1925, 735, 2970, 1055, 2410]),
    ],
)
def test_every_invoice_keeps_its_total_and_loses_its_page_number(file, totals):
    document = read_document(CASES / file)
    for text, total in zip(page_texts(document), totals, strict=True):
        assert text.startswith("Invoice ")
        assert str(total) in text
    assert "Page" not in document.text


def test_the_benchmark_counts_clauses_and_finds_that_an_invoice_loses_only_page_numbers(tmp_path, monkeypatch, capsys):
    (tmp_path / "a.pdf").write_bytes((CASES / "invoice_totals.pdf").read_bytes())
    clauses = {"Payment": [{"text": "Please pay by  bank\ntransfer"}, {"text": "Please pay in cash"}]}
    (tmp_path / "labels").write_bytes(gzip.compress(json.dumps({"name": "a", "clauses": clauses}).encode()))
    monkeypatch.setattr("sys.argv", ["pdf_clauses", str(tmp_path), str(tmp_path / "labels"), "--show"])
    pdf_clauses.main()
    broken, *dropped, ours, pypdf, anydoc, letters, _ = capsys.readouterr().out.splitlines()
    assert broken == "a.pdf, clause: Please pay in cash"
    assert all("keeps 1 of 2 clauses" in line for line in (ours, pypdf, anydoc))
    assert [line.rpartition("| ")[2] for line in dropped] == [f"Page {number} of 12" for number in range(1, 13)]
    assert f"drops {12 * len('Pageof')} of" in letters


def page_texts(document):
    spans = pairwise([*document.page_starts, len(document.text)])
    return [" ".join(document.text[start:end].split()) for start, end in spans]


@pytest.mark.parametrize("count", [2, 12])
@pytest.mark.parametrize("y", [760, 720, 110, 50])
@pytest.mark.parametrize("body", ["Pay within a month.", "and so the sentence goes on from page to page"])
@pytest.mark.parametrize(
    "line",
    [
        ["Total due: £6{}.00"],
        ["Total due: £63.00"],
        ["Total due:", "{}"],
        ["Total - {}"],
        ["10{}"],
        ["{}/3/2024"],
        ["Exhibit {}"],
        ["{}.", "TERM"],
        ["({})"],
        ["II"],
        ["Item", "Price"],
        ["Signed for the tenant"],
        ["Continued on page {}"],
        ["The terms are on page {} of 12"],
        ["Rent", "Page {}"],
    ],
    ids=" ".join,
)
def test_a_line_that_recurs_is_kept_on_every_page(line, body, y, count):
    rows = [[cell.format(number) for cell in line] for number in range(1, count + 1)]
    pages = [
        [*(at(72 + 200 * column, y, cell) for column, cell in enumerate(row)), *lines(body, body, y=500)]
        for row in rows
    ]
    for text, row in zip(page_texts(read(*pages)), rows, strict=True):
        assert " ".join(row) in text


@pytest.mark.parametrize("ending", ["Please pay within thirty days of this date", "Thank you."])
def test_a_title_and_a_total_stay_in_their_places_on_a_form(ending):
    parts = [(f"Invoice 10{number}", "Customer: Ann Lee", ending, "Total due: £63.00") for number in range(3)]
    pages = [[at(72, 720, title), *lines(*body, y=600), at(72, 110, total)] for title, *body, total in parts]
    assert page_texts(read(*pages)) == [*map(" ".join, parts)]


@pytest.mark.parametrize(("y", "footer"), [(110, "A History of Mills"), (400, "{}"), (400, "Draft | Page {} of 2")])
def test_a_footer_well_inside_the_page_splits_no_sentence(y, footer):
    pages = [lines("It is old.", "Its wheel was made by a smith who"), lines("lived nearby.", "It is oak.")]
    text = words(*([*page, at(280, y, footer.format(number))] for number, page in enumerate(pages, start=1)))
    assert "a smith who lived nearby." in text


def test_turned_text_is_kept_on_every_page():
    page = [*lines("Ada sells eggs and boats."), "0 1 -1 0 612 0 cm\n", at(300, 580, "Paid")]
    assert words(page, page).count("Paid") == 2


LEFT = ["The mill by the river was built in", "1841 by John Harker, who also de-", "signed the lock. Its wheel is made"]
RIGHT = ["of oak and turns twice a minute.", "The bakery was opened in 1902 by", "Ada Pell, who came from Leeds."]


@pytest.mark.parametrize("order", ["by row", "by column", "right first"])
def test_columns_are_read_in_turn_whatever_the_order_of_drawing(order):
    left, right = lines(*LEFT), lines(*RIGHT, x=260)
    drawn = {"by row": [each for pair in zip(left, right, strict=True) for each in pair], "by column": left + right}
    text = read([at(72, 730, "A title that runs across both columns", 16), *drawn.get(order, right + left)]).text
    assert text == "A title that runs across both columns\n\n" + " ".join(LEFT + RIGHT).replace("de- ", "de")


def test_three_columns_on_a_turned_page():
    third = ["Her bread was sold at the market", "on Fridays, and in the shop on all", "other days of the week."]
    columns = [lines(*texts, x=x, y=500) for texts, x in ((LEFT, 50), (RIGHT, 280), (third, 510))]
    page = ["0 1 -1 0 612 0 cm\n", *(each for row in zip(*columns, strict=True) for each in row)]
    assert words(page, extra="/Rotate 90") == " ".join(LEFT + RIGHT + third).replace("de- ", "de")


@pytest.mark.parametrize("by_column", [False, True])
def test_a_table_keeps_its_rows_and_gains_its_headings(by_column):
    rows = [("Plan", "Price", "Users"), ("Basic", "£5", "1"), ("Family", "£12", "6")]
    places = sorted(((row, column) for row in range(3) for column in range(3)), key=lambda place: place[by_column])
    page = [at(72 + 100 * column, 600 - 14 * row, rows[row][column]) for row, column in places]
    assert read(page).text == "Plan: Basic, Price: £5, Users: 1.\nPlan: Family, Price: £12, Users: 6."


def table(*rows):
    return [
        at(72 + 100 * column, 600 - 14 * row, text) for row, each in enumerate(rows) for column, text in enumerate(each)
    ]


def test_a_table_keeps_its_headings_on_later_pages_until_another_starts():
    pages = [
        table(("Plan", "Price", "Users"), ("Basic", "£5", "1")),
        table(("Family", "£12", "6")),
        table(("Club", "£30", "20")),
        table(("Room", "Seats", "Doors"), ("Loft", "9", "2")),
    ]
    assert read(*pages).text.split("\n")[1:] == [
        "Plan: Family, Price: £12, Users: 6.",
        "Plan: Club, Price: £30, Users: 20.",
        "Room: Loft, Seats: 9, Doors: 2.",
    ]


def test_labels_and_values_are_no_headings():
    page = table(("Customer", "Ann Lee"), ("Rent", "£640"), ("Deposit", "£900"))
    assert read(page).text == "Customer: Ann Lee.\nRent: £640.\nDeposit: £900."


def test_a_table_of_phrases_is_not_taken_for_columns():
    rows = [
        ("Hire of the main hall", "Forty pounds for each day"),
        ("Hire of the small room", "Ten pounds for each hour"),
    ]
    page = [
        at(x, 600 - 14 * row, text) for row, pair in enumerate(rows) for x, text in zip((72, 300), pair, strict=True)
    ]
    assert read(page).text == "\n".join(map("\t".join, rows))


def test_a_table_of_sentences_is_read_by_rows():
    page = []
    for row in range(3):
        page += lines(*LEFT[:2], y=600 - 60 * row) + lines(*RIGHT, x=300, y=600 - 60 * row)
    assert words(page) == " ".join([*LEFT[:2], *RIGHT] * 3)


@pytest.mark.parametrize("label", ["ARTICLE IV", "Section 2.", "A.", "(a)", "IV.", "4."])
def test_the_title_of_a_clause_is_no_heading_of_a_table(label):
    page = [at(72, 620, label, font="F2"), at(160, 620, "Payment", font="F2")]
    page += [at(72, 600, "(i)"), *lines("The buyer pays the price", "on delivery.", x=160, y=600)]
    assert words(page) == f"{label} Payment (i) The buyer pays the price on delivery."


def test_a_label_stays_apart_from_a_clause_whose_next_line_starts_further_left():
    page = [typed(72, 600, "b."), typed(120, 600, "The buyer pays the price"), typed(84.5, 588, "on delivery of it.")]
    assert words(page) == "b. The buyer pays the price on delivery of it."


def test_a_footer_splits_no_sentence_that_runs_through_a_list():
    texts = ["The goods are sold as seen.", "The seller warrants that:", "(a) it owns the goods, and has the right to"]
    first = [*lines(*["It is so."] * 3), *(at(72, 600 - 40 * row, text) for row, text in enumerate(texts))]
    text = words(*([*page, at(72, 30, "Source: Acme Inc")] for page in (first, lines("sell them."))))
    assert "seen. Source: Acme Inc The seller warrants that: (a) it owns the goods, and has the right to sell" in text


def test_a_footer_splits_no_sentence_of_a_paragraph_that_fills_its_page():
    pages = [lines("The mill is old. Its wheel was made by a smith", "who came from Leeds and who"), lines("died.")]
    text = words(*([*page, at(72, 30, "Mills")] for page in pages))
    assert "Its wheel was made by a smith who came from Leeds and who died." in text


def test_a_wrapped_cell_stays_whole():
    header = [at(72, 620, "Room", font="F2"), at(200, 620, "Use", font="F2"), at(400, 620, "Key", font="F2")]
    row = [at(72, 600, "Loft"), *lines("Drying flax in", "the winter", x=200, y=600), at(400, 600, "Ada")]
    assert read(header + row).text == "Room: Loft, Use: Drying flax in the winter, Key: Ada."


def test_paragraphs_are_apart_and_a_footnote_splits_no_sentence():
    first = [
        *lines("The mill is old, and it stands by", "the river."),
        *lines("Its wheel was made by a smith named", y=660),
    ]
    note = ["BT /F1 6 Tf 72 100 Td 3 Ts (1) Tj 0 Ts /F1 8 Tf (See the survey.) Tj ET\n"]
    assert read(first + note, lines("Osk, who lived nearby.")).text.split("\n\n") == [
        "The mill is old, and it stands by the river.",
        "[1] See the survey.",
        "Its wheel was made by a smith named Osk, who lived nearby.",
    ]


@pytest.mark.parametrize(
    ("base", "rise", "small", "spelled"),
    [
        ("10", 4, "6", "10^6"),
        ("1841", 4, "3", "1841 [3]"),
        ("40 m", 4, "2", "40 m²"),
        ("CO", -2, "2", "CO2"),
        ("$19", 4, "99", "$19.99"),
    ],
)
def test_raised_and_lowered_text(base, rise, small, spelled):
    drawn = f"BT /F1 11 Tf 72 700 Td (It is {base}) Tj /F1 7 Tf {rise} Ts ({small}) Tj /F1 11 Tf 0 Ts ( here.) Tj ET"
    assert words([drawn]) == f"It is {spelled} here."


def test_filled_fields_stand_by_their_labels():
    labels = [at(72, 700, "Name: __________"), at(320, 700, "Town"), at(72, 670, "Crop:"), at(72, 640, "Notes")]
    labels += [at(90, 570, "Shed"), at(190, 570, "Water"), at(72, 540, "PIN:")]
    fields = [
        "/FT/Tx/V(Leeds)/Rect[360 696 500 712]",
        "/FT/Tx/V(Ada Pell)/Rect[110 696 300 712]",
        "/FT/Ch/Ff 131072/Opt[[(b)(Beans)][(k)(Kale)]]/V(k)/Rect[110 666 300 682]",
        "/FT/Tx/V(Near the gate)/Rect[72 600 300 634]",
        "/FT/Btn/V/Yes/AS/Yes/Rect[72 568 84 580]",
        "/FT/Btn/V/Off/AS/Off/Rect[172 568 184 580]",
        "/FT/Tx/F 2/V(unseen)/Rect[110 536 200 552]",
    ]
    assert words(labels, fields=fields) == (
        "Name: Ada Pell. Town: Leeds. Crop: Kale. Notes: Near the gate. Shed (selected) Water (not selected) PIN:"
    )


@pytest.mark.parametrize(("labels", "boxes"), [((72, 122), (96, 142)), ((88, 138), (72, 122))])
def test_the_boxes_of_a_line_have_their_labels_on_the_nearer_side(labels, boxes):
    page = [at(x, 700, text) for x, text in zip(labels, ("Yes", "No"), strict=True)]
    fields = [f"/FT/Btn/AS/{state}/Rect[{x} 698 {x + 12} 710]" for x, state in zip(boxes, ("Yes", "Off"), strict=True)]
    assert words(page, fields=fields) == "Yes (selected) No (not selected)"


def test_each_blank_in_a_line_takes_its_own_value():
    page = [at(72, 700, "Crop: __________ Plot: __________"), at(72, 650, "I, __________, agree.")]
    places = {"kale": "102 696 160 712", "12": "192 696 250 712", "Ann": "82 646 130 662"}
    fields = [f"/FT/Tx/V({value})/Rect[{place}]" for value, place in places.items()]
    assert words(page, fields=fields) == "Crop: kale. Plot: 12. I, Ann, agree."


@pytest.mark.parametrize("name", ["a.pdf", "download"])
@pytest.mark.parametrize("prefix", [b"\xef\xbb\xbf\n", b"HTTP/1.1 200 OK\r\n\r\n", b"\0\1" * 900])
def test_bytes_before_the_start_are_passed_over(prefix, name):
    assert document_from_bytes(prefix + pdf(lines("Ada sells eggs.")), name).text == "Ada sells eggs."


@pytest.mark.parametrize("text", ["A PDF starts with %PDF-1.4 and ends with %%EOF", "%PDF- is how a PDF starts."])
def test_a_text_that_mentions_the_start_stays_text(text):
    assert document_from_bytes(text.encode(), "notes").text == text


def test_a_pdf_that_cannot_be_read_says_why(monkeypatch):
    import pypdf

    writer, locked = pypdf.PdfWriter(clone_from=io.BytesIO(pdf(lines("Secret.")))), io.BytesIO()
    writer.encrypt("key", algorithm="RC4-128")
    writer.write(locked)
    monkeypatch.setenv("QAJAX_MAX_FILE_MB", "1")
    for content, cause in (
        (locked.getvalue(), "the PDF is locked"),
        (pdf(lines("Cut."))[:200], "the PDF is cut short"),
        (b"%PDF-1.4 and no more", "the PDF is damaged"),
        (pdf([], [picture(540, 720), at(300, 40, "2")]), "the PDF has no text. A scan needs OCR"),
        (pdf([" " * 2_000_000]), "holds more than 1 MB once unpacked"),
    ):
        with pytest.raises(QajaxError, match=f"a.pdf: {cause}"):
            document_from_bytes(content, "a.pdf")
