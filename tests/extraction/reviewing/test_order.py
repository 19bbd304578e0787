import random
from collections import Counter
from dataclasses import replace

import pytest

from qajax.extraction.cells import Cell
from qajax.extraction.fields import Field
from qajax.extraction.reviewing.order import review_order
from qajax.extraction.tables import Entry


def entry(row, name, status="found", confidence=0.5, **more):
    cell = Cell(source=str(row), field=name, status=status, confidence=confidence, **more)
    return Entry(cell=cell, extracted=cell, field=Field(name, f"{name}?"))


def reviewed(name, count):
    return [entry(f"done {row}", name, reviewed=True) for row in range(count)]


def random_table(seed):
    draw = random.Random(seed)
    rows, names, share = draw.randint(1, 20), "abcd"[: draw.randint(1, 4)], draw.choice([0, 0.2, 0.7])
    return [
        entry(
            row,
            name,
            draw.choice(["found", "found", "absent", "absent", "unreadable"]),
            draw.choice([None, 0, 0.5, 1, draw.random()]),
            reviewed=draw.random() < share,
            calibrated=name == "a",
        )
        for row in range(rows)
        for name in names
    ]


def keys(entries):
    return [each.key for each in entries]


@pytest.mark.parametrize("seed", range(20))
def test_each_readable_unreviewed_cell_is_offered_once(seed):
    table = random_table(seed)
    waiting = [each for each in table if not each.cell.reviewed and each.cell.status != "unreadable"]
    assert sorted(keys(review_order(table))) == sorted(keys(waiting))


@pytest.mark.parametrize("seed", range(20))
def test_reviewing_the_first_cell_leaves_the_rest_in_their_order(seed):
    table = random_table(seed)
    order = [*review_order(table)]
    for done, first in enumerate(order, start=1):
        review = first.confirmed() if done % 2 else first.corrected([])
        table = [review if each is first else each for each in table]
        assert keys(review_order(table)) == keys(order[done:])


def test_an_empty_table_offers_nothing():
    assert [*review_order([])] == []


def test_fields_first_take_turns_with_filled_cells_whatever_their_confidence():
    table = [
        entry(row, name, "found" if row % 2 else "absent", (row * 7 % 20) / 20) for row in range(20) for name in "ab"
    ]
    order = keys(review_order(table))
    assert order[:10] == [(str(row), name) for row in (1, 3, 5, 7, 9) for name in "ab"]
    assert order[10:12] == [("15", "a"), ("15", "b")]  # These are the most doubtful filled cells that are left.


def test_a_new_field_gets_its_examples_before_any_doubtful_cell():
    table = [*reviewed("old", 5), entry(0, "old", confidence=0), *(entry(row, "new", confidence=1) for row in range(6))]
    assert [each.field.name for each in review_order(table)] == ["new"] * 5 + ["old", "new"]


def test_then_the_most_doubtful_cell_is_next_and_one_without_a_confidence_counts_as_that():
    cells = [("found", 0.9), ("absent", 0.4), ("found", None), ("found", 0.6)]
    table = [*reviewed("a", 5), *(entry(row, "a", *each) for row, each in enumerate(cells))]
    assert [each.source for each in review_order(table)] == ["2", "1", "3", "0"]


def test_a_filled_cell_comes_before_an_absent_one_that_is_as_doubtful():
    table = [*reviewed("a", 5), entry(0, "a", "absent"), entry(1, "a", "found")]
    assert [each.source for each in review_order(table)] == ["1", "0"]


def test_one_doubtful_field_does_not_take_every_turn():
    table = [*reviewed("a", 5), *reviewed("b", 5)]
    table += [entry(row, name, confidence=sure) for row in range(60) for name, sure in (("a", 0.4), ("b", 0.6))]
    turns = Counter(each.field.name for each in [*review_order(table)][:40])
    assert turns["a"] > turns["b"] >= 5


def test_a_field_that_is_surely_absent_waits_until_the_end():
    rare = [entry(row, "rare", "absent", 0.99) for row in range(30)]
    rare[20] = replace(rare[20], cell=replace(rare[20].cell, status="found"))
    order = [*review_order([*rare, *(entry(row, "usual", confidence=0.7) for row in range(30))])]
    assert order[0].key == ("20", "rare")
    assert {each.field.name for each in order[1:31]} == {"usual"}
