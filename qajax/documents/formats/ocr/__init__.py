"""Recognizes the text in pictures of pages, on this machine.

`pictures` decodes image files, `engine` finds and reads a picture's lines, and `layout` makes of them the pages that
the PDF reader works on. They need the extra `ocr`, and so are imported only once `is_installed` has said yes.
"""

from importlib.util import find_spec

from qajax.errors import install_command

INSTALL = install_command("ocr")
MOST_PIXELS = 100_000_000
"""The size of the largest picture that is decoded. An A3 page at 600 dpi has 70 million pixels."""


def is_installed() -> bool:
    return all(map(find_spec, ("rapidocr", "onnxruntime")))
