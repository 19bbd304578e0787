"""Uses the page in Chromium. With QAJAX_SCREENSHOTS set to a folder, each state is saved there as a picture."""

import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from reviewer import SELLER, extracted, hosted, saved, script, texts_of, until
from stand_in import FIELDS, TEXTS, shown_in

from qajax import Field
from qajax.documents.document import Document, Part
from qajax.extraction.tables import read_table

CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


class Tab:
    def __init__(self, page, server):
        self.page, self.server = page, server

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def press(self, *keys):
        """Waits after each key until the page has acted on it, as a person does."""
        for key in keys:
            self.page.keyboard.press(key)
            self.settle()

    def settle(self):
        expect(self["#panel[aria-busy=true]"]).to_have_count(0)

    def find(self, words):
        self.press("f")
        self.page.keyboard.insert_text(words)
        self.press("Enter")

    def marked(self, layer):
        return self.page.evaluate("layer => [...CSS.highlights.get(layer)].map(String)", layer)

    def names(self):
        return self["[role=rowheader]"].all_inner_texts()

    def shoot(self, name):
        if folder := os.environ.get("QAJAX_SCREENSHOTS"):
            self.page.screenshot(path=Path(folder) / f"{name}.png")


@pytest.fixture
def visit(browser, tmp_path, monkeypatch):
    """Returns a function that opens a table's page. An error in a script, or a request to elsewhere, fails the test."""
    monkeypatch.chdir(tmp_path)
    faults, servers = [], {}
    with ExitStack() as stack:

        def open_tab(table, learning=(), width=1280, waits=True, **options):
            server = servers[table] = servers.get(table) or stack.enter_context(hosted(table, learning))
            context = stack.enter_context(browser.new_context(viewport={"width": width, "height": 640}, **options))
            page, origin = context.new_page(), server.address.partition("#")[0]
            page.on("pageerror", faults.append)
            page.on("console", lambda said: "Failed to load resource" in said.text or faults.append(said.text))
            page.on("request", lambda request: request.url.startswith(origin) or faults.append(request.url))
            if waits:
                page.goto(server.address)
                page.wait_for_selector(".cell")
            return Tab(page, server)

        yield open_tab
    assert faults == []


def test_a_row_is_reviewed_from_the_keyboard_alone_and_each_step_is_undone(visit):
    tab = visit(table := extracted("table.xlsx"))
    first = read_table(table)
    tab.press("Enter")
    assert tab.marked("active") == ["Ann Lee"]
    tab.find("bo")
    tab.press("ArrowRight", "ArrowRight", "ArrowLeft")
    tab.shoot("selection")
    tab.press("Enter", "Enter")
    expect(tab["#field-name"]).to_have_text("Goods")
    tab.find("300 harps")
    tab.press("Shift+ArrowRight", "+", "v", "v")
    tab.shoot("several-values")
    tab.press("Delete", "Enter", "Enter", "a", "Enter")
    assert [(texts_of(each), each.cell.reviewed) for each in read_table(table)[:5]] == [
        (["Bo Chan"], True),
        (["drums", "harps"], True),
        (["4 March 2020"], True),
        ([], True),
        (["a year"], True),
    ]
    expect(tab["#reviewed"]).to_have_text("5 of 10 cells reviewed")
    tab.press(*"u" * 6)
    assert read_table(table) == first
    expect(tab["#field-name"]).to_have_text("Seller")
    tab.press("Shift+U")
    assert texts_of(saved(table)) == ["Bo Chan"]
    tab.press("1")
    assert tab.marked("selection") == ["Ann Lee"]
    tab.press("Escape", "x")
    assert (texts_of(saved(table)), saved(table).cell.reviewed) == (["Ann Lee"], False)
    tab.press("?")
    expect(tab["#keys"]).to_contain_text("Add the selection as another value")
    tab.shoot("keys")


def test_review_next_offers_every_cell_once_and_can_skip(visit):
    tab = visit(table := extracted())
    tab.press("n")
    skipped = tab["#source"].inner_text(), tab["#field-name"].inner_text()
    tab.press("n", *["Enter"] * 9)
    assert [(Path(each.source).name, each.field.name) for each in read_table(table) if not each.cell.reviewed] == [
        skipped
    ]
    tab.press("Enter")
    expect(tab["#banners"]).to_contain_text("Every cell is reviewed")
    tab.shoot("finished")


