"""Makes a document of a converted text or presentation, with its parts and what was left out of it."""

from collections.abc import Iterable, Sequence
from typing import Any

from qajax.documents.document import Document, Part, Skipped
from qajax.documents.formats.office.blocks import SLIDE, Writer

EMBEDDED = "An object embedded in it, such as a spreadsheet, is not read. Save it as PDF."
_PICTURES = "It has only pictures. Save it as PDF, whose pages OCR can read."


def running_document(content: bytes, name: str, causes: Iterable[str] = ()) -> Document:
    """Returns a text that has no parts, followed by its notes. `causes` say what was left out of `content`."""
    text = (writer := Writer(content)).text(writer.blocks) + writer.notes()
    causes = [*causes, *[_PICTURES] * (not text and _has_picture(writer.blocks))]
    return Document(text, name, skipped=skipped_in(name, causes))


def slides_document(writer: Writer, name: str, causes: Iterable[str], are_marks_last: bool = False) -> Document:
    """Returns the text of a presentation in which a mark starts each slide, or else stands between it and its notes."""
    slides: list[list[tuple[Any, str]]] = [[]]
    for block in writer.blocks:
        if (text := writer.text([block])).removeprefix("- ") == SLIDE:
            slides.append([])
        else:
            slides[-2 if are_marks_last and block.kind == "block_quote" and slides[1:] else -1].append((block, text))
    if slides[1:] and not slides[-1 if are_marks_last else 0]:
        del slides[-1 if are_marks_last else 0]
    parts, skipped = [], []
    for number, slide in enumerate(slides, start=1):
        text = "\n\n".join(each for _, each in slide if each)
        parts.append((Part(page=number, name=f"slide {number}"), text))
        if not text and _has_picture([block for block, _ in slide]):
            skipped.append(Skipped(name, number, _PICTURES))
    return Document.of_parts(parts, name, [*skipped, *skipped_in(name, causes)])


def skipped_in(name: str, causes: Iterable[str]) -> list[Skipped]:
    return [Skipped(name, None, cause) for cause in dict.fromkeys(causes)]


def _has_picture(blocks: Sequence[Any]) -> bool:
    return any(inline.kind == "image" for block in blocks for inline in block.content or ())
