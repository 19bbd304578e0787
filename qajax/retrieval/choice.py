"""Chooses the retriever that `--ranker` asks for, given how the model was exported and calibrated."""

from collections.abc import Callable, Sequence
from functools import partial

from qajax.ensemble import Member
from qajax.errors import QajaxError
from qajax.files.reading import PathLike, located
from qajax.files.store import open_store
from qajax.metrics.calibration import Calibration
from qajax.metrics.reranking import DEFAULT_RERANKING, Reranking
from qajax.onnx.model import OnnxModel
from qajax.retrieval.ranker import Ranker
from qajax.retrieval.reranked import LazyRanker, Reranked
from qajax.retrieval.retriever import BM25, Retriever
from qajax.runtime.machine import Precision
from qajax.storage.fast import fast_copy
from qajax.storage.onnx_folders import describe_ranker
from qajax.storage.rankers import own_ranker, settled_ranker

_WITHOUT = "To rank by BM25 alone, which gives more false answers, pass --ranker none, or ranker=None in Python."


def choose_retriever(
    ranker: PathLike | None,
    precision: Precision,
    fitted: Calibration | None = None,
    models: Sequence[Member] = (),
    fast: bool = False,
) -> Retriever:
    """Returns the retriever for `Reader`'s argument `ranker`.

    `fitted` is the calibration at document level of the model, or of the ensemble of `models`. With `fast`, the
    ranker runs as a cached ONNX export.
    """
    stored, load = fitted.reranking if fitted else None, partial(_load, precision=precision, fast=fast)
    if (ranker := settled_ranker(ranker, fitted)) is None:
        return BM25()
    if ranker == "auto":
        return _automatic(models, stored, load)

    # A ranker that the user names is trusted with any language, and is loaded at once, to report a wrong name early.
    folder = located(ranker)
    name = folder if isinstance(folder, str) else str(folder.absolute()) if folder.is_dir() else str(ranker)
    settings = DEFAULT_RERANKING.model_copy(update={"ranker": name, "english_only": False})
    named = LazyRanker(partial(load, settings))
    loaded = named.get()
    return Reranked(named, stored if stored and stored.weights_sha256 == loaded.weights_sha256 else settings)


def _automatic(models: Sequence[Member], stored: Reranking | None, load: Callable[[Reranking], Ranker]) -> Retriever:
    """Returns the retriever with the ranker in an ONNX export, or else with the calibration's or the default one."""
    if folder := next(filter(None, (own_ranker(member, stored) for member in models)), None):
        own = describe_ranker(open_store(folder))
        update = {"ranker": own.name, **own.model_dump(include={"revision", "weights_sha256", "english_only"})}
        return Reranked(LazyRanker(partial(Ranker, str(folder))), stored or DEFAULT_RERANKING.model_copy(update=update))
    if models and all(isinstance(member, OnnxModel) for member in models) and not stored:
        return BM25()  # It was exported with --ranker none.
    settings = stored or DEFAULT_RERANKING
    return Reranked(LazyRanker(partial(load, settings)), settings)


def _load(settings: Reranking, precision: Precision, fast: bool) -> Ranker:
    """Loads the ranker of `settings`. Those of a calibration have a fingerprint, which its weights must match."""
    try:
        ranker = Ranker(str(fast_copy(settings.ranker)) if fast else settings.ranker, settings.revision, precision)
        if settings.weights_sha256 and settings.weights_sha256 != ranker.weights_sha256:
            raise QajaxError(f"{settings.ranker}: its weights have changed.")
    except QajaxError as error:
        if not settings.weights_sha256:
            raise QajaxError(f"The ranker cannot be loaded. {error}\n{_WITHOUT}") from error
        raise QajaxError(
            f"The model was calibrated with a ranker that cannot be used. {error}\n"
            f"Name a copy of that ranker with --ranker, or calibrate again. {_WITHOUT}"
        ) from error
    return ranker
