"""Says what the fonts of symbols draw. In the font Symbol, "5 mg" is five micrograms."""

import re

EMPTY_BOX, TICKED_BOX = "\u2610", "\u2612"

# These are the characters that the Symbol font draws for the codes from 0x20 and from 0xA0, without parts of brackets.
_SYMBOL_RANGES = {
    0x20: " !∀#∃%&∋()*+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",  # noqa: RUF001
    0xA0: "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…|—↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑",  # noqa: RUF001
}
_FONTS = {
    "symbol": {code: each for first, text in _SYMBOL_RANGES.items() for code, each in enumerate(text, start=first)},
    "wingdings": {
        **dict.fromkeys(b"mnopqr\xa1\xa8", EMPTY_BOX),
        **dict.fromkeys(b"x\xa4\xfd\xfe", TICKED_BOX),
        **dict(zip(b"\xfc\xfb\xdf\xe0\xe7\xe8\xe1\xe2\xe9\xeaJL(*l\xa7\xab", "✓✗←→←→↑↓↑↓☺☹☎✉••★", strict=True)),
    },
    "wingdings 2": {**dict.fromkeys(b"*\x99\xa3", EMPTY_BOX), **dict.fromkeys(b"QRSTV", TICKED_BOX), 80: "✓", 79: "✗"},
    "webdings": {0x61: "✓", 0x72: "✗", 0x63: EMPTY_BOX},
}
"""What each font draws for a code, as far as that has a meaning in running text."""
_FONTS["symbolmt"] = _FONTS["symbol mt"] = _FONTS["symbol"]
_FIELD = re.compile(r"""\bSYMBOL +(0x[\da-fA-F]{1,4}|[1-9]\d{0,4})\b(?:[^"]*"([^"]*)")?""")


def has_symbols(font: str | None) -> bool:
    return (font or "").lower() in _FONTS


def drawn(text: str, font: str | None) -> str:
    """Returns what `font` draws for `text`, with a space for each mere ornament.

    Programs may move such a font's codes up to the private range that starts at U+F000.
    """
    if (symbols := _FONTS.get((font or "").lower())) is None:
        return text if text.isascii() else re.sub("[\uf020-\uf0ff]", " ", text)
    return re.sub("[!-\xff\uf020-\uf0ff]", lambda code: symbols.get(ord(code[0]) % 0x100, " "), text)


def field_symbol(instruction: str) -> str:
    """Returns what one of Word's fields draws, if it is a symbol's, as `SYMBOL 109 \\f "Symbol"` is."""
    found = _FIELD.search(instruction)
    return drawn(chr(int(found[1], 0)), found[2]) if found else ""
