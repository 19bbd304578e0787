"""Writes a model or an ensemble as a self-contained export, for qajax or for transformers."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import jax
import numpy as np
from safetensors import SafetensorError

from qajax.checkpoint import save_tree
from qajax.config import flatten
from qajax.data.formats.in_memory import ROWS_PREFIX
from qajax.ensemble import Ensemble
from qajax.errors import QajaxError, first_line, quoted
from qajax.files.checksums import checksums_of
from qajax.files.reading import PathLike
from qajax.files.store import Store, open_store
from qajax.kinds import kind_of
from qajax.metrics.threshold import to_json
from qajax.model import Model, build_module
from qajax.params import fingerprint
from qajax.recipe import Recipe, load_config
from qajax.storage import transformers_export
from qajax.storage.folder import METADATA_FILES, has_manifest, write_metadata
from qajax.storage.loading import Source, load_trained, open_models
from qajax.storage.manifests import EXPORT_MANIFEST, MEMBERS, RECIPE_FILE, member_folders, write_manifest
from qajax.storage.report_files import remove_report
from qajax.storage.trained_on import keep_at_home
from qajax.tasks.span_qa.jax_runner import apply_reader

log = logging.getLogger(__name__)

Format = Literal["orbax", "hf"]

# Each format lists its manifest last, which `check_destination` and `Store.replace` rely on.
_CONTENTS = {
    "orbax": ("params", RECIPE_FILE, *METADATA_FILES, EXPORT_MANIFEST),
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
    format: Format = "orbax",  # noqa: A002
) -> Path:
    """Writes a model into the self-contained folder `out`, and returns that folder.

    `model` is a `Model`, a run folder, an export, or a Hugging Face folder or Hub name. An `Ensemble`, or a list,
    is written as one export. `checkpoint` chooses within a run folder. The format is "orbax" for qajax, or "hf" for
    transformers.

    The export is built in a hidden folder, and read back and compared with its source, before it is moved into place.
    An earlier export is replaced only with `overwrite`, and the user's own files beside it are left alone.
    """
    folder = check_destination(out, overwrite, format)
    # A copy checks its calibrations again, in case the weights were changed in place.
    model = replace(model if isinstance(model, Model | Ensemble) else load_trained(model, checkpoint))
    if format == "hf":
        if isinstance(model, Ensemble):
            raise QajaxError("transformers has no class for an ensemble. Leave out --format hf, or export each member.")
        transformers_export.check_exportable(model)
    contents = _ENSEMBLE_CONTENTS if isinstance(model, Ensemble) else _CONTENTS[format]

    try:
        with folder.lock():
            check_destination(out, overwrite, format)  # Another export may have arrived while the model was loading.
            with folder.replace(_replaced(folder, contents, format)) as staged:
                if isinstance(model, Ensemble):
                    _write_ensemble(staged, model)
                else:
                    (transformers_export.write if format == "hf" else _write_orbax)(staged, model)
                if what := _difference(model, open_models(staged), format):
                    raise QajaxError(f"{folder}: the export was read back, and its {what} differ from the model's.")
                remove_report(folder)
    except (OSError, SafetensorError) as error:
        raise QajaxError(f"{folder}: the export cannot be written: {first_line(error)}") from error
    if format == "hf" and isinstance(model, Model):
        log.info("\n  ".join(["AutoModelForQuestionAnswering leaves out:", *transformers_export.left_out(model)]))
    return folder.address


def check_destination(out: PathLike, overwrite: bool, export_format: Format = "orbax") -> Store:
    """Returns the store `out`, after checking that an export in this format may be written there."""
    if export_format not in _CONTENTS:
        raise QajaxError(f"The format must be {' or '.join(_CONTENTS)}, not {quoted(export_format)}.")
    folder, kind = open_store(out), "export" if export_format == "orbax" else "export for transformers"
    if has_manifest(folder, _CONTENTS[export_format][-1], kind) and not overwrite:
        raise QajaxError(f"{folder}: already holds an export. Pass --overwrite to replace it.")
    folder.check_permission()
    return folder


def _replaced(folder: Store, contents: Sequence[str], export_format: Format) -> Sequence[str]:
    """Returns an earlier export's names, followed by `contents`. It is an error if one is a file of the user's."""
    earlier = _ENSEMBLE_CONTENTS if export_format == "orbax" and member_folders(folder) else _CONTENTS[export_format]
    present = folder.list()
    for name in contents:
        if name not in earlier and name in present:
            raise QajaxError(
                f"{folder / name}: is no part of the export there, and the new one needs its name. Move it."
            )
    return [*(name for name in earlier if name not in contents), *contents]


def _calibration_entry(model: Model | Ensemble) -> dict[str, Any]:
    stored = {level: each.model_dump() for level, each in model.calibrations.items()}
    return {"calibrations": stored} if stored else {}


def _write_ensemble(folder: Path, ensemble: Ensemble) -> None:
    """Writes each member as an export of its own. Their manifests have their checksums, so only those need one."""
    names = [f"{MEMBERS}/{number}" for number in range(len(ensemble.members))]
    for name, member in zip(names, ensemble.members, strict=True):
        (folder / name).mkdir(parents=True)
        _write_orbax(folder / name, member)
    checksums = checksums_of(folder, [f"{name}/{EXPORT_MANIFEST}" for name in names])
    manifest = {MEMBERS: len(names), **_calibration_entry(ensemble), "sha256": checksums}
    write_manifest(open_store(folder) / EXPORT_MANIFEST, manifest)


def _write_orbax(folder: Path, model: Model) -> None:
    trained_on = kind_of(model.config).training_paragraphs(model, whole_file=True)
    manifest = {"threshold": to_json(model.threshold), **_calibration_entry(model), **keep_at_home(trained_on)}
    save_tree(folder / "params", model.params)
    model = replace(model, config=_without_row_hashes(model.config))
    write_metadata(open_store(folder), model, EXPORT_MANIFEST, manifest)


def _without_row_hashes(config: Recipe) -> Recipe:
    """Returns `config` without the hashes that name rows from Python, by which a guess at the rows could be checked."""
    values = flatten(config.model_dump(mode="json"))
    return load_config(
        config, {key: ROWS_PREFIX for key, value in values.items() if str(value).startswith(ROWS_PREFIX)}
    )


def _difference(source: Model | Ensemble, copy: Model | Ensemble, export_format: Format) -> str | None:
    """Returns the name of what differs between a model or an ensemble and its export, or None if nothing does."""
    if export_format == "orbax" and dict(source.calibrations) != dict(copy.calibrations):
        return "settings"
    pairs = zip(source.members, copy.members, strict=True)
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