def test_words_that_are_typed_while_the_next_cell_opens_are_searched_for_and_are_no_commands(visit):
    tab, held = visit(table := extracted()), []
    tab.press("Enter")
    tab.page.route("**/api/save", lambda route: held.append(route))
    tab.page.keyboard.type("\nfh")
    until(lambda: tab.page.wait_for_timeout(10) or held)[0].continue_()
    expect(tab["#field-name"]).to_have_text("Goods")
    tab.press(*"arps")
    assert tab.marked("selection") == ["harps"]
    tab.press("x", "Enter", "Enter")
    expect(tab["#matches"]).to_have_text("Not found")
    assert [each.key for each in read_table(table) if each.cell.reviewed] == [SELLER]


def test_a_double_click_reviews_nothing_that_its_first_half_brought_up(visit):
    tab = visit(table := extracted())
    tab["#cell-0-0"].click()
    for selector, reviews in (("[data-command=confirm]", 1), ("#cell-0-2", 1)):
        tab.settle()
        tab[selector].click()
        tab.settle()
        tab["[data-command=absent]"].hover()
        tab.page.mouse.down(click_count=2)
        tab.page.mouse.up(click_count=2)
        tab.settle()
        assert sum(each.cell.reviewed for each in read_table(table)) == reviews


def letters_of(tab, words):
    """Returns the boxes of the first and the last letter of some words."""
    return tab.page.evaluate(
        """words => {
            const nodes = [...document.querySelectorAll(".block")].map(each => each.firstChild);
            const node = nodes.find(each => each.data.includes(words));
            const [range, at] = [new Range(), node.data.indexOf(words)];
            return [[at, at + 1], [at + words.length - 1, at + words.length]].map(([from, to]) => {
                range.setStart(node, from); range.setEnd(node, to);
                return range.getBoundingClientRect().toJSON();
            });
        }""",
        words,
    )


def drag(tab, words, is_rtl=False):
    start, end = letters_of(tab, words)
    tab.page.mouse.move(start["right"] - 1 if is_rtl else start["left"] + 1, start["y"] + 8)
    tab.page.mouse.down()
    tab.page.mouse.move(end["left"] + 1 if is_rtl else end["right"] - 1, end["y"] + 8, steps=3)
    tab.page.mouse.up()
    expect(tab["#selection .words"]).to_have_text(words)


def test_the_mouse_selects_as_it_does_in_an_editor(visit):
    tab = visit(extracted(texts={"a.txt": "Seller: Ann Lee\nThen Bo Chan signed.\n" + "More words.\n" * 100}))
    tab.press("Enter")
    (mouse, keyboard), (start, end) = (tab.page.mouse, tab.page.keyboard), letters_of(tab, "Chan")
    selected = tab["#selection .words"]
    keyboard.down("Shift")
    mouse.click(end["right"] - 1, y := end["y"] + 8)
    keyboard.up("Shift")
    expect(selected).to_have_text("Ann Lee Then Bo Chan")
    mouse.dblclick(start["right"], y)
    expect(selected).to_have_text("Chan")
    mouse.click(start["right"], y, button="right")
    tab.press("Enter")
    assert tab.marked("active") == ["Chan"]
    mouse.move(start["left"] + 1, y)
    mouse.down()
    mouse.move(1200, y, steps=2)
    mouse.up()
    expect(selected).to_have_text("Chan signed.")
    tab.press(*["ArrowRight"] * 30)
    expect(selected).to_contain_text("… 8 words … words. More")
    tab.shoot("long-selection")


