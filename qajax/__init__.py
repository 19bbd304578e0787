"""Extractive question answering in JAX that knows when not to answer.

The names in `__all__` are the public API. They load on first use, so importing qajax is quick and opens no
device.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qajax.errors import QajaxError
    from qajax.experiment.run import Run, train
    from qajax.reading.answers import Answer
    from qajax.reading.calibrating import calibrate
    from qajax.reading.classifier import Classifier
    from qajax.reading.language_model import LanguageModel
    from qajax.reading.reader import Reader
    from qajax.recipe import Recipe, load_config, register_model
    from qajax.saved.export import export
    from qajax.saved.loading import load
    from qajax.saved.model import Model
    from qajax.saved.surgery import reinit, untie
    from qajax.studies.comparison import compare
    from qajax.studies.report import report
    from qajax.studies.summary import Comparison
    from qajax.studies.sweep import sweep

__version__ = "0.1.0"
__all__ = [
    "Answer",
    "Classifier",
    "Comparison",
    "LanguageModel",
    "Model",
    "QajaxError",
    "Reader",
    "Recipe",
    "Run",
    "calibrate",
    "compare",
    "export",
    "load",
    "load_config",
    "register_model",
    "reinit",
    "report",
    "sweep",
    "train",
    "untie",
]

_HOMES = {
    "Answer": "reading.answers",
    "Classifier": "reading.classifier",
    "Comparison": "studies.summary",
    "LanguageModel": "reading.language_model",
    "Model": "saved.model",
    "QajaxError": "errors",
    "Reader": "reading.reader",
    "Recipe": "recipe",
    "Run": "experiment.run",
    "calibrate": "reading.calibrating",
    "compare": "studies.comparison",
    "export": "saved.export",
    "load": "saved.loading",
    "load_config": "recipe",
    "register_model": "recipe",
    "reinit": "saved.surgery",
    "report": "studies.report",
    "sweep": "studies.sweep",
    "train": "experiment.run",
    "untie": "saved.surgery",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qajax' has no attribute {name!r}")
    return getattr(import_module(f"qajax.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
