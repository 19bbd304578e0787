"""The `qajax predict` command, which writes a model's answers or labels for a data file."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Annotated, Any

import typer

import qajax
from qajax.cli import options
from qajax.errors import QajaxError
from qajax.files.reading import local_path
from qajax.files.writing import write_json

log = logging.getLogger(__name__)


# What each output file holds for one of a reader's answers, and for one of a classifier's predictions.
_ANSWER_FILES: dict[str, Callable[[Any], Any]] = {
    "answers": lambda answer: answer.answer or "",
    "na_probs": lambda answer: answer.no_answer_score,
    "n_best": lambda answer: [asdict(span) for span in answer.candidates],
    "confidences": lambda answer: {"confidence": answer.confidence, "calibrated": answer.calibrated},
}
_LABEL_FILES: dict[str, Callable[[Any], Any]] = {
    "answers": lambda prediction: prediction.label,
    "confidences": lambda prediction: {"confidence": prediction.confidence, "calibrated": False},
}


def predict(
    model: options.ModelArgument,
    data: options.DataArgument,
    out: Annotated[str, typer.Option(metavar="FILE", help="Answers by id, in the official format.")],
    na_probs: Annotated[str | None, typer.Option(metavar="FILE", help="Also write no-answer scores.")] = None,
    n_best: Annotated[str | None, typer.Option(metavar="FILE", help="Also write the best spans.")] = None,
    confidences: Annotated[str | None, typer.Option(metavar="FILE", help="Also write confidences.")] = None,
    threshold: options.Threshold = None,
    others: options.With = None,
    checkpoint: options.Checkpoint = "best",
    precision: options.PrecisionOption = "auto",
    fast: options.Fast = False,
    skip_bad: options.SkipBad = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Answer every question in DATA, labelled or not. A fine-tuned GPT labels every example."""
    from qajax.data.qa.sources import read_questions
    from qajax.storage.peek import task_of

    names = {"answers": out, "na_probs": na_probs, "n_best": n_best, "confidences": confidences}
    outputs = {content: local_path(name) for content, name in names.items() if name is not None}
    options.check_outputs([*outputs.values()], [data], overwrite)
    predictions: Mapping[str, Any]
    if task_of(model) == "span_qa":
        questions = read_questions(data, skip_bad)
        models = [model, *(others or [])]
        reader = qajax.Reader.load(models, checkpoint, threshold=threshold, precision=precision, fast=fast)
        answers = reader.predict(questions)
        declined = sum(answer.answer is None for answer in answers.values())
        # The official format has no place for a reason.
        for reason, count in Counter(filter(None, (answer.reason for answer in answers.values()))).most_common(3):
            log.warning(f"{count:,} of the questions: {reason}")
        predictions, contents = answers, _ANSWER_FILES
        summary = f"{len(answers) - declined:,} questions answered, {declined:,} declined"
    else:
        options.refuse_reader_options(
            model,
            {
                "--with": others or None,
                "--threshold": threshold,
                "--na-probs": na_probs,
                "--n-best": n_best,
                "--fast": fast or None,
            },
        )
        classifier = qajax.Classifier.load(model, checkpoint, precision=precision)
        if confidences and not classifier.has_confidence:
            raise QajaxError(f"--confidences: {model} predicts scores, which have none.")
        predictions, contents = classifier.predict(data, skip_bad=skip_bad), _LABEL_FILES
        summary = f"{len(predictions):,} predictions"

    # Another command may have written these files while the model was reading.
    options.check_outputs([*outputs.values()], [data], overwrite)
    for content, path in outputs.items():
        write_json(path, {key: contents[content](each) for key, each in predictions.items()})
    log.info(f"Wrote {out}: {summary}.")