def test_offsets_are_exact_after_emoji_and_in_right_to_left_text(visit):
    filler = "👩‍👩‍👧 𝒜 family 🇳🇿 line that is only here to fill several blocks.\n" * 150
    ending = "Seller: 🎺 Zoë Adler\nהמוכר הוא דוד לוי מחיפה, 12 units.\nالبائع هو أحمد حسن من عمّان.\n"
    ending += "😀😀 Then Bo Chan 👍🏽 signed."
    tab = visit(table := extracted(texts={"a.txt": (text := filler + ending)}))
    tab["#cell-0-0"].click()
    tab.settle()
    assert tab.marked("active") == ["🎺 Zoë Adler"]
    for words, is_rtl in (("דוד לוי", True), ("أحمد حسن", True), ("Bo Chan", False)):
        drag(tab, words, is_rtl)
        tab.shoot(f"right-to-left-{is_rtl}")
        tab["[data-command=use]"].click()
        tab.settle()
        assert saved(table).cell.values[0].span == (text.index(words), text.index(words) + len(words))
        assert tab.marked("active") == [words]
    tab.press("e", "Alt+ArrowRight", "Enter")
    assert texts_of(saved(table)) == ["Bo Chan 👍🏽"]
    tab.find("דוד")
    tab.press("ArrowLeft", "Enter")
    assert text[slice(*saved(table).cell.values[0].span)] == "דוד לוי"


def test_a_selection_may_reach_across_pages_and_a_quote_names_its_page(visit, monkeypatch):
    pages = [(Part(page=number, name=f"page {number}"), f"🎺 Words of page {number}.") for number in range(1, 60)]
    pages[49] = pages[49][0], "Seller: Ann Lee"
    monkeypatch.setattr("qajax.documents.reading.own_document", lambda _, name: Document.of_parts(pages, name))
    tab = visit(table := extracted(texts={"a.txt": "unused"}))
    tab.press("Enter")
    expect(tab["#values .facts"]).to_contain_text("page 50")
    expect(tab["[data-part='page 50']"]).to_be_in_viewport()
    tab.shoot("pages")
    tab.press("e", "ArrowDown", "Enter")
    assert [(each.text, each.page) for each in saved(table).cell.values] == [("Ann Lee\n\n🎺 Words of page 51.", 50)]


def test_text_stays_text(visit):
    markup = "<img src=x onerror=alert(1)><b>&amp;"
    texts = {f"{markup}.txt": f"{markup}: {markup}\n{markup.upper()}"}
    tab = visit(extracted(texts=texts, fields=[Field(markup, markup), Field("__proto__", "constructor?")]))
    tab.press("Enter")
    for selector in (
        "#head",
        "#cell-0-0",
        "[role=rowheader]",
        "#source",
        "#field-name",
        "#question",
        "#paper",
        "#values",
    ):
        expect(tab[selector]).to_contain_text(markup)
    tab.press("Enter", "l")
    expect(tab["#lesson"]).to_contain_text(markup)
    expect(tab["b, img:not([src='icon.svg'])"]).to_have_count(0)


def test_the_table_shows_each_state_and_sorts_filters_and_searches(visit):
    prices = {f"c{number}.txt": f"Seller: Zoë {number}\nPrice: ${7 * number}" for number in range(1, 200)}
    tab = visit(extracted(texts=TEXTS | {"broken.pdf": "%PDF-1.4 cut short"} | prices))
    assert tab.names()[:4] == ["a.txt", "b.txt", "broken.pdf", "c1.txt"]
    assert len(tab.names()) < 40
    expect(tab["#rows [data-state=unreadable]"]).to_contain_text("damaged")
    tab.press("Enter", "Enter", "Escape")
    states = [tab[f"#cell-{at}"].get_attribute("data-state") for at in ("0-0", "0-1", "1-0", "1-1")]
    assert states == ["reviewed", "found", "doubtful", "absent"]
    tab.shoot("table")
    tab.press("ArrowDown", "ArrowDown", "Enter")
    expect(tab["#no-paper"]).to_contain_text("damaged")
    tab.shoot("unreadable")
    tab.press("Escape", "ArrowRight", "ArrowRight", "s")
    assert tab.names()[:3] == ["c1.txt", "c2.txt", "c3.txt"]
    tab.press("s")
    assert tab.names()[:2] == ["c199.txt", "c198.txt"]
    tab.press("End")
    expect(tab["#rows .current"]).to_be_in_viewport()
    assert tab.names()[-1] == "broken.pdf"
    tab.press("g")
    assert tab.names() == ["b.txt"]
    expect(tab["[aria-selected=true]"]).to_have_text("Cy Diaz?")
    tab.shoot("filtered")
    tab.press("Escape", "/")
    tab.page.keyboard.insert_text("ZOE 42")
    assert tab.names() == ["c42.txt"]
    tab.page.keyboard.insert_text("x")
    expect(tab["#no-rows"]).to_be_visible()
    tab.shoot("no-match")


