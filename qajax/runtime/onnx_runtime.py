"""Imports ONNX Runtime, which runs both exports and OCR."""

import os
from types import ModuleType

from qajax.errors import QajaxError


def import_runtime() -> ModuleType:
    """Returns ONNX Runtime, with its reports to Microsoft turned off. They are on by default, and begin on import."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise QajaxError("An ONNX export needs ONNX Runtime: pip install 'qajax[onnx]'") from None
    onnxruntime.disable_telemetry_events()  # Some builds do not read the variable.
    return onnxruntime
