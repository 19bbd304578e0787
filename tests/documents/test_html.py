import pytest
import turbohtml
from hypothesis import given, settings
from hypothesis import strategies as st

from qajax.documents.formats import selectors
from qajax.documents.reading import document_from_bytes


def read(page):
    return document_from_bytes(page if isinstance(page, bytes) else page.encode(), "a.html").text


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("can&shy;cel&#8203;la<wbr>tion&nbsp;fee", "cancellation fee"),
        ("<s>a</s> <strike>b</strike> <del>c</del> <ins>d</ins> <i style='text-decoration: line-through'>e</i>", "d"),
        (
            "<style>/* x */ .old, .was {text-decoration:line-through} #x{display:none}</style>"
            "<b class=was>a</b>b<p id=x>c",
            "b",
        ),
        (
            "<style>@media print {p {display:none}} .a {display:none} .a.on {display:block}</style><p class='a on'>a",
            "a",
        ),
        ("<style>p:bad( {display:none} body {display:none} p::after {display:none}</style><p>a", "a"),
        ("<p hidden>a<div>b</div><p style='visibility:hidden'>c<template>d</template><dialog>e</dialog>", "b"),
        ("<details><summary>a</summary>b</details><div hidden=until-found>c</div>", "a\n\nb\n\nc"),
        ("<button aria-controls=x>a</button><p id=x hidden>b<p role=tabpanel style='display:none'>c", "a\n\nb\n\nc"),
        ("<pre>1908<br>14 <del>a</del>masons\nb</pre>", "1908\n14 masons\nb"),
        ("<dl><dt>a<dd>b</dl><ul><li>c<li>d</ul>", "a\nb\n\nc\nd"),
        ("<ruby>鐘<rp>(<rt>かね<rp>)</ruby>は", "鐘は"),
        (
            "Crop <input value=kale><input type=hidden value=a><select><option>b<option selected>c</select>",
            "Crop kale\nc",
        ),
        ('<html xmlns="http://www.w3.org/1999/xhtml"><script src="a/b.js"/><p>a<br/>b</p></html>', "a\nb"),
        ("<math><msup><mn>10</mn> <mn>6</mn></msup><annotation>x</annotation></math>", "10^6"),
        ("<i><math><mn>6</mn></math></i><span aria-hidden=true>6</span>", "6"),
        ("<math><mn>2</mn><mfrac><mn>1</mn><mn>2</mn></mfrac></math>", "2 1/2"),
        ("<math><msqrt><mi>x</mi><mo>+</mo><mn>1</mn></msqrt><mroot><mn>8</mn><mn>3</mn></mroot>", "√(x+1)8^(1/3)"),
        ("<math><msubsup><mn>10</mn><mn>2</mn><mn>3</mn></msubsup></math>", "10_2^3"),
        ("<style>.draft {display:none} div, * {display:block}</style><div class=draft>a</div>b", "b"),
        ("<style>.a {display:block} .b {display:none}</style><p class='a b'>a<p class=b style='display:flex'>b", "b"),
        (
            "<style>@media print {.a {display:block}} .a, .b {display:none} p:hover .b {display:inline}</style>"
            "<div class=a>a</div><p><i class=b>b",
            "a\n\nb",
        ),
        (
            "<h3 onclick=go()>a</h3><p hidden>b</p><button class=accordion>c</button> <p hidden>d<p hidden>e",
            "a\n\nb\n\nc\n\nd",
        ),
        ("<p style='display:flex'><i>5</i><i>20</i><p><i style='display:block'>12</i>30", "5 20\n\n12\n30"),
    ],
)
def test_only_what_a_person_can_see_is_text(page, text):
    assert read(page) == text


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("3 × 10<sup>6</sup>, 2.5x10<sup>−3</sup>, 2<sup>32</sup>, x<sup>n</sup>", "3 × 10^6, 2.5x10^−3, 2^32, x^n"),
        ("<b>10</b><span style='vertical-align:super'>6</span> s<sup>-1</sup>", "10^6 s^-1"),
        ("40 m<sup>2</sup>, 5cm<sup>3</sup>, the 1<sup>st</sup>, Acme<sup>®</sup>", "40 m², 5cm³, the 1st, Acme®"),
        ("H<sub>2</sub>O, Ca<sup>2+</sup>, 101<sub>2</sub>", "H2O, Ca2+, 101_2"),
        (
            "1841<sup>3</sup>, £45<sup>2</sup>, Leeds<sup>2</sup>, it.<sup>a</sup>",
            "1841 [3], £45 [2], Leeds [2], it. [a]",
        ),
        ("10<sup><a href=#n>6</a></sup>, 10<a href=#n><sup>6</sup></a>, 10<sup>[6]</sup>", "10 [6], 10 [6], 10 [6]"),
        ("<p><sup>1</sup>1908 is a guess.", "[1] 1908 is a guess."),
        (
            "1<sup>1</sup>/<sub>2</sub>, 2<sup>1</sup>&frasl;<sub>4</sub>, <sup>3</sup>/<sub>4</sub>",
            "1 1/2, 2 1/4, 3/4",
        ),
        ("$19<sup>99</sup>, £4<sup>.50</sup>, <sup>$</sup>20", "$19.99, £4.50, $20"),
        (
            "10 <sup>6</sup>, 5X10<sup>6</sup>, 1:10<sup>4</sup>, 10<sup>-</sup><sup>6</sup>",
            "10^6, 5X10^6, 1:10^4, 10^-6",
        ),
        ("45<sup>2</sup>, Vitamin C<sup>4</sup>, 9 = 3<sup>2</sup>", "45 [2], Vitamin C [4], 9 = 3^2"),
    ],
)
def test_exponents_and_subscripts_are_told_from_footnote_marks(page, text):
    assert read(page) == text


