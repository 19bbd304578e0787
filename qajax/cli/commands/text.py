"""The `qajax text` command, which prints the text that qajax extracts from a file."""

import os
from dataclasses import asdict
from typing import Annotated

import typer

from qajax.cli import options, printing
from qajax.cli.standard_input import NAME, read_standard_input
from qajax.errors import QajaxError
from qajax.files.reading import is_file, located


def text(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A document, or - for standard input.")],
    as_json: options.Json = False,
) -> None:
    """Print the text that `ask` and `extract` read in a file."""
    from qajax.documents.passages import as_printed
    from qajax.documents.reading import document_from_bytes, read_document, warn_of

    if file == "-":
        document = document_from_bytes(read_standard_input(), NAME)
    elif is_file(path := located(file)):
        document = read_document(path)
    else:
        raise QajaxError(f"{path}: {'is not a regular file' if os.path.lexists(path) else 'no such file'}.")
    warn_of(document.skipped, [document])
    fields = {
        "source": document.source,
        "text": document.text,
        "page_starts": document.page_starts,
        "parts": [part._asdict() for part in document.parts],
        "hidden": list(document.hidden),
        "skipped": [asdict(each) for each in document.skipped],
    }
    printing.show(fields, as_printed(document).text, as_json)
