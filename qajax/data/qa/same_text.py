"""Defines when two texts count as the same, for splits, overlap checks, and a model's record of its training data."""

import hashlib
import unicodedata

import regex

from qajax.data.qa.sentinels import without_sentinel

# Spreadsheets, editors and PDF readers add and drop these characters without anyone noticing.
_INVISIBLE = regex.compile(r"[\s\p{Cc}\p{Cf}]+")
_QUOTE = regex.compile(r"[\p{Quotation_Mark}--']", regex.VERSION1)
_DASH = regex.compile(r"\p{Dash}+")


def comparable(text: str) -> str:
    """Returns a form of `text` that is equal for texts that read the same.

    It ignores white space, invisible characters, letter case, Unicode forms, the style of quotes and dashes, and an
    appended sentinel. Saved models hold hashes of this form, so a change to it is a change to their format.
    """
    text = unicodedata.normalize("NFKC", without_sentinel(text)).casefold()
    for pattern, replacement in ((_INVISIBLE, ""), (_QUOTE, "'"), (_DASH, "-")):
        # Dropping the GIL for a moment restarts another thread's wait for it, so a loop of calls would starve that one.
        text = pattern.sub(replacement, text, concurrent=False)
    return text


def text_hash(text: str) -> str:
    """Returns a 64-bit hash in hexadecimal, which is equal for texts that count as the same."""
    return hashlib.sha256(comparable(text).encode(errors="surrogatepass")).hexdigest()[:16]
