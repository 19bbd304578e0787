"""Writes an export for transformers, with a model card that says what the format leaves out."""

import math
from pathlib import Path

import yaml

from qajax.data.tokenizers.subwords import TOKENIZER_FILE
from qajax.errors import QajaxError
from qajax.files.buckets.client import url_of
from qajax.files.checksums import checksums_of
from qajax.files.reading import local_path, read_json
from qajax.files.writing import write_json, write_text
from qajax.huggingface import writing
from qajax.kinds import kind_of
from qajax.metrics.threshold import to_json
from qajax.model import Model
from qajax.storage.manifests import SETTINGS_FILE
from qajax.storage.migrate import RETIRED_FILES, stamped
from qajax.storage.trained_on import keep_at_home

CONTENTS = (*writing.FILES, "README.md", *RETIRED_FILES, SETTINGS_FILE)

_CARD = """\
---
{metadata}---

# An extractive question-answering model

An encoder of the {family} family under a span head, exported by qajax. It quotes a span of the context, or points at
the first token to say that there is no answer.

```python
import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

folder = "."
tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForQuestionAnswering.from_pretrained(folder)
context = "The mill was built in 1841."
inputs = tokenizer("When was the mill built?", context, return_tensors="pt")
with torch.no_grad():
    output = model(**inputs)
start, end = output.start_logits[0], output.end_logits[0]

is_context = torch.tensor([part == 1 for part in inputs.sequence_ids()])
allowed = (is_context[:, None] & is_context).triu().tril({longest} - 1)
scores = (start[:, None] + end).masked_fill(~allowed, -torch.inf)
first, last = divmod(int(scores.argmax()), len(end))
no_answer_score = start[0] + end[0] - scores.max()
answer = context[inputs.token_to_chars(first).start : inputs.token_to_chars(last).end].strip()
print(answer if no_answer_score <= float("{threshold}") else None)
```

Pass on all that the tokenizer returns. Read longer contexts in windows of {max_length} tokens that overlap by
{overlap}. `{settings}` has these settings, and qajax applies them when it loads this folder.

## What the stock class leaves out

{left_out}
"""


def check_exportable(model: Model) -> None:
    if cause := kind_of(model.config).why_transformers_cannot_load(model.config.model):
        name = model.config.model.name
        raise QajaxError(f"{name}: {cause}, so it cannot be exported with --format hf. Use --format orbax.")


def left_out(model: Model) -> list[str]:
    """Returns a note on each feature of `model` that `AutoModelForQuestionAnswering` does not have."""
    weight = model.config.decoding.answerability_weight
    notes = [
        f"The answerability head, which has a weight of {weight:g} in this model's no-answer score. The spans are the "
        "same without it, but the tuned threshold no longer applies, and 0 takes its place."
        if weight
        else "The answerability head, which this model's answers and abstentions do not use.",
        "Windows, decoding and the threshold. The stock class gives logits, and never abstains by itself.",
    ]
    if model.calibrations:
        notes.append("The calibrated confidence, and any promise of precision.")
    return notes


def write(folder: Path, model: Model) -> None:
    kind, config = kind_of(model.config), model.config
    threshold = 0.0 if config.decoding.answerability_weight and model.threshold < math.inf else model.threshold
    kind.write_for_transformers(model, folder)
    settings = {
        "threshold": to_json(threshold),
        "windows": config.windows.model_dump(),
        "decoding": config.decoding.model_dump(include={"max_answer_length", "n_best"}),
        "can_answer": model.can_answer,
        **keep_at_home(kind.training_paragraphs(model, whole_file=True)),
        "sha256": checksums_of(folder, [writing.FILES[0], TOKENIZER_FILE]),
    }
    write_json(folder / SETTINGS_FILE, stamped(settings))

    metadata = {"library_name": "transformers", "pipeline_tag": "question-answering"}
    # A path on this machine would mean nothing to a colleague, and the Hub would refuse the card.
    if (name := config.model.pretrained) and config.revision and not url_of(name) and not local_path(name).exists():
        metadata["base_model"] = name
    card = _CARD.format(
        metadata=yaml.safe_dump(metadata),
        family=read_json(folder / "config.json")["model_type"],
        longest=config.decoding.max_answer_length,
        threshold=threshold,
        settings=SETTINGS_FILE,
        left_out="\n".join(f"- {note}" for note in left_out(model)),
        **config.windows.model_dump(),
    )
    write_text(folder / "README.md", card)
