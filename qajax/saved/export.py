"""Writing a self-contained model."""

import tempfile
from pathlib import Path

from qajax.checkpoint import save_tree
from qajax.errors import QajaxError, first_line
from qajax.files import PathLike, local_path
from qajax.metrics.threshold import to_json
from qajax.params import fingerprint
from qajax.saved.folder import EXPORT_MANIFEST, TOKENIZER_FILES, holds, write_description
from qajax.saved.loading import load, load_trained
from qajax.saved.model import Model

_CONTENTS = ("params", "config.yaml", *TOKENIZER_FILES, EXPORT_MANIFEST)


def export(model: Model | PathLike, out: PathLike, *, checkpoint: str | int = "best", overwrite: bool = False) -> Path:
    """Writes Orbax params with the recipe, the tokenizer and the threshold, and returns the folder.

    The export is built in a hidden folder and read back before it is moved into place. Files of the
    user's own beside an earlier export are left alone.
    """
    folder = local_path(out)
    if holds(folder, EXPORT_MANIFEST, "export") and not overwrite:
        raise QajaxError(f"{folder}: already holds an export. Pass --overwrite to replace it.")
    if not isinstance(model, Model):
        model = load_trained(model, checkpoint)

    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=folder) as scratch:
            staged = Path(scratch)
            write_description(staged, model, EXPORT_MANIFEST, {"threshold": to_json(model.threshold)})
            save_tree(staged / "params", model.params)
            if fingerprint(load(staged).params) != fingerprint(model.params):
                raise QajaxError(f"{folder}: the parameters read back differ from those written.")
            _swap_in(staged, folder)
    except OSError as error:
        raise QajaxError(f"{folder}: the export cannot be written: {first_line(error)}") from error
    return folder


def _swap_in(staged: Path, folder: Path) -> None:
    """The manifest leaves first and arrives last, so that no mix of old and new passes for an export."""
    moves = [(folder / name, staged / f"old-{name}") for name in reversed(_CONTENTS) if (folder / name).exists()]
    moves += [(staged / name, folder / name) for name in _CONTENTS if (staged / name).exists()]
    done = []
    try:
        for source, target in moves:
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise
