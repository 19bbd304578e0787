"""Measures what the `finetune` recipe does to a trained reader, given only a few labelled questions.

    python -m benchmarks.quality.finetune squad --out runs/bench --squad-train TRAIN --squad-dev DEV
    python -m benchmarks.quality.finetune policy --out runs/bench --squad-train TRAIN --squad-dev DEV --policy POLICYQA

`squad` trains on 30 answerable questions, and scores 500 mixed ones. `policy` trains on 300 questions from half of
PolicyQA's documents, and scores 300 from the other half, first on their own paragraphs and then on SQuAD's.
Each seed draws other training rows. Finished runs are reused.

PolicyQA's questions are general, so another paragraph of a policy often answers one too, and an unanswerable question
made from that paragraph has a wrong label. That is why declining is measured on SQuAD's paragraphs. To see what the
added unanswerable questions do, run `policy --tuning data.min_unanswerable=0`, which uses only the first half of the
documents.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import qajax
from qajax.config import parse_overrides
from qajax.data.qa.questions import QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.data.qa.squad import in_squad_layout
from qajax.files.writing import write_json
from qajax.terminal.text import columns


def squad_job(train: QuestionSet, dev: QuestionSet) -> tuple[QuestionSet, int, QuestionSet, None]:
    """Returns the training pool, the number of questions to draw from it, and the questions to score."""
    return train.with_questions([q for q in train.questions if q.answers]), 30, sample(dev, 500, seed=0), None


def policy_job(
    policy: QuestionSet, dev: QuestionSet, tuning: bool
) -> tuple[QuestionSet, int, QuestionSet, QuestionSet]:
    """Returns what `squad_job` does, and the scored questions moved to SQuAD paragraphs, where they have no answer."""
    titles = sorted(policy.articles)
    titles = titles[: len(titles) // 2] if tuning else titles
    first_half = titles[: len(titles) // 2]
    train = policy.with_questions([q for q in policy.questions if q.article in first_half])
    rest = [q for q in policy.questions if q.article in titles and q.article not in first_half]
    scored, paragraphs = sample(policy.with_questions(rest), 300, seed=0), sorted(dev.contexts())
    draws = np.random.default_rng(0).integers(len(paragraphs), size=len(scored.questions))
    moved = [replace(q, context=paragraphs[draw], answers=()) for q, draw in zip(scored.questions, draws, strict=True)]
    return train, 300, scored, QuestionSet("questions on SQuAD's paragraphs", moved)


def saved(data: QuestionSet, path: Path) -> Path:
    """Writes the questions without the other paragraphs of their articles, as a user's own file would have them."""
    write_json(path, in_squad_layout(replace(data, articles={})))
    return path


def figures(model: Any, scored: QuestionSet, moved: QuestionSet | None) -> list[str]:
    reader = qajax.Reader.load(model)
    metrics = reader.evaluate(scored)
    if moved is None:
        values = [metrics[key] for key in ("f1", "HasAns_f1", "NoAns_f1")]
    else:
        values = [metrics["f1"], metrics["best_f1"], reader.evaluate(moved)["f1"]]
    return [f"{reader.threshold:.2f}", *(f"{value:.1f}" for value in values)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["squad", "policy"])
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--squad-train", required=True)
    parser.add_argument("--squad-dev", required=True)
    parser.add_argument("--policy")
    parser.add_argument("--model", default="deepset/tinyroberta-squad2")
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--tuning", action="store_true", help="Score only on training data, to choose settings.")
    parser.add_argument("--skip-start", action="store_true")
    options = parser.parse_intermixed_args()
    logging.basicConfig()

    dev = read_questions(options.squad_train if options.tuning else options.squad_dev)
    if options.job == "squad":
        job: Any = squad_job(read_questions(options.squad_train), dev)
        header = ["F1", "HasAns_f1", "NoAns_f1"]
    else:
        job = policy_job(read_questions(options.policy), dev, options.tuning)
        header = ["F1", "best_f1", "declined elsewhere"]
    pool, size, scored, moved = job

    rows = [["", "step kept", "minutes", "threshold", *header]]
    if not options.skip_start:
        rows.append(["start", "", "", *figures(options.model, scored, moved)])
    for seed in options.seeds:
        folder = options.out / f"{options.job}-{seed}"
        labels = saved(sample(pool, size, seed), folder.with_suffix(".json"))
        overrides = {"seed": seed, "model.pretrained": options.model, "data.train": labels}
        result = qajax.train(
            qajax.load_config("finetune", overrides | parse_overrides(options.overrides)), folder
        ).result
        steps, minutes = f"{result['best_step']} of {result['steps']}", f"{result['command_seconds'] / 60:.1f}"
        rows.append([f"seed {seed}", steps, minutes, *figures(folder, scored, moved)])
        print(columns(rows, numeric=range(1, len(rows[0]))), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