@pytest.mark.parametrize(
    ("declared", "codec", "text"),
    [
        ("gb2312", "gbk", "朱镕基"),
        ("shift_jis", "cp932", "①日本"),
        ("euc-kr", "cp949", "똠 한국"),
        ("iso-8859-1", "cp1252", "“Café” – €5"),
        (None, "utf-8", "Café £5 日本"),
        (None, "utf-16", "Café £5 日本"),
        (None, "cp1252", "The café charges £5."),
        (None, "cp1251", "Мельница была построена на реке"),
    ],
)
def test_a_page_is_decoded_as_a_browser_would(declared, codec, text):
    assert read((f"<meta charset={declared}>" * bool(declared) + f"<p>{text}").encode(codec)) == text


def test_bytes_that_belie_the_declared_encoding_are_reported():
    document = document_from_bytes(b"<meta charset=utf-8>\xa35", "a.html")
    assert document.text == "\ufffd5"
    assert document.skipped[0].cause.startswith("1 of its characters are unreadable")


@pytest.mark.parametrize("tags", ["<div>", "<ul><li>", "<table><tr><td>"])
def test_very_deep_nesting_loses_nothing(tags):
    assert read(tags * 5000 + "deep") == "deep"


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        (
            "<caption>Fees</caption><tr><th>Plan<th>Price<tr><td>Basic<td>£5<tr><td>Family<td><s>£9</s> £12",
            "Fees\n\nPlan: Basic, Price: £5.\nPlan: Family, Price: £12.",
        ),
        (
            "<tr><th rowspan=2>Town<th colspan=2>Rain<tr><th>May<th>June"
            "<tr><td rowspan=2>Osk<td>4<td>5<tr><td colspan=2>0",
            "Town: Osk, Rain May: 4, Rain June: 5.\nTown: Osk, Rain May and Rain June: 0.",
        ),
        (
            "<tr><td><th>Opens<th>Shuts<tr><th colspan=3>Winter"
            "<tr><th>Monday<td style='text-decoration:line-through'>9<td>17",
            "Opens\nWinter\nWinter: Monday, Shuts: 17.",
        ),
        ("<tr><td>Crop<td>May<td>June<tr><td>Oats<td>2<td>3", "Crop: Oats, May: 2, June: 3."),
        ("<tr><td>Who<td>Role<td>Town<tr><td>Ann<td>Cook<td>Osk", "Who: Ann, Role: Cook, Town: Osk."),
        ("<tr><td>Ann<td>Cook<td>Osk<tr><td>Bob<td>Clerk<td>York", "Ann, Cook, Osk.\nBob, Clerk, York."),
        ("<tr><td>Monday<td>Shut<td>Shut<tr><td>Friday<td>9<td>17", "Monday, Shut, Shut.\nFriday, 9, 17."),
        ("<tr><td>Tenant<td>Ann<tr><td>Rent<td>£6<tr><td>Fee<td>£9", "Tenant: Ann.\nRent: £6.\nFee: £9."),
        (
            "<tr><td><b>Name</b><td>Ann<td><b>Town</b><td>Osk<tr><td><b>Age</b><td>41<td><b>Rent</b><td>£6",
            "Name: Ann, Town: Osk.\nAge: 41, Rent: £6.",
        ),
        ("<tr><th>Built<td>1841<tr><th>Owner<td>Ada", "Built: 1841.\nOwner: Ada."),
        ("<tr><td>Owner<td>Ada<tr><td>Built<td>1841<tr><td>Town<td>Osk", "Owner: Ada.\nBuilt: 1841.\nTown: Osk."),
        ("<tr><td>Menu<td><h1>Mill</h1><p>Old.<tr><td>Home<td>End", "Menu\n\nMill\n\nOld.\n\nHome\n\nEnd"),
    ],
)
def test_a_cell_stands_beside_its_headings(rows, text):
    assert read(f"<table>{rows}</table>") == text


