"""Measures the word error rate of OCR on real pages that are rendered and then degraded.

The middle page of each PDF is saved as an image file in several ways, read as any document is, and compared with the
page's own text. Tesseract reads the same files, if it is installed.
"""

import argparse
import io
import os
import re
import shutil
import subprocess
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pypdfium2
from PIL import Image, ImageFilter

from qajax.documents.reading import document_from_bytes

DPI = 300


def saved(picture: Image.Image, kind: str, **options: Any) -> bytes:
    picture.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def at_dpi(page: Image.Image, across: int, down: int) -> Image.Image:
    return page.resize((page.width * across // DPI, page.height * down // DPI), Image.Resampling.BOX)


def noisy(page: Image.Image, deviation: float, random: np.random.Generator) -> Image.Image:
    return Image.fromarray(random.normal(np.asarray(page), deviation).clip(0, 255).astype(np.uint8))


def fax(page: Image.Image, random: np.random.Generator) -> bytes:
    """Returns the page in black and white, at a fax's standard resolution."""
    dots = noisy(at_dpi(page, 204, 98), 12, random).point(lambda grey: 255 * (grey > 170), "1")
    return saved(dots, "TIFF", compression="group4", dpi=(204, 98))


def poor_copy(page: Image.Image, random: np.random.Generator) -> bytes:
    """Returns the page at 200 dpi, skewed by 1 to 3 degrees, faded, blurred, noisy and heavily compressed."""
    skew = random.uniform(1, 3) * random.choice([-1, 1])
    copy = at_dpi(page.rotate(skew, Image.Resampling.BICUBIC, expand=True, fillcolor=255), 200, 200)
    copy = copy.point(lambda grey: 40 + 0.75 * grey).filter(ImageFilter.GaussianBlur(1))
    return saved(noisy(copy, 12, random), "JPEG", quality=30, dpi=(200, 200))


DEGRADATIONS: dict[str, Callable[[Image.Image, np.random.Generator], bytes]] = {
    "Clean, 300 dpi": lambda page, _: saved(page, "PNG", dpi=(DPI, DPI)),
    "Clean, 150 dpi": lambda page, _: saved(at_dpi(page, 150, 150), "PNG", dpi=(150, 150)),
    "Fax, 1 bit, 204 by 98 dpi": fax,
    "Skew, blur, noise, JPEG": poor_copy,
    "Sideways": lambda page, random: saved(page.rotate(random.choice([90, 270]), expand=True), "PNG", dpi=(DPI, DPI)),
}


def page_and_text(path: Path, index: int | None = None) -> tuple[Image.Image, str]:
    """Returns the picture of a page, by default the middle one, and the text that qajax reads in that page alone."""
    pdf, alone = pypdfium2.PdfDocument(path), pypdfium2.PdfDocument.new()
    alone.import_pages(pdf, [len(pdf) // 2 if index is None else index])
    alone.save(file := io.BytesIO())
    picture = alone[0].render(DPI / 72, grayscale=True).to_pil().copy()
    return picture, document_from_bytes(file.getvalue(), path.name).text


def words(text: str) -> list[str]:
    """Returns the runs of letters and digits. Case counts, and punctuation does not."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text))


def word_errors(wanted: Sequence[str], found: Sequence[str]) -> int:
    """Returns the fewest words to replace, add and drop to turn one sequence into the other."""
    costs = list(range(len(found) + 1))
    for row, word in enumerate(wanted, start=1):
        above, costs = costs, [row]
        for column, other in enumerate(found):
            costs.append(min(above[column] + (word != other), above[column + 1] + 1, costs[-1] + 1))
    return costs[-1]


def with_qajax(content: bytes) -> str:
    return document_from_bytes(content, "scan").text


def with_tesseract(content: bytes) -> str:
    picture = Image.open(io.BytesIO(content))
    across, down = map(round, picture.info["dpi"])
    if across != down:  # Tesseract expects square pixels, so it is helped as qajax's engine is.
        size = picture.width, picture.height * across // down
        content = saved(picture.convert("L").resize(size, Image.Resampling.LANCZOS), "PNG", dpi=(across, across))
    command = "tesseract", "-", "-", "--psm", "1"  # This mode also finds which way up the page is.
    environment = os.environ | {"OMP_THREAD_LIMIT": "1"}
    return subprocess.run(command, input=content, env=environment, capture_output=True, check=True).stdout.decode()


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="A folder of PDFs that have text.")
    parser.add_argument("--pages", type=int, default=8, help="How many of the PDFs to take a page from.")
    parser.add_argument("--seed", type=int, default=0, help="Chooses the PDFs, the noise and the angles.")
    arguments = parser.parse_args()
    random, paths = np.random.default_rng(arguments.seed), sorted(arguments.folder.glob("*.pdf"))
    pages = [page_and_text(paths[index]) for index in random.permutation(len(paths))[: arguments.pages]]
    engines = {"qajax": with_qajax} | ({"Tesseract": with_tesseract} if shutil.which("tesseract") else {})
    total = sum(len(words(text)) for _, text in pages)
    print(f"{len(pages)} pages, {total:,} words\n")
    print("| Scan |", *(f"{engine}: word errors | CPU s a page |" for engine in engines))
    print("|---|" + "---:|---:|" * len(engines))
    for name, degrade in DEGRADATIONS.items():
        scans, cells = [(degrade(picture, random), text) for picture, text in pages], []
        for read in engines.values():
            start = cpu_seconds()
            texts = [(text, read(content)) for content, text in scans]
            seconds = (cpu_seconds() - start) / len(pages)
            errors = sum(word_errors(words(wanted), words(found)) for wanted, found in texts)
            cells.append(f"{errors / total:.2%} | {seconds:.1f} |")
        print(f"| {name} |", *cells, flush=True)


if __name__ == "__main__":
    main()
