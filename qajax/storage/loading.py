"""Opening a model: from a recipe, a run folder, an export, a Hugging Face folder or a Hub name."""

from qajax.errors import QajaxError, quoted
from qajax.files import PathLike, local_path
from qajax.huggingface.configs import is_decoder
from qajax.huggingface.hub import fetch
from qajax.model import Model
from qajax.recipe import Recipe, load_config
from qajax.storage.inheriting import inherit
from qajax.storage.manifests import RUN_MANIFEST, is_own, reading_settings
from qajax.storage.own import open_own
from qajax.storage.starting import from_pretrained, starting_model
from qajax.surgery import apply_surgery, recipe_key


def load(source: Recipe | PathLike, checkpoint: str | int = "best") -> Model:
    """The model that a recipe starts from, after its surgery, or the one saved in a folder or on the Hub.

    `checkpoint` chooses within a run folder: "best" on the holdout, "latest", or a step.
    """
    if isinstance(source, Recipe):
        return apply_surgery(starting_model(inherit(source)), source.surgery, recipe_key(source.seed))
    return _open(source, checkpoint, must_answer=False)


def load_trained(source: PathLike, checkpoint: str | int = "best") -> Model:
    """As `load`, but refuses a checkpoint whose span head would be random."""
    return _open(source, checkpoint, must_answer=True)


def _open(source: PathLike, checkpoint: str | int, must_answer: bool) -> Model:
    folder = local_path(source)
    if checkpoint != "best" and not (folder / RUN_MANIFEST).is_file():
        raise QajaxError(f"{source}: is not a run folder, so it has no checkpoint {quoted(checkpoint)} to choose.")
    if is_own(folder):
        return open_own(folder, str(checkpoint))
    snapshot = fetch(str(source))
    overrides = {"model.pretrained": str(source), "model.revision": snapshot.revision}
    if is_decoder(snapshot):
        return starting_model(load_config(Recipe(), overrides | {"model.type": "gpt"}))
    settings = reading_settings(snapshot)
    sections = {name: settings[name] for name in ("windows", "decoding") if name in settings}
    return from_pretrained(load_config(Recipe(), overrides | sections), must_answer)
