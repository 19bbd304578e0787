"""The `qajax predict` command, which writes a model's answers or labels for a data file."""

import logging
from dataclasses import asdict
from typing import Annotated

import typer

import qajax
from qajax.cli.options import (
    Checkpoint,
    DataArgument,
    ModelArgument,
    Overwrite,
    PrecisionOption,
    SkipBad,
    Threshold,
    check_outputs,
    refuse_reader_options,
)
from qajax.errors import QajaxError
from qajax.files import local_path
from qajax.outputs import write_json

log = logging.getLogger(__name__)


def predict(
    model: ModelArgument,
    data: DataArgument,
    out: Annotated[str, typer.Option(metavar="FILE", help="Answers by id, in the official format.")],
    na_probs: Annotated[str | None, typer.Option(metavar="FILE", help="Also write no-answer scores.")] = None,
    n_best: Annotated[str | None, typer.Option(metavar="FILE", help="Also write the best spans.")] = None,
    confidences: Annotated[str | None, typer.Option(metavar="FILE", help="Also write confidences.")] = None,
    threshold: Threshold = None,
    checkpoint: Checkpoint = "best",
    precision: PrecisionOption = "auto",
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
) -> None:
    """Answer every question in DATA, labelled or not. A fine-tuned GPT labels every example."""
    from qajax.data.qa.sources import read_questions
    from qajax.storage.peek import task_of

    outputs = [local_path(name) for name in (out, na_probs, n_best, confidences) if name is not None]
    check_outputs(outputs, [data], overwrite)
    if task_of(model) != "span_qa":
        refuse_reader_options(model, {"--threshold": threshold, "--na-probs": na_probs, "--n-best": n_best})
        _predict_labels(model, data, out, confidences, checkpoint, precision, skip_bad)
        return
    questions = read_questions(data, skip_bad)
    answers = qajax.Reader.load(model, checkpoint, threshold=threshold, precision=precision).predict(questions)

    check_outputs(outputs, [data], overwrite)  # Another command may have written them while the model was reading.
    write_json(local_path(out), {key: answer.answer or "" for key, answer in answers.items()})
    if na_probs:
        write_json(local_path(na_probs), {key: answer.no_answer_score for key, answer in answers.items()})
    if n_best:
        spans = {key: [asdict(span) for span in answer.candidates] for key, answer in answers.items()}
        write_json(local_path(n_best), spans)
    if confidences:
        rated = {key: {"confidence": each.confidence, "calibrated": each.calibrated} for key, each in answers.items()}
        write_json(local_path(confidences), rated)
    declined = sum(answer.answer is None for answer in answers.values())
    log.info(f"Wrote {out}: {len(answers) - declined:,} questions answered, {declined:,} declined.")


def _predict_labels(
    model: str,
    data: str,
    out: str,
    confidences: str | None,
    checkpoint: str,
    precision: PrecisionOption,
    skip_bad: bool,
) -> None:
    classifier = qajax.Classifier.load(model, checkpoint, precision=precision)
    if confidences and not classifier.has_confidence:
        raise QajaxError(f"--confidences: {model} predicts scores, which have none.")
    predictions = classifier.predict(data, skip_bad=skip_bad)
    write_json(local_path(out), {key: each.label for key, each in predictions.items()})
    if confidences:
        rated = {key: {"confidence": each.confidence, "calibrated": False} for key, each in predictions.items()}
        write_json(local_path(confidences), rated)
    log.info(f"Wrote {out}: {len(predictions):,} predictions.")
