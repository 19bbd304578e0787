"""Hebrew and Arabic in a PDF, which holds them in the order in which they look."""

import unicodedata

import pytest
from pdfs import CASES, at, read

from qajax.documents.reading import read_document

HEBREW = [
    'דמי המנוי עלו ב-15 שקלים (כולל מע"מ) בשנת 2022.',
    "החוזה עם Acme Ltd נחתם ב-3.4.2021, בשעה 14:30.",
    "המחיר הוא ₪1,250.50 או 17% מהסכום (לפי הגבוה).",
    'לפי סעיף 5(א)(1) לחוק [נוסח חדש], התשכ"ח-1968.',
    "התוכנה (Windows 11) עולה $99 לשנה!",
    'טלפון: 03-5551234, דוא"ל: info@example.co.il',
    "Google היא חברה גדולה מאוד שנוסדה בשנת 1998.",
    "שָׁלוֹם עוֹלָם, בְּרֵאשִׁית בָּרָא.",
    "הארגון World Health Organization (WHO) פרסם 2 דוחות בין 2019-2020.",
    "המספרים 1, 2, 3 ו-4 נבחרו (ראו עמוד 12).",
    "בסדר הנכון, עם 250 מילים ועם השם Microsoft Word באמצע, ועוד כמה מילים נוספות כדי שהשורה תישבר שוב ושוב",
    "שם: תפוח אדום, מחיר: 12.50, כמות: 3.",
]
ARABIC = [
    "افتتحت المكتبة في عام 1987 وفيها 4,250 كتابا.",
    "السعر هو ١٢٥ دينارا (لا يشمل الضريبة) أو 15% من المبلغ.",
    "وقعت شركة Acme Ltd العقد في 2021-04-03، والسلام عليكم.",
    "لا يجوز الإلغاء إلا بعد 30 يوما من الآن، إن شاء الله.",
    "مُحَمَّدٌ كَتَبَ الدَّرْسَ.",
]


@pytest.mark.parametrize(
    ("file", "texts"),
    [
        ("hebrew_libreoffice.pdf", HEBREW),
        ("hebrew_chromium.pdf", HEBREW),
        ("arabic_libreoffice.pdf", ARABIC),
        ("right_to_left.pdf", ["דמי המנוי עלו ב-15 שקלים בשנת 2022.", "חדר הקריאה ייסגר לשיפוץ ב-3 במרץ 2025."]),
    ],
)
def test_what_real_programs_print_is_read_as_it_was_written(file, texts):
    text = read_document(CASES / file).text
    assert [each for each in texts if unicodedata.normalize("NFC", each) not in text] == []


LETTERS = {chr(0xE0 + index): chr(0x5D0 + index) for index in range(27)}
CODES = str.maketrans({letter: code for code, letter in LETTERS.items()} | {"(": r"\(", ")": r"\)"})


def seen(right, y, *parts):
    """Draws parts from left to right, up to the edge `right`. The letters of a Hebrew part are drawn last to first."""
    text = "".join(part if part.isascii() else part[::-1] for part in parts)
    return at(right - 6 * len(text), y, text.translate(CODES), 10, "F3")


@pytest.mark.parametrize("brackets", ["()", ")("])
def test_a_bracket_may_be_named_by_its_look_or_its_meaning(brackets):
    page = [seen(500, 700, ".", "היום", " ", brackets[0], "שקלים", " 15", brackets[1], " ", "המחיר עלה")]
    assert read(page, meanings=LETTERS).text == "המחיר עלה (15 שקלים) היום."


def test_hebrew_within_an_english_sentence():
    page = [seen(500, 700, "It was signed by ", "משה כהן", " (the seller) on 4 May 2020.")]
    assert read(page, meanings=LETTERS).text == "It was signed by משה כהן (the seller) on 4 May 2020."


def test_a_last_line_without_hebrew_belongs_to_its_paragraph():
    page = [seen(500, 700, "החוזה בין שני הצדדים נחתם בחודש מרץ בשנת"), seen(500, 688, ".2022")]
    assert read(page, meanings=LETTERS).text == "החוזה בין שני הצדדים נחתם בחודש מרץ בשנת 2022."


def test_columns_are_read_from_the_right():
    right = ["הטחנה שעל הנהר נבנתה לפני", "שנים רבות על ידי איש אחד,", "והוא גם בנה את הסכר הגדול"]
    left = ["שעומד שם עד היום הזה. הוא", "עשוי מעץ אלון ונפתח פעמים", "אחדות בכל יום של השבוע."]
    page = [seen(x, 700 - 12 * row, text) for x, texts in ((500, right), (320, left)) for row, text in enumerate(texts)]
    assert read(page, meanings=LETTERS).text == " ".join(right + left)
