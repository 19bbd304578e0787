from datetime import date, datetime

import pytest

from qajax.extraction.tables.spellings import is_same

DAY = date(2020, 3, 4)


def test_a_spreadsheets_respelling_is_no_change():
    respelled = {
        DAY: [datetime(2020, 3, 4), "3/4/2020", "04.03.2020", "04/03/20", "4-Mar-20", "2020-03-04 00:00:00", 43894],
        1250.5: [1250.5, "1250,5", "1,250.50", "1.250,50 €"],
        123456789.25: ["123456789.3"],
        "March 2020": ["Mar-20", "03/01/20"],
        "3/4": ["4-Mar", f"03/04/{date.today():%y}"],
        "10:30": ["10:30:00 AM"],
        "007": ["7", 7],
        "(500)": ["-500"],
        "12%": ["12.00%", 0.12],
        "123456789012345678": ["1.23457E+17"],
        "true": ["TRUE"],
        "=1+1": ["'=1+1"],
        "one\ntwo": ["one\r\ntwo ", "one_x000D_\ntwo"],
        "Łódź": ["??d?"],
        "": [None, " "],
    }
    assert [(each, found) for each, forms in respelled.items() for found in forms if not is_same(each, found)] == []


def test_a_persons_change_is_one():
    changed = {
        DAY: [datetime(2020, 4, 3), "2020-04-03", "3 April 2020", "3/4/2021", "", "by 4 March 2020"],
        1250.5: [1250.51, "12505", "-1250.5", "1250"],
        "March 2020": ["5 March 2020"],
        "$500": ["€500", "500 a month"],
        "1234567890": ["1234567891"],
        "30 days": ["30"],
        "Ann": ["ann", None],
        "one two": ["one\ntwo"],
        "": [0],
    }
    assert [(each, found) for each, forms in changed.items() for found in forms if is_same(each, found)] == []


@pytest.mark.parametrize(("written", "found"), [("1.10", "1.1"), ("3/4/2020", "4/3/2020"), ("$5", "5")])
def test_text_in_a_workbook_is_never_respelled(written, found):
    assert is_same(written, found)
    assert not is_same(written, found, keeps_text=True)
