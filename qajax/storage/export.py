"""Writes a model or an ensemble as a self-contained export, for qajax, ONNX Runtime or transformers."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
from safetensors import SafetensorError

from qajax.building import build_module
from qajax.checkpoint import save_tree
from qajax.config import flatten
from qajax.data.formats.in_memory import ROWS_PREFIX, DataSource
from qajax.ensemble import Ensemble, Member
from qajax.errors import QajaxError, first_line, quoted
from qajax.files.checksums import checksums_of
from qajax.files.reading import PathLike
from qajax.files.store import Store, open_store
from qajax.kinds import kind_of
from qajax.metrics.threshold import to_json
from qajax.model import Model
from qajax.onnx.model import RANKER, SMALL, OnnxModel, only_answers
from qajax.params import fingerprint
from qajax.recipe import Recipe, load_config
from qajax.storage import onnx_export, transformers_export
from qajax.storage.folder import METADATA_FILES, write_metadata
from qajax.storage.loading import Source, has_onnx, load_trained, open_models
from qajax.storage.manifests import (
    EXPORT_MANIFEST,
    MEMBERS,
    RECIPE_FILE,
    calibration_entry,
    has_manifest,
    is_onnx,
    member_folders,
    read_manifest,
    write_manifest,
)
from qajax.storage.onnx_folders import open_onnx_reader
from qajax.storage.onnx_ranker import has_ranker, still_valid
from qajax.storage.pretrained import NoSpanHeadError
from qajax.storage.report_files import remove_report
from qajax.storage.trained_on import keep_at_home
from qajax.tasks.span_qa.jax_runner import apply_reader

log = logging.getLogger(__name__)

Format = Literal["orbax", "onnx", "hf"]

# Each format lists its manifest last, which `check_destination` and `Store.replace` rely on.
_CONTENTS = {
    "orbax": ("params", RECIPE_FILE, *METADATA_FILES, EXPORT_MANIFEST),
    "onnx": onnx_export.CONTENTS,
    "hf": transformers_export.CONTENTS,
}
_ENSEMBLE_CONTENTS = (MEMBERS, EXPORT_MANIFEST)


_EXAMPLE = "When was it built?", "The caf\u00e9's mill (No. 2) was built in 1841, by Ada."
"""The question and context on which an export is compared with its source model."""


def export(
    model: Source,
    out: PathLike,
    *,
    checkpoint: str | int = "best",
    overwrite: bool = False,
    format: Format | None = None,  # noqa: A002
    int8: bool = False,
    fast: bool = False,
    small: Source | None = None,
    data: DataSource | None = None,
    ranker: PathLike | None = "auto",
) -> Path:
    """Writes a model into the self-contained folder `out`, and returns that folder.

    `model` is a `Model`, a run folder, an export, or a Hugging Face folder or Hub name. An `Ensemble`, or a list,
    is written as one export. `checkpoint` chooses within a run folder. The format is "orbax" for qajax, "onnx" for
    ONNX Runtime, or "hf" for transformers. Unless given, it is "onnx" with `int8` or `fast` or for an ONNX export, and
    otherwise "orbax".

    The other options are for ONNX. `int8` stores and multiplies the weights in 8 bits. `fast` does so where that keeps
    the answers, and lets the reader `small` answer first where it is sure, as fitted on the training data `data`. The
    export is checked on other questions of `data`, or else on qajax's sample. `ranker` is as for `Reader`, and is
    exported too. A ranker may also be the `model`.

    The export is built in a hidden folder, and read back and compared with its source, before it is moved into place.
    An earlier export is replaced only with `overwrite`, and the user's own files beside it are left alone.
    """
    options = onnx_export.Options(int8, fast, small, data, ranker)
    chosen: Format = format or ("onnx" if int8 or fast or has_onnx(model) else "orbax")
    options.check(is_onnx=chosen == "onnx")
    folder, questions = check_destination(out, overwrite, chosen), options.questions()
    try:
        # A copy checks its calibrations again, in case the weights were changed in place.
        source = replace(load_trained(model, checkpoint))
    except NoSpanHeadError as error:
        write = onnx_export.ranker_writer(model, options) if chosen == "onnx" else None
        if not write:
            raise error from None
        return _put_in_place(folder, overwrite, chosen, _CONTENTS[chosen], write)
    if chosen == "hf":
        if isinstance(source, Ensemble):
            raise QajaxError("transformers has no class for an ensemble. Leave out --format hf, or export each member.")
        transformers_export.check_exportable(_in_jax(source))

    # An ensemble searches with one ranker, so only one member needs it.
    searcher = next((member for member in source.members if has_ranker(member)), source.members[0])

    def write_member(staged: Path, member: Member) -> None:
        if chosen == "onnx":
            own = options if member is searcher else options._replace(ranker=None)
            onnx_export.write_reader(staged, member, own, questions, source.calibrations.get("document"))
        else:
            (transformers_export.write if chosen == "hf" else _write_orbax)(staged, _in_jax(member))

    def write_and_compare(staged: Path) -> None:
        if isinstance(source, Ensemble):
            _write_ensemble(staged, source, write_member)
        else:
            write_member(staged, source)
        copy = open_models(staged)
        # An ONNX graph was compared with its source as it was written.
        if chosen != "onnx" and (what := _difference(source, copy, chosen)):
            raise QajaxError(f"{folder}: the export was read back, and its {what} differ from the model's.")

    if isinstance(source, Ensemble) and small is not None:
        raise QajaxError("--small is for a single reader. Export each member with its own, and join those with --with.")
    contents = _ENSEMBLE_CONTENTS if isinstance(source, Ensemble) else _CONTENTS[chosen]
    address = _put_in_place(folder, overwrite, chosen, contents, write_and_compare)
    if chosen == "hf" and isinstance(source, Model):
        log.info("\n  ".join(["AutoModelForQuestionAnswering leaves out:", *transformers_export.left_out(source)]))
    return address


def _in_jax(model: Member) -> Model:
    if isinstance(model, OnnxModel):
        raise only_answers(str(model.folder))
    return model


def _put_in_place(
    folder: Store, overwrite: bool, export_format: Format, contents: Sequence[str], write: Callable[[Path], None]
) -> Path:
    try:
        with folder.lock():
            check_destination(folder, overwrite, export_format)  # Another export may have arrived meanwhile.
            with folder.replace(_replaced(folder, contents, export_format)) as staged:
                write(staged)
                remove_report(folder)
    except (OSError, SafetensorError) as error:
        raise QajaxError(f"{folder}: the export cannot be written: {first_line(error)}") from error
    return folder.address


def check_destination(out: PathLike | Store, overwrite: bool, export_format: Format = "orbax") -> Store:
    """Returns the store `out`, after checking that an export in this format may be written there."""
    if export_format not in _CONTENTS:
        raise QajaxError(f"The format must be orbax, onnx or hf, not {quoted(export_format)}.")
    folder, kind = open_store(out), "export for transformers" if export_format == "hf" else "export"
    if has_manifest(folder, _CONTENTS[export_format][-1], kind) and not overwrite:
        raise QajaxError(f"{folder}: already holds an export. Pass --overwrite to replace it.")
    folder.check_permission()
    return folder


def _replaced(folder: Store, contents: Sequence[str], export_format: Format) -> Sequence[str]:
    """Returns an earlier export's names, followed by `contents`. It is an error if one is a file of the user's."""
    earlier: Sequence[str] = _CONTENTS[export_format]
    if export_format != "hf":
        earlier = _ENSEMBLE_CONTENTS if member_folders(folder) else _CONTENTS["orbax"]
    if is_onnx(folder):  # Only its manifest says whether it has a small reader and a ranker.
        listed = {str(path).partition("/")[0] for path in read_manifest(folder / EXPORT_MANIFEST).get("sha256") or ()}
        earlier = [name for name in _CONTENTS["onnx"] if name in listed or name not in (SMALL, RANKER)]
    present = folder.list()
    for name in contents:
        if name not in earlier and name in present:
            raise QajaxError(
                f"{folder / name}: is no part of the export there, and the new one needs its name. Move it."
            )
    return [*(name for name in earlier if name not in contents), *contents]


def _write_ensemble(folder: Path, ensemble: Ensemble, write_member: Callable[[Path, Member], None]) -> None:
    """Writes each member as an export of its own. Their manifests have their checksums, so only those need one."""
    names = [f"{MEMBERS}/{number}" for number in range(len(ensemble.members))]
    for name, member in zip(names, ensemble.members, strict=True):
        (folder / name).mkdir(parents=True)
        write_member(folder / name, member)
    # In int8 the members score otherwise, and then the ensemble drops its calibrations.
    graphs = [open_onnx_reader(store) for name in names if is_onnx(store := open_store(folder / name))]
    calibrations = ensemble.calibrations
    if graphs:
        calibrations = still_valid(replace(ensemble, members=(*graphs,)).calibrations, [each.folder for each in graphs])
    checksums = checksums_of(folder, [f"{name}/{EXPORT_MANIFEST}" for name in names])
    manifest = {MEMBERS: len(names), **calibration_entry(calibrations), "sha256": checksums}
    write_manifest(open_store(folder) / EXPORT_MANIFEST, manifest)


def _write_orbax(folder: Path, model: Model) -> None:
    trained_on = kind_of(model.config).training_paragraphs(model, whole_file=True)
    manifest = {
        "threshold": to_json(model.threshold),
        **calibration_entry(model.calibrations),
        **keep_at_home(trained_on),
    }
    save_tree(folder / "params", model.params)
    model = replace(model, config=_without_row_hashes(model.config))
    write_metadata(open_store(folder), model, EXPORT_MANIFEST, manifest)


def _without_row_hashes(config: Recipe) -> Recipe:
    """Returns `config` without the hashes that name rows from Python, by which a guess at the rows could be checked."""
    values = flatten(config.model_dump(mode="json"))
    return load_config(
        config, {key: ROWS_PREFIX for key, value in values.items() if str(value).startswith(ROWS_PREFIX)}
    )


def _difference(source: Member | Ensemble, copy: Member | Ensemble, export_format: Format) -> str | None:
    """Returns the name of what differs between a model or an ensemble and its export, or None if nothing does."""
    if export_format == "orbax" and dict(source.calibrations) != dict(copy.calibrations):
        return "settings"
    pairs = zip(map(_in_jax, source.members), map(_in_jax, copy.members), strict=True)
    return next(filter(None, (_member_difference(*pair, export_format) for pair in pairs)), None)


def _member_difference(source: Model, copy: Model, export_format: Format) -> str | None:
    """Returns the name of what differs between a model and its export as read back, or None if nothing does.

    An Orbax export must have identical parameters and settings. An export for transformers has another parameter
    layout, so it must give the same logits instead.
    """
    models = source, copy
    batches = [kind_of(model.config).encode_example(model, *_EXAMPLE) for model in models]
    if not all(jax.tree.leaves(jax.tree.map(np.array_equal, *batches))):
        return "tokens"
    if export_format == "hf":
        ours, theirs = (_span_logits(model, batch) for model, batch in zip(models, batches, strict=True))
        return None if np.allclose(ours, theirs, rtol=1e-4, atol=1e-4) else "logits"
    if fingerprint(copy.params) != fingerprint(source.params):
        return "parameters"
    first, second = ((_without_row_hashes(model.config), model.threshold) for model in models)
    return None if first == second else "settings"


def _span_logits(model: Model, batch: Any) -> np.ndarray:
    return np.array(jax.jit(partial(apply_reader, build_module(model.config.model)))(model.params, batch)[:2])
