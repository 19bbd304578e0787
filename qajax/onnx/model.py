"""Defines `OnnxModel`, a reader that was exported to ONNX. It imports no JAX."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from pydantic import NonNegativeInt

from qajax.config import Config
from qajax.data.tokenizers.subwords import SubwordTokenizer
from qajax.errors import UnavailableError
from qajax.files.checksums import digest_of
from qajax.metrics.calibration import Calibration, Level
from qajax.model import fitted_to
from qajax.onnx.cascade import Cascade, cascaded
from qajax.onnx.runner import OnnxRunner, row_reader
from qajax.tasks.span_qa.settings import ReaderSettings

SMALL, RANKER = "small", "ranker"
"""The folders in an export that hold the graph of a cascade's small reader, and the export of the ranker."""


class Agreement(Config):
    """The result of an export's check against the model that it was made from."""

    questions: NonNegativeInt
    same: NonNegativeInt
    """How many of the questions got the same answer, or were declined by both."""


class OnnxDescription(Config):
    settings: ReaderSettings
    int8: bool
    weights_sha256: str
    """The source's fingerprint, if the graph gives the source's scores. Otherwise it is one of the graph's own."""
    cascade: Cascade | None = None
    agreement: Agreement | None = None


def only_answers(name: str) -> UnavailableError:
    return UnavailableError(
        f"{name}: is an ONNX export, which can only answer questions. Here, use the model that it was exported from."
    )


@dataclass(frozen=True, eq=False)
class OnnxModel:
    """An immutable reader whose network is an ONNX graph. `qajax.load` returns one for an ONNX export.

    It goes wherever a `Model` is only read from: to `Reader`, `pipeline`, `calibrate`, `export` and an `Ensemble`.
    """

    folder: Path
    """The local folder that holds the graph, which is read when a `Reader` is made."""
    description: OnnxDescription
    """How it reads, whether it is in int8, its cascade, and how well it agreed with its source."""
    tokenizer: SubwordTokenizer = field(repr=False)
    threshold: float = 0.0
    """The model abstains when its no-answer score is above this."""
    calibrations: Mapping[Level, Calibration] = field(default_factory=dict, repr=False)
    trained_on: frozenset[str] = field(default=frozenset(), repr=False)
    can_answer: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "calibrations", fitted_to(self.weights_sha256, self.calibrations))

    @property
    def members(self) -> tuple["OnnxModel", ...]:
        return (self,)

    @property
    def settings(self) -> ReaderSettings:
        return self.description.settings

    @property
    def weights_sha256(self) -> str:
        """A fingerprint of all that its scores come from."""
        own, cascade = self.description.weights_sha256, self.description.cascade
        return digest_of([own, cascade.model_dump()]) if cascade else own

    @property
    def config(self) -> NoReturn:
        """Training, surgery and the like begin by reading one of these, so they all refuse an ONNX export alike."""
        raise only_answers(str(self.folder))

    params = module = config

    def runner(self) -> OnnxRunner:
        read = row_reader(self.folder)
        if cascade := self.description.cascade:
            read = cascaded(row_reader(self.folder / SMALL), read, cascade, self.settings, self.threshold)
        return OnnxRunner(read)
