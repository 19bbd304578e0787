"""Writes the ONNX export of a reader, and checks it against the model in JAX."""

import importlib.util
import json
import logging
import math
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qajax.data.formats.in_memory import DataSource
from qajax.data.qa.overlap import without_trained_on
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.data.tokenizers.subwords import TOKENIZER_FILE, SubwordTokenizer
from qajax.ensemble import Member
from qajax.errors import QajaxError
from qajax.files.checksums import checksums_of
from qajax.files.reading import PathLike
from qajax.files.store import open_store
from qajax.kinds import kind_of
from qajax.metrics.calibration import Calibration
from qajax.metrics.threshold import to_json
from qajax.model import Model
from qajax.onnx.agreement import agreement, has_same_scores, keeps_answers
from qajax.onnx.cascade import Cascade
from qajax.onnx.cascade_fit import fit_cascade
from qajax.onnx.examples import sample_questions
from qajax.onnx.model import RANKER, SMALL, OnnxDescription, OnnxModel, only_answers
from qajax.onnx.session import GRAPH_FILES
from qajax.storage.loading import Source, load_trained, open_model
from qajax.storage.manifests import EXPORT_MANIFEST, ONNX_READER, calibration_entry, write_manifest
from qajax.storage.onnx_ranker import graph_fingerprint, write_own_ranker, write_ranker
from qajax.storage.pretrained import open_cross_encoder
from qajax.storage.trained_on import keep_at_home
from qajax.tasks.span_qa.prediction import Prediction
from qajax.tasks.span_qa.predictor import ModelPredictor
from qajax.tasks.span_qa.runner import WindowRunner

log = logging.getLogger(__name__)

CONTENTS = (*GRAPH_FILES, SMALL, RANKER, TOKENIZER_FILE, EXPORT_MANIFEST)

_MOST_CHECKED, _MOST_FITTED, _FEWEST_FITTED = 300, 3000, 150


class KnownCascade(NamedTuple):
    small: str
    revision: str
    cascade: Cascade


# `--small` fitted this on SQuAD 2.0's training set. The key is the fingerprint of deepset/roberta-base-squad2.
KNOWN_CASCADES = {
    "743d1f5f7f951ad6931925c34972090a7b7dd871acb49e7acf2f3aa5a1d23e67": KnownCascade(
        "deepset/tinyroberta-squad2",
        "12b287c9df677e28b07f0a023850dba68c997dbf",
        Cascade(least_margin=5.4, scale=0.65, span_offset=1.42, threshold=0, answerability_weight=0),
    )
}


class Questions(NamedTuple):
    to_check: Sequence[Question]
    to_fit: QuestionSet | None


