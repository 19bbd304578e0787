"""Writes the ONNX export of a reader, and checks it against the model in JAX."""

import importlib.util
import logging
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from qajax.data.formats.in_memory import DataSource
from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.data.tokenizers.subwords import TOKENIZER_FILE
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
from qajax.onnx.examples import sample_questions
from qajax.onnx.model import RANKER, SMALL, OnnxDescription, OnnxModel, only_answers
from qajax.onnx.session import GRAPH_FILES
from qajax.storage.loading import Source
from qajax.storage.manifests import EXPORT_MANIFEST, ONNX_READER, calibration_entry, write_manifest
from qajax.storage.onnx_ranker import graph_fingerprint, public_name, still_valid, write_own_ranker, write_ranker
from qajax.storage.pretrained import open_cross_encoder
from qajax.storage.small_readers import fitted_cascade, new_to_both, small_reader
from qajax.storage.trained_on import keep_at_home
from qajax.tasks.span_qa.prediction import Prediction
from qajax.tasks.span_qa.predictor import ModelPredictor
from qajax.tasks.span_qa.runner import WindowRunner

log = logging.getLogger(__name__)

CONTENTS = (*GRAPH_FILES, SMALL, RANKER, TOKENIZER_FILE, EXPORT_MANIFEST)

_MOST_CHECKED = 300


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
    if options.small is not None or options.data is not None or options.ranker not in ("auto", None):
        raise QajaxError(f"{name}: is a ranker, and --small, --data and --ranker are for a reader.")
    return partial(write_ranker, name=str(name), encoder=encoder, int8=options.int8 or options.fast)


def write_reader(
    folder: Path, model: Member, options: Options, questions: Questions | None, fitted: Calibration | None
) -> None:
    """Writes one reader's export. `fitted` is the calibration at document level, whose ranker is then the default."""
    graph = (
        _copied(folder, model, options)
        if isinstance(model, OnnxModel)
        else _converted(folder, model, options, questions)
    )
    still_fitted = fitted if graph.weights_sha256 == model.weights_sha256 else None
    write_own_ranker(folder / RANKER, model, options.ranker, still_fitted, graph.description.int8)
    graph.tokenizer.save(folder)
    # The ranker's manifest has the checksums of its own files, which are read only if a question needs them.
    names = [*GRAPH_FILES, SMALL, TOKENIZER_FILE, f"{RANKER}/{EXPORT_MANIFEST}"]
    manifest = {
        ONNX_READER: graph.description.model_dump(mode="json"),
        "threshold": to_json(graph.threshold),
        "can_answer": graph.can_answer,
        **calibration_entry(still_valid(graph.calibrations, [folder])),
        **keep_at_home(graph.trained_on),
        "sha256": checksums_of(folder, names),
    }
    write_manifest(open_store(folder) / EXPORT_MANIFEST, manifest)


def _copied(folder: Path, model: OnnxModel, options: Options) -> OnnxModel:
    if options.int8 or options.fast or options.data is not None:
        raise only_answers(str(model.folder))
    for inner in ("", SMALL) if model.description.cascade else ("",):
        (folder / inner).mkdir(exist_ok=True)
        for name in GRAPH_FILES:
            shutil.copyfile(model.folder / inner / name, folder / inner / name)
    return model


def _converted(folder: Path, model: Model, options: Options, questions: Questions | None) -> OnnxModel:
    """Writes the graph of `model`, and that of any small reader, and reports how many answers agree with JAX's."""
    to_check, to_fit = questions or Questions(sample_questions(), None)
    small, cascade = small_reader(model, options.small) if options.fast else (None, None)
    to_fit = new_to_both(to_fit, small, model) if to_fit and small else None
    graph = _graph(folder, model, options.int8 or options.fast)
    expected = _predict(model, kind_of(model.config).runner(model, "float32"), to_check)
    found, name = _predict(graph, graph.runner(), to_check), model.settings.name
    if graph.description.int8 and not keeps_answers(found, expected, model.threshold):
        same = agreement(found, expected, model.threshold).same
        fault = f"{name}: in int8, only {same} of {len(found)} answers are the model's."
        if options.int8:
            raise QajaxError(f"{fault} Export it without --int8.")
        log.warning(f"{fault} So it stays in float32.")
        graph = _graph(folder, model, int8=False)
        found = _predict(graph, graph.runner(), to_check)
    if not graph.description.int8 and not has_same_scores(found, expected):
        raise QajaxError(f"{name}: its ONNX graph does not give the model's scores. Does its output depend on padding?")
    agreed = agreement(found, expected, model.threshold)
    log.info(f"{agreed.same} of {agreed.questions} answers agree with the model's in JAX.")

    if small:
        (folder / SMALL).mkdir()
        first = _graph(folder / SMALL, small, graph.description.int8)
        if cascade := fitted_cascade(first, graph, to_fit) if to_fit else cascade:
            graph = _described(graph, cascade=cascade, weights_sha256=graph_fingerprint(folder, *GRAPH_FILES, SMALL))
            agreed = agreement(_predict(graph, graph.runner(), to_check), expected, model.threshold)
            log.info(f"With {first.settings.name} answering where it is sure, {agreed.same} do.")
        else:
            shutil.rmtree(folder / SMALL)
    trained_on = frozenset().union(
        *(kind_of(each.config).training_paragraphs(each, whole_file=True) for each in (model, small) if each)
    )
    # A copy drops any calibration that was fitted to other scores.
    return replace(_described(graph, agreement=agreed), calibrations=model.calibrations, trained_on=trained_on)


def _graph(folder: Path, model: Model, int8: bool) -> OnnxModel:
    kind_of(model.config).write_graph(model, folder, int8)
    weights = graph_fingerprint(folder, *GRAPH_FILES) if int8 else model.weights_sha256
    settings = model.settings.model_copy(update={"name": public_name(model.settings.name, model.config.revision)})
    description = OnnxDescription(settings=settings, int8=int8, weights_sha256=weights)
    return OnnxModel(folder, description, model.tokenizer, model.threshold, can_answer=model.can_answer)


def _described(model: OnnxModel, **changes: object) -> OnnxModel:
    return replace(model, description=model.description.model_copy(update=changes))


def _predict(model: Member, runner: WindowRunner, questions: Sequence[Question]) -> list[Prediction]:
    settings, unlabelled = model.settings, [Question(each.id, each.text, each.context) for each in questions]
    predictor = ModelPredictor(runner, model.tokenizer, settings.windows, settings.decoding, settings.abstains)
    return predictor.predict(unlabelled, "The check")
