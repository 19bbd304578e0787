"""Measures how well PDFs of contracts are read: the labelled clauses that come out intact, and the letters lost.

A clause is intact if the text holds it exactly, once white space is collapsed in both. CUAD's annotators labelled the
clauses in a dump of each PDF's text, which has straight quotes and hyphens for curly quotes and en dashes, so every
reader's text gets those too. Some labels hold a page's number or footer, or a word that a line's end broke. They count
as failures for a reader that mends them. The converter writes Markdown, whose marks are not held against it.

Losses are counted against PDFium's raw text. The text of a page is reordered and its tables gain headings, so each page
is counted as a bag of characters. Since those headings could hide a loss, each line is looked for as well.
"""

import argparse
import gzip
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import anydoc
import pypdf
import pypdfium2

from qajax.documents.document import Document
from qajax.documents.reading import read_document

_AS_DUMPED = str.maketrans("\u2018\u2019\u201c\u201d\u2013", "''\"\"-")
_LINK = re.compile(r"\[([^][]*)\]\([^()\s]*\)")
_MARK = re.compile(r"</?(?:u|s|br|sup|sub)>|[*`\\]|~~|^#+ |^- |^\|[-|: ]+\|$", re.MULTILINE)


def collapsed(text: str) -> str:
    return " ".join(text.translate(_AS_DUMPED).split())


def unmarked(text: str) -> str:
    """Returns `text` without Markdown's marks. A clause loses them too, since a contract has asterisks of its own."""
    return collapsed(_MARK.sub("", _LINK.sub(r"\1", text)).replace("|", " "))


def broken_clauses(path: Path, document: Document, clauses: Sequence[str]) -> dict[str, list[str]]:
    """Returns the clauses that are not intact in each reader's text of a PDF."""
    texts = {
        "qajax": (document.text, collapsed),
        "pypdf": ("\n".join(page.extract_text() for page in pypdf.PdfReader(path).pages), collapsed),
        "anydoc": (anydoc.to_markdown_bytes(path.read_bytes()), unmarked),
    }
    broken = {}
    for reader, (text, clean) in texts.items():
        cleaned = clean(text)
        broken[reader] = [clause for clause in clauses if clean(clause) not in cleaned]
    return broken


def characters(text: str) -> str:
    """Returns the letters and digits of `text`, with ligatures and accents taken apart."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text)))


def dropped_lines(raw: str, read: str) -> Iterator[str]:
    """Yields the lines of a page's `raw` text that are not in the text that was `read` of it.

    Each line uses up its place, so a repeat that is dropped counts. A line that is not found whole, as happens to the
    rows of a table, counts unless all of its characters are left over.
    """
    left, broken = characters(read), []
    for line in sorted(raw.splitlines(), key=len, reverse=True):
        if (wanted := characters(line)) in left:
            left = left.replace(wanted, "", 1)
        else:
            broken.append(line)
    spare = Counter(left)
    for line in broken:
        if (needed := Counter(characters(line))) <= spare:
            spare -= needed
        else:
            yield line.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="A folder of PDFs, each named as its contract is in the labels.")
    parser.add_argument("labels", type=Path, help="Gzipped JSON Lines, with each contract's `name` and `clauses`.")
    parser.add_argument("--show", action="store_true", help="Print each clause and line that qajax breaks or drops.")
    arguments = parser.parse_args()
    with gzip.open(arguments.labels) as records:
        labels = {each["name"]: each["clauses"] for each in map(json.loads, records)}
    paths = sorted(path for path in arguments.folder.iterdir() if path.suffix.lower() == ".pdf")
    count, intact, everything, dropped, faults = 0, Counter[str](), Counter[str](), Counter[str](), list[str]()
    for path in paths:
        document = read_document(path)
        clauses = [clause["text"] for field in labels[path.stem].values() for clause in field]
        broken = broken_clauses(path, document, clauses)
        count += len(clauses)
        intact.update({reader: len(clauses) - len(each) for reader, each in broken.items()})
        faults += [f"{path.name[:30]}, clause: {collapsed(clause)}" for clause in broken["qajax"]]
        spans = pairwise([*document.page_starts, len(document.text)])
        for number, (page, (start, end)) in enumerate(zip(pypdfium2.PdfDocument(path), spans, strict=True), start=1):
            raw, read = page.get_textpage().get_text_range(), document.text[start:end]
            everything.update(characters(raw))
            dropped += Counter(characters(raw)) - Counter(characters(read))
            faults += [f"{path.name[:30]}, page {number}: {line}" for line in dropped_lines(raw, read)]
    for fault in faults if arguments.show else []:
        print(fault)
    for reader, kept in intact.items():
        print(f"{reader} keeps {kept:,} of {count:,} clauses intact ({kept / count:.1%}).")
    for name, test in (("letters", str.isalpha), ("digits", str.isdigit)):
        lost, total = (sum(map(test, counts.elements())) for counts in (dropped, everything))
        print(f"qajax drops {lost:,} of the {total:,} {name} in {len(paths)} PDFs.")


if __name__ == "__main__":
    main()
