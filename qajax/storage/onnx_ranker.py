"""Writes the ONNX export of a ranker, and checks it against the cross-encoder in JAX."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import jax
import numpy as np

from qajax.data.batching.pair_batches import PairBatch
from qajax.data.batching.windows import WindowConfig, cut_windows
from qajax.data.qa.questions import Question
from qajax.data.tokenizers.subwords import TOKENIZER_FILE, SubwordTokenizer
from qajax.ensemble import Member
from qajax.errors import QajaxError
from qajax.files.checksums import checksums_of, digest_of
from qajax.files.reading import PathLike
from qajax.files.store import open_store
from qajax.metrics.calibration import Calibration, Level
from qajax.metrics.reranking import DEFAULT_RERANKING
from qajax.onnx.agreement import NEAR_TIE, ROUNDING
from qajax.onnx.examples import example_row, sample_questions
from qajax.onnx.model import RANKER, OnnxModel
from qajax.onnx.session import GRAPH_FILES, RowPool, Session
from qajax.params import Params, fingerprint
from qajax.runtime.target import GRAPH, local_target
from qajax.storage.manifests import EXPORT_MANIFEST, ONNX_RANKER, is_onnx, write_manifest
from qajax.storage.onnx_folders import RankerDescription, describe_ranker, open_onnx_ranker
from qajax.storage.pretrained import CrossEncoder, open_cross_encoder
from qajax.storage.rankers import own_ranker, settled_ranker

log = logging.getLogger(__name__)

_CHECKED_QUESTIONS, _PASSAGES_EACH = 12, 4


def public_name(name: str, revision: str | None) -> str:
    """Returns a Hub name, or else only the last part of a path, since the rest would mean nothing elsewhere."""
    return name if revision else PurePath(name).name


def graph_fingerprint(folder: Path, *names: str) -> str:
    return digest_of(checksums_of(folder, names))


def has_ranker(model: Member) -> bool:
    """Says whether the model searches with a ranker unless it is told not to."""
    return not isinstance(model, OnnxModel) or own_ranker(model) is not None


def still_valid(calibrations: Mapping[Level, Calibration], exports: Sequence[Path]) -> dict[Level, Calibration]:
    """Returns `calibrations`, without the one for documents unless it was fitted with the ranker in `exports`."""
    rankers: list[str | None] = [_fingerprint(each / RANKER) for each in exports if (each / RANKER).is_dir()]
    if not (fitted := calibrations.get("document")) or _fitted_with(fitted) in (rankers or [None]):
        return dict(calibrations)
    log.warning("The calibration for documents was fitted with another ranker, so it is dropped. Calibrate the export.")
    return {level: each for level, each in calibrations.items() if each is not fitted}


def _fitted_with(fitted: Calibration) -> str | None:
    return fitted.reranking.weights_sha256 if fitted.reranking else None


def _fingerprint(export: Path) -> str:
    return describe_ranker(open_store(export)).weights_sha256


def write_own_ranker(
    folder: Path, model: Member, ranker: PathLike | None, fitted: Calibration | None, int8: bool
) -> None:
    """Writes the ranker that `model` searches with, if any. It is chosen as `Reader` chooses one."""
    stored = fitted.reranking if fitted else None
    if ranker == "auto" and isinstance(model, OnnxModel) and (stored or not fitted):
        # A copy keeps the ranker that it has, or none, unless its calibration needs another.
        ranker = own_ranker(model, stored) or ("auto" if stored else None)
    int8 &= not (ranker == "auto" and fitted)  # A calibration holds only with the scores that it was fitted to.
    if not (ranker := settled_ranker(ranker, fitted)):
        return
    chosen = (stored or DEFAULT_RERANKING) if ranker == "auto" else None
    name = chosen.ranker if chosen else str(ranker)
    if is_onnx(open_store(name)):
        source = open_onnx_ranker(open_store(name)).folder
        folder.mkdir()
        for file in (*GRAPH_FILES, TOKENIZER_FILE, EXPORT_MANIFEST):
            shutil.copyfile(source / file, folder / file)
        return
    try:
        encoder = open_cross_encoder(name, chosen.revision if chosen else None)
    except QajaxError as error:
        raise QajaxError(f"The ranker cannot be loaded. {error}\nTo export without one, pass --ranker none.") from error
    folder.mkdir()
    write_ranker(folder, name, encoder, int8, english_only=bool(chosen and chosen.english_only))


def write_ranker(folder: Path, name: str, encoder: CrossEncoder, int8: bool, english_only: bool = False) -> None:
    """Writes a ranker's export. It stays in float32 if int8 would move its scores by more than a near tie."""
    from qajax.onnx.convert import write_graph  # It needs the extra `onnx`.

    config, params, tokenizer, revision = encoder
    windows = WindowConfig.within(config.encoder.longest_input, name)
    has_segments = config.encoder.segment_types > 1 and tokenizer.layout.context_segment > 0

    def forward(params: Params, *inputs: Any) -> dict[str, jax.Array]:
        return {"logits": config.build(GRAPH).apply({"params": params}, *inputs)[:, None]}

    batch = _pairs(tokenizer, windows)
    expected = np.asarray(
        jax.jit(config.build(local_target("float32").plain()).apply)({"params": params}, *batch.inputs)
    )
    for is_int8 in (True, False) if int8 else (False,):
        write_graph(folder, name, forward, params, has_segments, example_row(tokenizer, windows) if is_int8 else None)
        found = np.array([logits.item() for _, (logits,) in RowPool(Session(folder).run).launch(batch)])
        if (error := np.abs(found - expected).max()) <= (NEAR_TIE if is_int8 else ROUNDING):
            break
    else:
        raise QajaxError(f"{name}: its ONNX graph does not give the ranker's scores.")
    dtype = "int8" if is_int8 else "float32"
    log.info(f"In {dtype}, {len(found)} scores of the ranker are within {error:.2g} of those in JAX.")
    tokenizer.save(folder)
    description = RankerDescription(
        name=public_name(name, revision),
        revision=revision,
        weights_sha256=graph_fingerprint(folder, *GRAPH_FILES) if is_int8 else fingerprint(params),
        longest_input=config.encoder.longest_input,
        english_only=english_only,
    )
    checksums = checksums_of(folder, [*GRAPH_FILES, TOKENIZER_FILE])
    write_manifest(open_store(folder) / EXPORT_MANIFEST, {ONNX_RANKER: description.model_dump(), "sha256": checksums})


def _pairs(tokenizer: SubwordTokenizer, config: WindowConfig) -> PairBatch:
    """Returns a batch of questions from the sample, each with its own paragraph and with others."""
    asked = [*{each.context: each for each in sample_questions()}.values()][: _CHECKED_QUESTIONS + _PASSAGES_EACH]
    pairs = [
        Question("", question.text, other.context)
        for at, question in enumerate(asked[:_CHECKED_QUESTIONS])
        for other in asked[at : at + _PASSAGES_EACH]
    ]
    windows = cut_windows(pairs, tokenizer, config)
    count = min(len(windows.windows), len(pairs))
    return windows.batch(range(count), count, int(windows.lengths().max()))
