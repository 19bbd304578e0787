"""Says which ranker a model searches with, both when it answers and when it is exported. It imports no JAX."""

import os
from pathlib import Path

from qajax.ensemble import Member
from qajax.files.reading import PathLike
from qajax.files.store import open_store
from qajax.metrics.calibration import Calibration
from qajax.metrics.reranking import Reranking
from qajax.onnx.model import RANKER, OnnxModel
from qajax.storage.onnx_folders import describe_ranker

RANKER_VARIABLE = "QAJAX_RANKER"


def settled_ranker(ranker: PathLike | None, fitted: Calibration | None) -> PathLike | None:
    """Returns a name, "auto", or None for BM25 alone. `fitted` is the model's calibration at document level."""
    if ranker == "auto" and not fitted:
        ranker = os.environ.get(RANKER_VARIABLE) or "auto"
    return None if ranker == "none" or (ranker == "auto" and fitted and not fitted.reranking) else ranker


def own_ranker(model: Member, stored: Reranking | None = None) -> Path | None:
    """Returns the folder of the ranker in an ONNX export, unless a calibration's `stored` settings are another's."""
    if not (isinstance(model, OnnxModel) and (folder := model.folder / RANKER).is_dir()):
        return None
    return folder if not stored or stored.weights_sha256 == describe_ranker(open_store(folder)).weights_sha256 else None
