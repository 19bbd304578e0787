import json

import pytest
from stand_in import TEXTS

from qajax import QajaxError
from qajax.extraction.tables import read_table


def edited(out, edit):
    lines = [json.loads(line) for line in out.read_text().splitlines()]
    edit(lines)
    out.write_text("".join(json.dumps(line) + "\r\n" for line in lines))
    return out


def test_a_line_is_reviewed_by_its_flag_or_by_any_change_to_its_values(fill):
    def edit(lines):
        lines[0].update(reviewed=True, note="seen")
        lines[1]["values"] = ["harps"]
        lines[2]["values"][0]["text"] = "9 May 2021"
        lines[3]["status"] = "absent"
        lines[4]["values"][0]["confidence"] = 0.7
        lines[9]["status"] = "found"

    entries = read_table(edited(fill(".jsonl"), edit))
    reviewed = {index: (each.cell.status, each.typed) for index, each in enumerate(entries) if each.cell.reviewed}
    assert reviewed == {
        0: ("found", None),
        1: ("found", ("harps",)),
        2: ("found", ("9 May 2021",)),
        3: ("absent", ()),
        9: ("found", ()),
    }
    lines = [json.loads(line) for line in fill(".jsonl").read_text().splitlines()]
    (value,) = lines[2]["values"]
    assert (TEXTS["a.txt"][value["start"] : value["end"]], value["value"]) == ("9 May 2021", "2021-05-09")
    assert (lines[0]["note"], lines[2]["reviewed"], lines[2]["type"]) == ("seen", True, "date")

    out = edited(fill(".jsonl"), lambda lines: lines[2].update(reviewed=False))
    assert read_table(out)[2].cell.values[0].text == "4 March 2020"


def test_a_replacement_across_the_whole_line_is_a_correction(fill):
    out = fill(".jsonl")
    out.write_text(out.read_text().replace("Ann Lee", "Bo Chan"))
    (value,) = read_table(fill(".jsonl"))[0].cell.values
    assert TEXTS["a.txt"][value.start : value.end] == "Bo Chan"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda lines: lines[1].update(reviewed="maybe"), 'line 2: "reviewed" must be true or false'),
        (lambda lines: lines[1].update(values=[{"start": 3}]), 'line 2: each value needs a "text"'),
        (lambda lines: lines[2]["values"][0].update(value="soon"), '"value" must be a number or a date'),
        (lambda lines: lines[0].pop("source"), "line 1: the key 'source' is missing"),
        (lambda lines: lines[0]["qajax"].update(format=2), "a later version"),
        (lambda lines: lines.append(lines[0]), "line 11: line 1 is already 'Seller'"),
        (lambda lines: lines.insert(0, "a title"), "line 1: it is not a JSON object"),
    ],
)
def test_a_faulty_line_is_named(fill, edit, message):
    with pytest.raises(QajaxError, match=message):
        read_table(edited(fill(".jsonl"), edit))