def test_an_unclear_date_is_typed(visit):
    tab = visit(table := extracted(), width=1000, color_scheme="dark")
    tab.press("ArrowDown", "ArrowRight", "ArrowRight", "Enter")
    tab.shoot("narrow-and-dark")
    key = "docs/b.txt", "Signed"
    for typed, is_saved in (("1/2", False), ("1 Feb 2020", True)):
        tab.press("t")
        tab.page.keyboard.insert_text(typed)
        tab.press(*["Enter"] if is_saved else ["Enter", "Enter", "Escape"])
        expect(tab["#banners .note"]).to_have_count(0 if is_saved else 1)
        assert saved(table, key).cell.reviewed == is_saved
    [value] = saved(table, key).cell.values
    assert (value.text, value.value) == ("01/02/2020", "2020-02-01")
    tab["#stated"].fill("2020-01-02")
    tab["[data-command=confirm]"].click()
    tab.settle()
    assert saved(table, key).cell.values[0].value == "2020-01-02"
    tab.press("u", "t")
    tab["#values button"].click()
    expect(tab["#values"]).to_contain_text("Absent.")


def test_a_second_tab_is_told_before_it_replaces_a_correction(visit):
    one, other = visit(table := extracted()), visit(table)
    for tab, words in ((one, "Bo Chan"), (other, "harps")):
        tab.press("Enter")
        tab.find(words)
    one.press("Enter")
    expect(other["#notes"]).to_contain_text("Bo Chan")
    other.press("Enter")
    expect(other["#banners"]).to_contain_text("reviewed elsewhere")
    other.shoot("conflict")
    assert texts_of(saved(table)) == ["Bo Chan"]
    other.press("r", "Enter")
    expect(one["#cell-0-0"]).to_contain_text("harps")
    one.press("u")
    assert texts_of(saved(table)) == ["harps"]


def test_a_failed_save_is_shown_and_the_cell_stays_as_it_was(visit):
    tab = visit(table := extracted())
    tab.press("Enter")
    table.rename("away")
    tab.press("a")
    expect(tab["#banners"]).to_contain_text("cannot be written")
    expect(tab["#saving"]).to_have_text("Not saved")
    expect(tab["#cell-0-0"]).to_have_attribute("data-state", "found")
    Path("away").rename(table)
    tab.press("a")
    expect(tab["#banners .note"]).to_have_count(0)
    tab.server.close()
    tab.press("a")
    expect(tab["#banners"]).to_contain_text("Nothing can be saved")
    tab.shoot("server-stopped")
    assert [each.key for each in read_table(table) if each.cell.reviewed] == [SELLER]


def test_a_changed_document_is_marked_and_offered_first(visit):
    tab = visit(table := extracted())
    tab.press("Enter", "Enter", "Escape")
    Path("docs/a.txt").write_text("🎺 New.\n" + TEXTS["a.txt"])
    expect(tab["#cell-0-0"]).to_have_attribute("data-state", "outdated")
    tab.press("n")
    expect(tab["#notes"]).to_contain_text("The document has changed since this cell was reviewed")
    assert tab.marked("active") == ["Ann Lee"]
    tab.shoot("document-changed")
    tab.press("Enter")
    assert (saved(table).is_outdated, saved(table).cell.values[0].start) == (False, 15)


def test_the_page_says_that_it_is_loading_or_that_its_address_is_wrong(visit):
    tab, held = visit(extracted(), waits=False), []
    tab.page.route("**/api/*", lambda route: held.append(route))
    tab.page.goto(tab.server.address)
    expect(tab["#splash"]).to_contain_text("Opening the table")
    tab.shoot("loading")
    tab.page.route("**/api/table", lambda route: route.continue_())
    tab.page.reload()
    tab["#cell-0-0"].click()
    expect(tab["#opening"]).to_be_visible()
    tab.page.keyboard.press("Enter")
    tab.shoot("opening")
    assert not any(route.request.url.endswith("save") for route in held)
    tab.page.goto(tab.server.address[:-3])
    expect(tab["#splash"]).to_contain_text("This address does not open the table")
    tab.shoot("wrong-address")


