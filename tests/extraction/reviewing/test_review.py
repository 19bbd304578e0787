import errno
import os
import stat
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reviewer import SELLER, choose, extracted, saved, texts_of
from stand_in import FIELDS, TEXTS, StandIn, shown_in, type_in

import qajax
from qajax import QajaxError
from qajax.extraction.labels import read_labels
from qajax.extraction.reviewing import review as module
from qajax.extraction.reviewing.choices import Quote, as_chosen, as_offered
from qajax.extraction.reviewing.review import ConflictError, Review
from qajax.extraction.tables import read_table
from qajax.extraction.tables.corrections import stamp_of
from qajax.extraction.tables.files import TableFile, learned_folder

in_each_format = pytest.mark.parametrize("name", ["table.xlsx", "table.csv", "table.jsonl"])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(module, "_QUIET_SECONDS", 0)
    monkeypatch.setattr(module, "_REST", 0)


def opened(table):
    return Review(TableFile(table))


def hidden_files():
    return [*Path().glob(".*")]


@in_each_format
def test_every_reader_sees_a_correction_before_the_table_is_written_and_after(name):
    review = opened(table := extracted(name))
    before = table.read_bytes()
    choose(review, SELLER, "Bo Chan")
    assert table.read_bytes() == before
    start = TEXTS["a.txt"].index("Bo Chan")
    for _ in range(2):
        assert saved(table) == review.entries[SELLER]
        assert [each.spans for each in read_labels(table, FIELDS)] == [{"Seller": ((start, start + 7),)}]
        review.write()
    assert hidden_files() == []
    review.keep_in_step()
    assert review.notices == []


@in_each_format
def test_extract_takes_in_what_a_killed_review_left(name):
    choose(opened(table := extracted(name)), SELLER, "Bo Chan")
    Path("docs").rename("moved")
    qajax.extract(FIELDS, "moved", model=StandIn("another"), out=table)
    assert hidden_files() == []
    assert [texts_of(each) for each in read_table(table) if each.cell.reviewed] == [["Bo Chan"]]
    assert len(read_table(table)) == 10


def test_the_next_review_takes_in_what_a_killed_one_left():
    choose(opened(table := extracted("table.csv")), SELLER, "Bo Chan")
    opened(table).keep_in_step()
    assert (shown_in(table, "a.txt")["Seller"], hidden_files()) == ("Bo Chan", [])


def test_a_kill_between_writing_the_table_and_clearing_up_changes_nothing(caplog):
    review = opened(table := extracted())
    choose(review, SELLER, "Bo Chan")
    review.undo(choose(review, SELLER, "harps"))
    files = {path: path.read_bytes() for path in sorted(hidden_files())}
    review.write()
    for path in reversed(files):
        path.write_bytes(files[path])
        assert texts_of(saved(table)) == ["Bo Chan"]
    assert caplog.text == ""


def test_deleting_a_table_discards_its_waiting_corrections_too():
    choose(opened(table := extracted()), SELLER, "Bo Chan")
    table.unlink()
    assert not any(each.cell.reviewed for each in read_table(extracted()))
    assert hidden_files() == []


@in_each_format
@pytest.mark.parametrize("is_written", [False, True])
def test_a_running_extract_keeps_the_corrections_that_are_made_meanwhile(name, is_written):
    review = opened(table := extracted(name))

    def correct(document):
        if document.source.endswith("b.txt"):
            choose(review, SELLER, "Bo Chan")
            if is_written:
                review.write()

    extracted(name, model=StandIn("another", correct))
    review.keep_in_step()
    assert texts_of(saved(table)) == texts_of(review.entries[SELLER]) == ["Bo Chan"]
    assert review.entries["docs/b.txt", "Seller"].method.startswith("another")
    assert review.notices == []


def test_a_correction_that_comes_while_the_table_is_being_written_waits_for_the_next_writing():
    review, file = opened(table := extracted()), TableFile("table.jsonl")
    file.update(lambda read: (choose(review, SELLER, "Bo Chan"), (read.entries, {}))[1])
    review.keep_in_step()
    assert (texts_of(saved(table)), hidden_files(), review.notices) == (["Bo Chan"], [], [])


def test_a_review_of_a_cell_that_another_tab_has_reviewed_is_refused_unless_they_agree():
    review = opened(table := extracted())
    unseen, number = review.entries[SELLER], choose(review, SELLER, "Bo Chan")
    with pytest.raises(ConflictError, match="reviewed elsewhere"):
        review.save(unseen.confirmed(), stamp_of(unseen))
    review.save(review.entries[SELLER], stamp_of(unseen))
    choose(review, SELLER, "harps")
    with pytest.raises(ConflictError):
        review.undo(number)
    assert texts_of(saved(table)) == ["harps"]


