"""Learns the fields that most of PolicyQA's privacy policies have.

    python -m benchmarks.quality.policy_tables policyqa/test.json [--by question]

A field is one of the categories that the policies were annotated with, such as the purposes of collecting data, and is
asked by that category's commonest question. `--by question` makes each question a field. PolicyQA gives an annotation
only one of its category's many questions, so most right quotes then count as wrong.

The fields are chosen by their counts alone, and have no type. The figures are those that `qajax learn` reports, on
documents that were left out. PolicyQA asks only what a policy answers, so no cell is labelled absent.
"""

import argparse
import json
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import qajax
from qajax.files.reading import read_json
from qajax.inference.reader import DEFAULT_MODEL
from qajax.terminal.text import columns


def relabel(data: dict[str, Any], by: str, count: int) -> dict[str, str]:
    """Returns the commonest fields' questions, and gives each of their annotations in `data` its field's question."""
    annotations, policies = defaultdict(list), defaultdict(set)
    for policy in data["data"]:
        for each in (each for paragraph in policy["paragraphs"] for each in paragraph["qas"]):
            name = each["question"] if by == "question" else ": ".join(each["type"].split("|||")[:2])
            annotations[name].append(each)
            policies[name].add(policy["title"])
    names = sorted(annotations, key=lambda name: (-len(policies[name]), -len(annotations[name])))[:count]
    fields = {name: statistics.mode(each["question"] for each in annotations[name]) for name in names}
    for name, own in annotations.items():
        for each in own:
            each["question"] = fields.get(name, name)
    return fields


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--by", choices=("category", "question"), default="category")
    parser.add_argument("--fields", type=int, default=6)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    asked = relabel(data := read_json(options.data), options.by, options.fields)
    with tempfile.TemporaryDirectory() as folder:
        (labels := Path(folder, "labels.json")).write_text(json.dumps(data))
        fields = qajax.learn(labels, asked, model=options.model).report["fields"]
    f1 = {name: [each[way]["f1"] for way in ("untrained", "learned")] for name, each in fields.items()}
    rows = [(name, str(each["documents"]), *f1[name], each["keeps"]) for name, each in fields.items()]
    rows.append(("mean", "", *map(statistics.mean, zip(*f1.values(), strict=True)), ""))
    shown = [[each if isinstance(each, str) else f"{each:.1f}" for each in row] for row in rows]
    print(columns([("field", "documents", "untrained F1", "learned F1", "keeps"), *shown], numeric=(1, 2, 3)))


if __name__ == "__main__":
    main()
