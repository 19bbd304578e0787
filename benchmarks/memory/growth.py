"""Measures how time and memory grow with the input: a data set at 1 and 10 times its size, a document of 1 and 10 MB.

Each command runs in a process of its own. The times are CPU times, which other jobs disturb least.
"""

import argparse
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from qajax.data.qa.questions import Question, QuestionSet
from qajax.data.qa.sources import read_questions
from qajax.data.qa.squad import in_squad_layout
from qajax.files.writing import write_json


def measure(label: str, *arguments: object) -> None:
    command = [sys.executable, "-m", "benchmarks.memory.peak_memory", *map(str, arguments)]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(f"{label}: {printed.splitlines()[-1]}", flush=True)


def repeated(data: QuestionSet, copies: int) -> QuestionSet:
    """Returns `data` repeated `copies` times. Each copy's texts are numbered, since equal texts are tokenized once."""
    questions = [
        Question(f"{q.id}-{n}", f"{q.text} {n}", f"{q.context} {n}", q.answers, f"{q.title} {n}", f"{q.title} {n}")
        for n in range(copies)
        for q in data.questions
    ]
    return replace(data, questions=questions, articles={})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--recipe", default="albert-squad2")
    parser.add_argument("--reader", default="deepset/roberta-base-squad2")
    options = parser.parse_args()
    data = read_questions(options.data)
    text = "\n\n".join(sorted(data.contexts()))
    with tempfile.TemporaryDirectory() as folder:
        questions, document = Path(folder, "data.json"), Path(folder, "document.txt")
        for copies in (1, 10):
            write_json(questions, in_squad_layout(repeated(data, copies)))
            label = f"planning a run on {copies * len(data.questions):,} questions"
            measure(label, "train", options.recipe, "--dry-run", f"data.train={questions}", "data.eval=null")
        for megabytes in (1, 1, 10):  # The first fills the compilation cache.
            document.write_text((text * (1 + 10**7 // len(text)))[: megabytes * 10**6], encoding="utf-8")
            measure(f"asking {megabytes} MB", "ask", data.questions[0].text, document, "--model", options.reader)


if __name__ == "__main__":
    main()