@pytest.mark.parametrize("name", ["table.xlsx", "table.csv"])
def test_reviews_are_put_back_when_a_spreadsheet_saves_an_older_copy(name):
    review = opened(table := extracted(name))
    older = table.read_bytes()
    choose(review, SELLER, "Bo Chan")
    review.keep_in_step()
    table.write_bytes(older)
    type_in(table, "b.txt", Seller="Cy Diaz", notes="mine")
    review.keep_in_step()
    assert [shown_in(table, each)["Seller"] for each in TEXTS] == ["Bo Chan", "Cy Diaz"]
    assert shown_in(table, "b.txt")["notes"] == "mine"
    assert review.notices == [
        "The file was saved without these reviews, so they were put back: 'Seller' of docs/a.txt."
    ]


@in_each_format
@pytest.mark.parametrize("key", [("docs/b.txt", "Seller"), ("docs/a.txt", "Goods"), ("docs/b.txt", "Goods")])
def test_a_review_is_put_back_when_the_older_copy_lacks_its_row_or_its_column(name, key):
    older = extracted(name, {"a.txt": TEXTS["a.txt"]}, FIELDS[:1]).read_bytes()
    review = opened(table := extracted(name))
    choose(review, key, "Seller")
    review.keep_in_step()
    table.write_bytes(older)
    review.keep_in_step()
    assert (texts_of(saved(table, key)), hidden_files(), len(review.notices)) == (["Seller"], [], 1)
    extracted(name)
    review.keep_in_step()
    assert (len(review.entries), texts_of(review.entries[key]), len(review.notices)) == (10, ["Seller"], 1)


@in_each_format
def test_a_review_follows_its_renamed_document_and_field(name):
    choose(review := opened(table := extracted(name)), SELLER, "Bo Chan")
    Path("docs").rename("moved")
    qajax.extract([replace(FIELDS[0], name="Vendor"), *FIELDS[1:]], "moved", model=StandIn(), out=table)
    review.keep_in_step()
    assert [each.key for each in read_table(table) if each.cell.reviewed] == [("moved/a.txt", "Vendor")]
    assert (len(review.entries), review.notices) == (10, [])


def test_a_table_that_its_user_may_not_write_is_refused(monkeypatch):
    table = extracted()
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).is_dir())  # Root may write any file.
    with pytest.raises(QajaxError, match=r"table\.jsonl: is read-only"):
        opened(table)


@pytest.mark.parametrize("is_running", [False, True])
def test_a_spreadsheets_correction_of_the_same_cell_stands_and_the_other_is_named(is_running, caplog):
    review = opened(table := extracted("table.csv"))
    choose(review, SELLER, "Bo Chan")
    type_in(table, "a.txt", Seller="harps")
    review.keep_in_step() if is_running else extracted("table.csv")
    assert (texts_of(saved(table)), hidden_files()) == (["harps"], [])
    assert "The file's 'harps' stands, in place of 'Bo Chan'." in (review.notices[0] if is_running else caplog.text)


def test_a_failed_save_changes_nothing(monkeypatch):
    review = opened(extracted())

    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(QajaxError, match=r"table\.jsonl: cannot be written: No space left"):
        choose(review, SELLER, "Bo Chan")
    assert (review.entries[SELLER].cell.reviewed, hidden_files()) == (False, [])


def test_corrections_wait_while_the_file_has_an_edit_that_cannot_be_understood():
    review = opened(table := extracted("table.csv"))
    type_in(table, "b.txt", reviewed="perhaps")
    choose(review, SELLER, "Bo Chan")
    review.keep_in_step()
    assert "'perhaps' is no mark of review" in review.fault
    type_in(table, "b.txt", reviewed="")
    review.keep_in_step()
    assert (review.fault, shown_in(table, "a.txt")["Seller"]) == (None, "Bo Chan")


def test_a_table_that_is_gone_takes_no_correction_and_is_not_written_again():
    review = opened(table := extracted())
    choose(review, SELLER, "Bo Chan")
    table.rename("away")
    review.keep_in_step()
    with pytest.raises(QajaxError, match="cannot be written"):
        choose(review, SELLER, "harps")
    assert "is gone" in review.fault
    assert not table.exists()
    Path("away").rename(table)
    review.keep_in_step()
    assert (review.fault, texts_of(saved(table)), hidden_files()) == (None, ["Bo Chan"], [])


def test_a_private_tables_hidden_files_are_private_too():
    (table := extracted()).chmod(0o600)
    choose(opened(table), SELLER, "Bo Chan")
    modes = {}
    look = lambda _: modes.update({each.suffix: stat.S_IMODE(each.stat().st_mode) for each in hidden_files()})  # noqa: E731
    extracted(model=StandIn("another", look))
    assert (modes[".correction"], modes[".unfinished"], stat.S_IMODE(table.stat().st_mode)) == (0o600,) * 3


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to another user")
def test_a_strangers_file_in_a_sticky_folder_is_no_correction():
    choose(opened(table := extracted()), SELLER, "Bo Chan")
    Path().chmod(0o1777)
    assert saved(table).cell.reviewed
    os.chown(*hidden_files(), 12345, 12345)
    assert not saved(table).cell.reviewed