LESSON = """
import pathlib, time
if "--replace-any" not in sys.argv:
    sys.exit(tell(others="'Seller'"))
tell(progress={"stage": "learning", "done": 1, "total": 5})
while not pathlib.Path("go").exists():
    time.sleep(0.02)
table = pathlib.Path("table.jsonl")
table.write_bytes(pathlib.Path("go").read_bytes())
print("warning: one label was left out", file=sys.stderr)
scores = {"learned": {"f1": 87.2}, "untrained": {"f1": 50}, "keeps": "learned"}
tell(report={"fields": {"Seller": scores}}, folder="table.jsonl.learned")
"""


def test_reviewing_goes_on_during_a_lesson_which_then_tells_what_changed(visit):
    texts = {f"{name}.txt": f"Seller: {name} Lee" for name in "ABCDE"}
    refilled = extracted("refilled.jsonl", texts | {"E.txt": "Seller: Di"}, FIELDS[:1])
    tab = visit(table := extracted(texts=texts, fields=FIELDS[:1]), script(LESSON))
    tab.press("l")
    expect(tab["#lesson .primary"]).to_be_disabled()
    tab.shoot("learn-too-early")
    tab.press("Escape", *["Enter"] * 4, "l", "Enter")
    expect(tab["#banners"]).to_contain_text("another model")
    tab.press("l")
    tab.shoot("learn-asking")
    tab.page.get_by_text("Learn and replace them").click()
    expect(tab["#learn"]).to_contain_text("Learning fields: 1 of 5")
    tab.press("a")
    tab.shoot("learning")
    until(lambda: not [*Path().glob(".*.correction")])
    lines = table.read_text().splitlines()[:4] + refilled.read_text().splitlines()[4:]
    Path("partial").write_text("\n".join(lines))
    Path("partial").rename("go")
    expect(tab["#banners"]).to_contain_text("with 1 warning, and changed 1 unreviewed cell")
    tab.press("l")
    assert tab["#lesson tbody td"].all_inner_texts() == ["4", "3", "0", "1", "50", "87", "Learned"]
    tab.shoot("learned")
    tab.page.get_by_text("Show the changed cells").click()
    assert tab.names() == ["E.txt"]
    tab.press("Enter")
    expect(tab["#notes"]).to_contain_text("E Lee")
    tab.shoot("refilled")


def test_the_open_row_stays_in_a_filtered_list_when_the_table_is_filled_again(visit):
    texts = {f"{name}.txt": f"Seller: {name} Lee" for name in "AB"}
    tab = visit(table := extracted(texts=texts, fields=FIELDS[:1]))
    tab["#search"].fill("Lee")
    tab.press("Enter", "Enter")
    extracted(texts=texts | {"A.txt": "Seller: Al", "C.txt": "Seller: Cy"}, fields=FIELDS[:1])
    expect(tab["#shown"]).to_have_text("2 of 3 documents")
    tab.press("r", "Enter")
    expect(tab["#source"]).to_have_text("B.txt")
    assert texts_of(saved(table, ("docs/A.txt", "Seller"))) == ["Al"]


def test_a_notice_is_shown_once(visit):
    tab = visit(table := extracted())
    older = table.read_bytes()
    tab.press("Enter", "Enter")
    until(lambda: not [*Path().glob(".*.correction")])
    table.write_bytes(older)
    expect(tab["#banners"]).to_contain_text("put back")
    tab.page.reload()
    expect(tab["#cell-0-0"]).to_have_attribute("data-state", "reviewed")
    expect(tab["#banners .note"]).to_have_count(0)


def test_the_table_downloads_with_its_corrections(visit):
    tab = visit(extracted())
    tab.press("Enter")
    tab.find("Bo Chan")
    tab.press("Enter")
    for keys, name in ((["Enter"], "table.xlsx"), (["Shift+Tab", "Enter"], "table.csv")):
        tab.press("d")
        tab.shoot("download")
        with tab.page.expect_download() as download:
            tab.press(*keys)
        download.value.save_as(download.value.suggested_filename)
        assert shown_in(Path(name), "a.txt")["Seller"] == "Bo Chan"
