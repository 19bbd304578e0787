"""Writes small PDFs from drawing commands, and reads them back."""

import zlib
from pathlib import Path

from qajax.documents.reading import document_from_bytes

CASES = Path(__file__).parent / "cases/documents"


def at(x, y, text, size=11, font="F1"):
    return f"BT /{font} {size} Tf {x} {y} Td ({text}) Tj ET\n"


def typed(x, y, text):
    """Each character is six points wide."""
    return at(x, y, text, 10, "F3")


def lines(*texts, x=72, y=700, size=11):
    return [at(x, y - 14 * index, text, size) for index, text in enumerate(texts)]


def pdf(*pages, fields=(), extra="", meanings=None):
    """Each page is a list of drawing commands. `fields` are the entries of the first page's annotations.

    The fonts are Helvetica, its bold, and Courier. `meanings` says what text some of Courier's characters stand for.
    """
    pairs = [
        f"<{code.encode('cp1252').hex()}><{text.encode('utf-16-be').hex()}>" for code, text in (meanings or {}).items()
    ]
    cmap = f"begincmap {len(pairs)} beginbfchar {' '.join(pairs)} endbfchar endcmap"
    last = 5 + len(fields) + 2 * len(pages)
    fonts = f"/Font<</F1 3 0 R/F2 4 0 R/F3 {last} 0 R>>"
    widgets = " ".join(f"{5 + index} 0 R" for index in range(len(fields)))
    kids = " ".join(f"{6 + len(fields) + 2 * index} 0 R" for index in range(len(pages)))
    encoding = "/Encoding<</BaseEncoding/WinAnsiEncoding/Differences[1/fi/fl/ff]>>"
    objects = [
        f"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{widgets}]/DA(/F1 11 Tf)/DR<<{fonts}>>>>>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>",
        *(f"<</Type/Font/Subtype/Type1/BaseFont/Helvetica{weight}{encoding}>>" for weight in ("", "-Bold")),
        *(
            f"<</Type/Annot{'/Subtype/Widget' * ('/Subtype' not in field)}/T(f{index}){field}>>"
            for index, field in enumerate(fields)
        ),
    ]
    for index, page in enumerate(pages):
        stream = zlib.compress("".join(page).encode("cp1252")).decode("latin-1")
        objects.append(f"<</Filter/FlateDecode/Length {len(stream)}>>stream\n{stream}\nendstream")
        own = f"/Contents {len(objects)} 0 R/Annots[{'' if index else widgets}]{extra}"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<<{fonts}>>{own}>>")
    objects.append(f"<</Type/Font/Subtype/Type1/BaseFont/Courier{encoding}/ToUnicode {last + 1} 0 R>>")
    objects.append(f"<</Length {len(cmap)}>>stream\n{cmap}\nendstream")
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, start=1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    return f"{body}{table}trailer<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF".encode(
        "latin-1"
    )


def read(*pages, **options):
    return document_from_bytes(pdf(*pages, **options), "a.pdf")


def words(*pages, **options):
    return " ".join(read(*pages, **options).text.split())
