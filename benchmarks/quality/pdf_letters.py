"""Counts the letters of PDFs that `qajax text` drops, against PDFium's raw text, and prints the lines that held them.

The text of a page is reordered and its tables gain headings, so each page is counted as a bag of characters. Since
those headings could hide a loss, each line is looked for as well, and printed if all or part of it seems to be missing.
"""

import argparse
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import pypdfium2

from qajax.documents.reading import read_document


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
    parser.add_argument("folder", type=Path, help="A folder of PDFs.")
    paths = sorted(parser.parse_args().folder.glob("*.pdf"))
    everything, dropped = Counter[str](), Counter[str]()
    for path in paths:
        document = read_document(path)
        spans = pairwise([*document.page_starts, len(document.text)])
        for number, (page, (start, end)) in enumerate(zip(pypdfium2.PdfDocument(path), spans, strict=True), start=1):
            raw, read = page.get_textpage().get_text_range(), document.text[start:end]
            everything.update(characters(raw))
            dropped += Counter(characters(raw)) - Counter(characters(read))
            for line in dropped_lines(raw, read):
                print(f"{path.name[:30]}, page {number}: {line}")
    for name, test in (("letters", str.isalpha), ("digits", str.isdigit)):
        lost, total = (sum(map(test, counts.elements())) for counts in (dropped, everything))
        print(f"The {len(paths)} PDFs lose {lost:,} of their {total:,} {name}.")


if __name__ == "__main__":
    main()