@in_each_format
def test_a_changed_document_marks_its_reviews_until_they_are_made_again(name):
    review = opened(table := extracted(name))
    choose(review, SELLER, "Bo Chan")
    review.check_documents()
    assert not review.entries[SELLER].is_outdated
    Path("docs/a.txt").write_text(text := "🎺 A new first line.\n" + TEXTS["a.txt"])
    review.check_documents()
    assert review.entries[SELLER].is_outdated
    offered = as_offered(review.entries[SELLER], review.document(review.entries[SELLER])).cell
    assert [text[slice(*each.span)] for each in (*offered.values, *offered.candidates)] == ["Bo Chan", "Ann Lee"]
    choose(review, SELLER, "Bo Chan")
    choose(review, ("docs/a.txt", "Goods"), "drums", "flutes")
    review.write()
    [labelled] = read_labels(table, FIELDS)
    quotes = {field: [text[slice(*span)] for span in spans] for field, spans in labelled.spans.items()}
    assert quotes == {"Seller": ["Bo Chan"], "Goods": ["drums", "flutes"]}


def test_a_review_answers_the_present_question_even_while_it_waits():
    choose(review := opened(table := extracted()), SELLER, "Bo Chan")
    extracted(fields=(fields := [replace(FIELDS[0], question="Who saw it?"), *FIELDS[1:]]))
    review.keep_in_step()
    assert review.entries[SELLER].is_outdated
    choose(review, SELLER, "Bo Chan")
    assert (saved(table).field, saved(table).is_outdated) == (fields[0], False)


def test_a_confirmed_cell_keeps_its_confidence_and_a_typed_date_settles_a_quote():
    review = opened(table := extracted())
    choose(review, SELLER, "Ann Lee")
    assert (saved(table).cell.confidence, saved(table).typed) == (0.75, None)
    printed = review.document(entry := review.entries["docs/b.txt", "Signed"])
    quote = Quote(text="01/02/2020", start=entry.cell.values[0].start, stated="1 Feb 2020")
    assert as_chosen(entry, printed, [quote], False).cell.values[0].value == "2020-02-01"
    for wrong, cause in (
        ({"stated": "1/2/20"}, "no clear date"),
        ({"start": 0}, "at that place"),
        ({"start": -9}, "at"),
    ):
        with pytest.raises(QajaxError, match=cause):
            as_chosen(entry, printed, [quote.model_copy(update=wrong)], False)


@pytest.mark.parametrize("ending", [".xlsx", ".csv"])
def test_a_download_is_a_table_with_every_review(ending):
    choose(review := opened(extracted()), SELLER, "Bo Chan")
    Path(f"copy{ending}").write_bytes(review.as_file(ending))
    assert read_table(f"copy{ending}") == [*review.entries.values()]


@pytest.mark.parametrize("out", ["table.jsonl", "other.csv"])
def test_what_was_learned_beside_a_table_is_no_document(out):
    learned_folder(extracted()).mkdir()
    Path("table.jsonl.learned/fields.json").write_text("{}")
    assert {Path(cell.source).name for cell in qajax.extract(FIELDS, ".", model=StandIn(), out=out)} == {*TEXTS}


AWKWARD = (
    "Seller: 👩‍👩‍👧 Zoë\nGoods: =1+1\nGoods: שלום עולם\nSigned: 01/02/2020\nPrice: 007\n"
    "'مرحبا' \u202e<b> 1,234 TRUE\n\n-5 _x0041_"
)
spans = st.tuples(st.integers(0, len(AWKWARD)), st.integers(1, 30)).map(
    lambda pair: (pair[0], AWKWARD[pair[0] :][: pair[1]])
)
steps = st.tuples(st.sampled_from(FIELDS), st.lists(spans, max_size=3) | st.sampled_from(["undo", "write", "withdraw"]))


@in_each_format
@settings(max_examples=25)
@given(st.lists(steps, min_size=1, max_size=6))
def test_after_any_changes_the_file_says_what_the_page_does_and_undoing_them_all_restores_it(name, changes):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        review = opened(table := extracted(name, {"a.txt": AWKWARD}))
        first, undos = read_table(table), []
        for field, change in changes:
            printed = review.document(entry := review.entries["docs/a.txt", field.name])
            if change == "write":
                review.keep_in_step()
            elif change == "undo":
                undos and review.undo(undos.pop())
            elif change == "withdraw":
                undos.append(review.save(entry.withdrawn(), stamp_of(entry)))
            else:
                quotes = [Quote(text=text, start=start) for start, text in change if text.strip()]
                undos.append(review.save(chosen := as_chosen(entry, printed, quotes, False), stamp_of(entry)))
                wanted = {(each.start, each.start + len(each.text)): None for each in quotes}
                assert [value.span for value in chosen.cell.values] == [*wanted]
            assert read_table(table) == [*review.entries.values()]
        for number in reversed(undos):
            review.undo(number)
        review.write()
        assert (read_table(table), review.notices) == (first, [])
