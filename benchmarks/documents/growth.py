"""Measures how the time and the memory to read a file grow when it is ten times as long, for every format.

The usual size is a text of about 50 pages, a sheet of 5,000 rows, 100 slides or 200 messages. LibreOffice (`soffice`)
writes the office files and the PDF. Each file is read in a process of its own, after a tiny one of its format, so that
imports are not counted. The two sizes take five turns, since a machine's speed drifts. Time is the least CPU time, and
memory is the rise in the process's peak.
"""

import argparse
import multiprocessing
import random
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from qajax.documents.reading import read_document

_SPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in {"office": "office", "text": "text", "table": "table", "draw": "drawing"}.items()
)
_CONVERTED = {
    "fodt": ("docx", "doc", "rtf", "odt", "epub", "pdf", "html"),
    "fods": ("xlsx", "xls", "ods", "csv"),
    "fodp": ("pptx", "ppt", "odp"),
}
_SCALES, _TURNS = (0.01, 1, 10), 5


def sentences(count: float) -> Iterator[str]:
    chance = random.Random(0)
    for _ in range(int(count)):
        words = ("".join(chance.choices("aeiounrstl", k=chance.randint(2, 9))) for _ in range(12))
        yield f"{' '.join(words).capitalize()}."


def table(rows: float) -> str:
    def row(*texts: object) -> str:
        cells = "".join(f"<table:table-cell><text:p>{text}</text:p></table:table-cell>" for text in texts)
        return f"<table:table-row>{cells}</table:table-row>"

    body = "".join(row(*text.split()[:5], 7 * number) for number, text in enumerate(sentences(rows)))
    header = row("Name", "Town", "Item", "Kind", "Note", "Price")
    return f'<table:table><table:table-column table:number-columns-repeated="6"/>{header}{body}</table:table>'


def flat_file(kind: str, body: str) -> str:
    media = f'office:mimetype="application/vnd.oasis.opendocument.{kind}" office:version="1.3"'
    inside = f"<office:body><office:{kind}>{body}</office:{kind}></office:body>"
    return f'<?xml version="1.0"?><office:document {_SPACES} {media}>{inside}</office:document>'


def sources(scale: float) -> dict[str, str]:
    """Returns the content of each file that needs no converter, by its ending."""
    paragraphs = [f"{text} " * 4 for text in sentences(500 * scale)]
    marked = (f"<text:p>{text}</text:p>" + table(5) * (index % 25 == 0) for index, text in enumerate(paragraphs))
    slide = "<draw:page><draw:frame><draw:text-box><text:p>{}</text:p></draw:text-box></draw:frame></draw:page>"
    message = "From a@example.com Mon Apr  8 09:00:00 2024\nFrom: a@example.com\nSubject: News\n\n{}\n\n"
    return {
        "fodt": flat_file("text", "".join(marked)),
        "fods": flat_file("spreadsheet", table(5000 * scale)),
        "fodp": flat_file("presentation", "".join(map(slide.format, sentences(100 * scale)))),
        "md": "\n\n".join(f"- **{text.strip()}** <!-- old -->" for text in paragraphs),
        "mbox": "".join(map(message.format, sentences(200 * scale))),
    }


def cost(tiny: Path, path: Path) -> tuple[float, float]:
    """Returns the seconds and the megabytes that it takes to read `path`."""
    read_document(tiny)
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    read_document(path)
    return time.process_time() - start, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1000


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    # A process that is started from this one would inherit its peak, so each comes from a small server.
    with (
        tempfile.TemporaryDirectory() as name,
        multiprocessing.get_context("forkserver").Pool(1, maxtasksperchild=1) as pool,
    ):
        folder = Path(name)
        for scale in _SCALES:
            for ending, content in sources(scale).items():
                (folder / f"{scale}.{ending}").write_text(content)
        for source, endings in _CONVERTED.items():
            for ending in endings:
                command = ["soffice", f"-env:UserInstallation={folder.as_uri()}/profile", "--convert-to", ending]
                subprocess.run(
                    [*command, *(f"{scale}.{source}" for scale in _SCALES)], cwd=folder, capture_output=True, check=True
                )
        print("format  seconds  at ten times  ratio  megabytes  at ten times")
        for ending in (*(each for endings in _CONVERTED.values() for each in endings), "md", "mbox"):
            tiny, *paths = (folder / f"{scale}.{ending}" for scale in _SCALES)
            turns = [[pool.apply(cost, (tiny, path)) for path in paths] for _ in range(_TURNS)]
            (short, small), (long, large) = map(min, zip(*turns, strict=True))
            print(f"{ending:6} {short:8.3f} {long:13.3f} {long / short:6.1f} {small:10.0f} {large:13.0f}", flush=True)


if __name__ == "__main__":
    main()
