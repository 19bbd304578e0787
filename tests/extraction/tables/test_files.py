import json
from dataclasses import asdict

import pytest
from stand_in import FIELDS, TEXTS, StandIn, type_in

import qajax
from qajax import QajaxError
from qajax.extraction.tables import read_table, write_table


def test_cells_from_elsewhere_make_a_table_that_keeps_its_reviews(tmp_path):
    cells, out = qajax.extract(FIELDS, TEXTS, model=StandIn()), tmp_path / "table.csv"
    write_table(cells, FIELDS, out)
    assert [entry.cell for entry in read_table(out)] == cells
    type_in(out, "a.txt", Seller="Bo Chan")
    write_table(cells, FIELDS, out, overwrite=True)
    assert [entry.typed for entry in read_table(out)] == [("Bo Chan",), *[None] * 9]
    with pytest.raises(QajaxError, match="may be given once"):
        write_table(cells * 2, FIELDS, out)


def test_plain_cells_are_read_but_not_replaced_and_other_files_are_no_tables(tmp_path):
    cells, path = qajax.extract(FIELDS, TEXTS, model=StandIn()), tmp_path / "cells.jsonl"
    path.write_text("".join(json.dumps(asdict(cell)) + "\n" for cell in cells))
    assert [entry.cell for entry in read_table(path)] == cells
    with pytest.raises(QajaxError, match="is no table that extract wrote"):
        write_table(cells, FIELDS, path)
    for content in (b"", b"source,field,quote\na.txt,Seller,Ann", b'{"source": "a.txt"}', b"PK\x03\x04", b"\xff\0"):
        path.write_bytes(content)
        assert read_table(path) is None
