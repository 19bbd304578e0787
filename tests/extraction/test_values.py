import datetime
import random

import pytest

from qajax.extraction.values import amount_in, date_in

DATES = {
    "2019-03-05": [
        "5th Day of March, 2019",
        "made this 5t h day of\n   MARCH 2019 (the Start), under Section 2.1",
        "Mar. 5, 2019",
        "March 5,2019",
        "05-Mar-2019",
        "2019-03-05T10:00:00",
        "2019/3/5",
        "5. März 2019",
        "5 de marzo de 2019",
        "Tuesday, March the 5th, 2019, that is, 5 March 2019",
        "for five years, ending on 5 March 2019",
    ],
    "2018-04-25": ["25/04/2018", "4/25/2018", "25.04.2018."],
    "2020-07-07": ["7/7/2020"],
    None: [
        "",
        "01/02/2024",
        "April 2013",
        "the ___ day of May",
        "the ___ day of May, 2019",
        "March 5",
        "25/04/18",
        "5-Mar-19",
        "30 February 2019",
        "yesterday",
        "from April 2013 to 5 March 2019",
        "1 March 2019 or 2 March 2019",
        "1-5 March 2019",
        "five years from 1 March 2019",
        "begins on 1 March 2019 and lasts one (1) year",
        "5 out of 2000",
        "version 1.25.04.2018",
        "9 September 200",
    ],
}
AMOUNTS = {
    1250000: ["$1,250,000.00", "1.250.000,00 EUR", "1 250 000 €", "CHF 1'250'000", "Rs. 12,50,000", "US$1.25M"],
    2500000: ["USD 2.5 million", "2,5 Mio EUR", "EUR2.5m", "a $2.500 million loan", "2.5 million"],
    -300: ["(300)", "-300", "-$300", "$-300", "$(300)", "a result of \u2212300 euros"],
    300: [
        "300.",
        "three hundred (300) days",
        "Three Hundred Dollars ($300.00)",
        "Section 5.2: $300 a month for 12 months",
        "300, due on 5 March 2019",
        "Total - $300",
    ],
    1234: ["1,234", "1234"],
    0.125: ["0.125", "0,125", "$.125"],
    None: [
        "",
        "nothing",
        "1.234",
        "$5 or $6",
        "$5-10 million",
        "5 to $10",
        "5%",
        "5% of $1,000",
        "5 m",
        "$5 millions de plus or $6",
        "5 milliards €",
        "50 cents",
        "1 1/2",
        "1,2,3",
        "5 March 2019",
        "($300)",
        "it was (300) then",
        "300-",
        "A4",
        "9" * 5000,
    ],
}


@pytest.mark.parametrize(("read", "cases"), [(date_in, DATES), (amount_in, AMOUNTS)])
def test_a_quote_gives_its_one_value_or_none(read, cases):
    expected = {text: value for value, texts in cases.items() for text in texts}
    assert {text: read(text) for text in expected} == expected


def test_a_date_in_figures_is_read_only_if_day_and_month_cannot_be_swapped():
    rng = random.Random(0)
    for _ in range(200):
        date = datetime.date(1950, 1, 1) + datetime.timedelta(rng.randrange(40_000))
        assert date_in(f"signed on {date:%B} {date.day}, {date.year}.") == date.isoformat()
        expected = date.isoformat() if date.day > 12 or date.day == date.month else None
        assert date_in(f"{date:%d/%m/%Y}") == date_in(f"{date:%m-%d-%Y}") == expected


def test_an_amount_with_cents_is_read_in_either_notation():
    rng = random.Random(0)
    for _ in range(200):
        amount = rng.randrange(10 ** rng.randrange(1, 13)) / 100
        english = f"{amount:,.2f}"
        assert amount_in(f"${english}") == amount_in(english.translate(str.maketrans(",.", ".,")) + " EUR") == amount
