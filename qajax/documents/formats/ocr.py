"""Recognizes the lines of text in a picture with RapidOCR, on this machine."""

from importlib.util import find_spec

INSTALL = "pip install 'qajax[ocr]'"


def is_installed() -> bool:
    return all(map(find_spec, ("rapidocr", "onnxruntime")))