class Options(NamedTuple):
    """The arguments of `export` that are for ONNX."""

    int8: bool = False
    fast: bool = False
    small: Source | None = None
    data: DataSource | None = None
    ranker: PathLike | None = "auto"

    def check(self, is_onnx: bool) -> None:
        if not is_onnx and (self.int8 or self.fast or self.data is not None or self.ranker != "auto"):
            raise QajaxError("--int8, --fast, --data and --ranker are for --format onnx.")
        if self.small is not None and not (self.fast and self.data is not None):
            raise QajaxError("--small needs --fast, and --data with the training questions to fit the cascade on.")
        if is_onnx and not all(map(importlib.util.find_spec, ("onnx", "onnxruntime"))):
            raise QajaxError("Exporting to ONNX needs onnx and ONNX Runtime: pip install 'qajax[onnx]'")

    def questions(self) -> Questions | None:
        """Reads `data`, and sets some of it aside for the check."""
        if self.data is None:
            return None
        data = read_questions(self.data)
        if self.small is None:
            return Questions(sample(data, _MOST_CHECKED, seed=0).questions, None)
        checked = sample(data.require_labels(), min(_MOST_CHECKED, len(data.questions) // 6 + 1), seed=0).questions
        taken = {each.id for each in checked}
        return Questions(checked, data.with_questions([each for each in data.questions if each.id not in taken]))


def ranker_writer(name: Source, options: Options) -> Callable[[Path], None] | None:
    """Returns the function that writes the export of a ranker, or None if `name` is not one."""
    (name, *others) = name if isinstance(name, list | tuple) else [name]
    if others or not isinstance(name, str | os.PathLike):
        return None
    try:
        encoder = open_cross_encoder(str(name))
    except QajaxError:
        return None
    if options.small is not None or options.data is not None or options.ranker != "auto":
        raise QajaxError(f"{name}: is a ranker, and --small, --data and --ranker are for a reader.")
    return partial(write_ranker, name=str(name), encoder=encoder, int8=options.int8 or options.fast)


def write_reader(
    folder: Path, model: Member, options: Options, questions: Questions | None, fitted: Calibration | None
) -> None:
    """Writes one reader's export. `fitted` is the calibration at document level, whose ranker is then the default."""
    if isinstance(model, OnnxModel):
        _copy(folder, model, options)
        return
    to_check, to_fit = questions or Questions(sample_questions(), None)
    name, threshold = model.settings.name, model.threshold
    small, cascade = _small_reader(model, options)
    to_fit = _new_to_both(to_fit, small, model) if to_fit and small else None
    graph = _graph(folder, model, options.int8 or options.fast)
    expected = _predict(model, kind_of(model.config).runner(model, "float32"), to_check)
    found = _predict(graph, graph.runner(), to_check)
    if graph.description.int8 and not keeps_answers(found, expected, threshold):
        same = agreement(found, expected, threshold).same
        fault = f"{name}: in int8, only {same} of {len(found)} answers are the model's."
        if options.int8:
            raise QajaxError(f"{fault} Export it without --int8.")
        log.warning(f"{fault} So it stays in float32.")
        graph = _graph(folder, model, int8=False)
        found = _predict(graph, graph.runner(), to_check)
    if not graph.description.int8 and not has_same_scores(found, expected):
        raise QajaxError(f"{name}: its ONNX graph does not give the model's scores. Does its output depend on padding?")

    if small:
        (folder / SMALL).mkdir()
        first = _graph(folder / SMALL, small, graph.description.int8)
        if cascade := _fitted(first, graph, to_fit) if to_fit else cascade:
            own = graph_fingerprint(folder, *GRAPH_FILES, SMALL)
            graph = _described(graph, cascade=cascade, weights_sha256=own)
            found = _predict(graph, graph.runner(), to_check)
        else:
            shutil.rmtree(folder / SMALL)
    agreed = agreement(found, expected, threshold)
    log.info(f"{agreed.same} of {agreed.questions} answers agree with those of {name} in JAX.")

    # A copy drops any calibration that was fitted to other scores.
    graph = replace(_described(graph, agreement=agreed), calibrations=model.calibrations)
    still_fitted = fitted if graph.weights_sha256 == model.weights_sha256 else None
    write_own_ranker(folder / RANKER, options.ranker, still_fitted, int8=options.int8 or options.fast)
    _write_metadata(
        folder, replace(graph, trained_on=kind_of(model.config).training_paragraphs(model, whole_file=True))
    )


def _small_reader(model: Model, options: Options) -> tuple[Model | None, Cascade | None]:
    """Returns the reader that is to answer first, if any, with its cascade if that has been fitted already."""
    if options.small is None:
        known = KNOWN_CASCADES.get(model.weights_sha256) if options.fast and model.threshold == 0 else None
        if not known:
            return None, None
        return open_model(known.small, must_answer=True, revision=known.revision), known.cascade
    small = load_trained(options.small)
    if not isinstance(small, Model):
        raise QajaxError("--small must be a single reader, and not an ensemble or an ONNX export.")
    names = f"{small.settings.name} and {model.settings.name}"
    if not _same_tokens(small, model):
        raise QajaxError(f"{names} have different tokenizers, and a cascade gives both the same tokens.")
    if math.isinf(small.threshold) != math.isinf(model.threshold):
        raise QajaxError(f"Of {names}, only one can decline. In a cascade, both or neither must.")
    if small.settings.longest_input < model.settings.longest_input:
        raise QajaxError(f"Of {names}, the small one takes fewer tokens at once. It must take as many.")
    return small, None


def _new_to_both(data: QuestionSet, *models: Model) -> QuestionSet:
    """Returns a sample of `data` without what qajax trained either model on, where both are surer than elsewhere."""
    seen = frozenset().union(*(kind_of(each.config).training_paragraphs(each) for each in models))
    new = without_trained_on(data, seen, "the cascade")
    if not new or len(new.questions) < _FEWEST_FITTED:
        raise QajaxError(
            f"{data.source}: leaves {len(new.questions) if new else 0} questions that neither reader was trained on, "
            f"besides those for the check, and a cascade needs {_FEWEST_FITTED}."
        )
    return sample(new, _MOST_FITTED, seed=0)


def _same_tokens(one: Model, other: Model) -> bool:
    """Says whether both have one vocabulary and one layout. Their files may still be written differently."""
    if not all(isinstance(each.tokenizer, SubwordTokenizer) for each in (one, other)):
        return False
    ours, theirs = (json.loads(each.tokenizer.definition)["model"].get("vocab") for each in (one, other))
    return ours == theirs and one.tokenizer.layout == other.tokenizer.layout


def _graph(folder: Path, model: Model, int8: bool) -> OnnxModel:
    kind_of(model.config).write_graph(model, folder, int8)
    weights = graph_fingerprint(folder, *GRAPH_FILES) if int8 else model.weights_sha256
    description = OnnxDescription(settings=model.settings, int8=int8, weights_sha256=weights)
    return OnnxModel(folder, description, model.tokenizer, model.threshold, can_answer=model.can_answer)


def _described(model: OnnxModel, **changes: object) -> OnnxModel:
    return replace(model, description=model.description.model_copy(update=changes))


def _predict(model: Member, runner: WindowRunner, questions: Sequence[Question]) -> list[Prediction]:
    settings, unlabelled = model.settings, [Question(each.id, each.text, each.context) for each in questions]
    predictor = ModelPredictor(runner, model.tokenizer, settings.windows, settings.decoding, settings.abstains)
    return predictor.predict(unlabelled, "The check")


def _fitted(small: OnnxModel, large: OnnxModel, data: QuestionSet) -> Cascade | None:
    if not (trial := fit_cascade(small, large, data)):
        log.warning(
            f"{data.source}: no cascade with {small.settings.name} is both as good and quicker, so none is used."
        )
        return None
    log.info(
        f"On {len(data.questions):,} questions of {data.source}, the cascade passes {trial.passed_on:.0%} of the "
        f"windows to the large reader, takes {trial.time:.0%} of its time, and changes F1 by {trial.f1_change:+.1f}."
    )
    return trial.cascade


def _copy(folder: Path, model: OnnxModel, options: Options) -> None:
    """Writes an export again, with whatever threshold and calibrations it has now."""
    if options.int8 or options.fast or options.data is not None or options.ranker not in ("auto", None, "none"):
        raise only_answers(str(model.folder))
    for name in GRAPH_FILES:
        shutil.copyfile(model.folder / name, folder / name)
    for name in (SMALL, RANKER) if options.ranker == "auto" else (SMALL,):
        if (model.folder / name).is_dir():
            shutil.copytree(model.folder / name, folder / name)
    _write_metadata(folder, model)


def _write_metadata(folder: Path, model: OnnxModel) -> None:
    model.tokenizer.save(folder)
    # The ranker's manifest has the checksums of its own files, which are read only if a question needs them.
    names = [*GRAPH_FILES, SMALL, TOKENIZER_FILE, f"{RANKER}/{EXPORT_MANIFEST}"]
    manifest = {
        ONNX_READER: model.description.model_dump(mode="json"),
        "threshold": to_json(model.threshold),
        "can_answer": model.can_answer,
        **calibration_entry(model.calibrations),
        **keep_at_home(model.trained_on),
        "sha256": checksums_of(folder, names),
    }
    write_manifest(open_store(folder) / EXPORT_MANIFEST, manifest)
