"""Learns the questions that most of a data set's documents answer, such as PolicyQA's privacy policies.

    python -m benchmarks.quality.policy_tables policyqa/test.json --fields 6

The fields are chosen by that count alone, and have no type. The figures are those that `qajax learn` reports, on
documents that were left out. PolicyQA asks only what a policy answers, so no cell is labelled absent.
"""

import argparse
import statistics
from collections import Counter

import qajax
from qajax.data.qa.sources import read_questions
from qajax.inference.reader import DEFAULT_MODEL
from qajax.terminal.text import columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--fields", type=int, default=6)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    options = parser.parse_args()
    asked = sorted({(each.text, each.title) for each in read_questions(options.data).questions})
    questions = [text for text, _ in Counter(text for text, _ in asked).most_common(options.fields)]
    fields = qajax.learn(options.data, {text: text for text in questions}, model=options.model).report["fields"]
    f1 = {name: [each[way]["f1"] for way in ("untrained", "learned")] for name, each in fields.items()}
    rows = [(name, str(each["documents"]), *f1[name], each["keeps"]) for name, each in fields.items()]
    rows.append(("mean", "", *map(statistics.mean, zip(*f1.values(), strict=True)), ""))
    shown = [[each if isinstance(each, str) else f"{each:.1f}" for each in row] for row in rows]
    print(columns([("field", "documents", "untrained F1", "learned F1", "keeps"), *shown], numeric=(1, 2, 3)))


if __name__ == "__main__":
    main()
