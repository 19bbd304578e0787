"""Opens the folder of an ONNX export, of a reader or of a ranker. It imports no JAX."""

from pathlib import Path
from typing import Any, NamedTuple

from pydantic import PositiveInt

from qajax.config import Config, validate
from qajax.data.tokenizers.subwords import SubwordTokenizer, read_subwords
from qajax.errors import QajaxError
from qajax.files.store import Store
from qajax.onnx.model import OnnxDescription, OnnxModel
from qajax.storage.manifests import (
    EXPORT_MANIFEST,
    ONNX_RANKER,
    ONNX_READER,
    read_calibrations,
    read_manifest,
    stored_threshold,
    verify_files,
)
from qajax.storage.trained_on import read_trained_on


class RankerDescription(Config):
    name: str
    """The Hub name of the cross-encoder that the graph was made from, or the last part of its folder's."""
    revision: str | None
    weights_sha256: str
    """As for a reader, it is the source's only if the graph gives the source's scores."""
    longest_input: PositiveInt
    english_only: bool
    """Whether a reader whose export holds this ranker uses it only for English."""


class OnnxRanker(NamedTuple):
    folder: Path
    description: RankerDescription
    tokenizer: SubwordTokenizer


def open_onnx_reader(folder: Store) -> OnnxModel:
    manifest, path = read_manifest(folder / EXPORT_MANIFEST), folder / EXPORT_MANIFEST
    if ONNX_READER not in manifest:
        raise QajaxError(f"{folder}: is a ranker, which answers no questions. Give it to --ranker.")
    description = validate(OnnxDescription, manifest[ONNX_READER] or {}, str(path))
    files = _verified(folder, manifest)
    trained_on, can_answer = read_trained_on(files, manifest) or frozenset(), bool(manifest.get("can_answer", True))
    threshold, calibrations = stored_threshold(manifest, path), read_calibrations(folder)
    return OnnxModel(files, description, read_subwords(files), threshold, calibrations, trained_on, can_answer)


def describe_ranker(folder: Store) -> RankerDescription:
    if ONNX_RANKER not in (manifest := read_manifest(folder / EXPORT_MANIFEST)):
        raise QajaxError(f"{folder}: is a reader. A ranker is a cross-encoder, which scores a pair of texts.")
    return validate(RankerDescription, manifest[ONNX_RANKER] or {}, str(folder / EXPORT_MANIFEST))


def open_onnx_ranker(folder: Store) -> OnnxRanker:
    description, files = describe_ranker(folder), _verified(folder, read_manifest(folder / EXPORT_MANIFEST))
    return OnnxRanker(files, description, read_subwords(files))


def _verified(folder: Store, manifest: dict[str, Any]) -> Path:
    verify_files(files := folder.read(), manifest)
    return files.absolute()  # The graph is read later, perhaps from another working directory.