PAGE = turbohtml.parse(
    """<div id=m class="a md:wide"><h2 class=b>1</h2> <p class="c A" data-x="5 6">2<a href="http://x.org/ads/1">3</a></p>
    <p data-x=5 lang=en-GB><i class=a><a class=b href="">4</a></i></p></div><p class=b><svg viewBox="0 1"></svg><i>5"""
)
COMPOUNDS = [
    *(
        "*",
        "p",
        "P.c",
        "a",
        "i",
        ".a",
        ".A",
        ".b",
        "#m",
        r".md\:wide",
        r".\61 ",
        "svg[viewBox]",
        ":is(.a)",
        ":is(.b, .c)",
    ),
    *(
        "p:not(.c)",
        ":not(div > .b)",
        "p:has(+ p)",
        ":nth-child(2n + 1)",
        "[data-x='5']",
        '[data-x="5 6"]',
        "[data-x~='6']",
    ),
    *("[href^='http://x']", "[href$='ads/1']", "[href*='G/AD' i]", "[href='']", "[lang|=en]", "[ href ]"),
]


@settings(max_examples=500, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from([" ", ">", " + ", " ~ "]), st.sampled_from(COMPOUNDS)), min_size=1, max_size=3)
)
def test_the_index_of_a_page_finds_what_a_search_of_all_of_it_does(steps):
    selector = "".join(map("".join, steps)).lstrip(" >+~")
    assert set(selectors.matches_of(PAGE, [selector])[selector]) == set(PAGE.select(selector))


@pytest.mark.parametrize(
    "rule", [".c@", "#m div .c@ p", ".c@ > .b", "div > p.d@", '[data-x="@"]', ".c@ + div", "[title*='/@/']", "p.d100"]
)
def test_each_of_many_rules_is_tried_on_only_a_few_elements(monkeypatch, rule):
    tried = []

    class Counted:
        """Stands for an element, or for the page, and records each test of a selector. It cannot be searched."""

        def __init__(self, node):
            self.node = node

        def __getattr__(self, name):
            assert name != "select"
            return getattr(self.node, name)

        def iter_elements(self):
            return map(Counted, self.node.iter_elements())

        def matches(self, selector):
            tried.append(selector)
            return self.node.matches(selector)

    numbers = [str(number) for number in range(100, 400)]
    body = "".join("<div class=c@><p class='b d@' data-x=@ title=/@/></div>".replace("@", each) for each in numbers)
    page = turbohtml.parse(f"<div id=m><div>{body}<div>")
    matches = selectors.matches_of(Counted(page), [rule.replace("@", each) for each in numbers])
    assert {len(elements) for elements in matches.values()} == {1}
    assert len(tried) <= 3 * len(numbers)
