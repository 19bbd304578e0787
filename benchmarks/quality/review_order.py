"""Measures how quickly a table improves as a simulated reviewer corrects its cells, in several orders.

    python -m benchmarks.quality.review_order CUAD WORK --plot curve.svg

CUAD is as for `benchmarks.quality.tables`. A table of its training contracts is filled without labels. The reviewer
sets each offered cell to its labels, and makes no mistakes. After every 60 reviews, `learn` is given all the reviewed
cells, and the unreviewed cells of each field that had enough labels are filled again.

The cell F1 of the whole table is taken after each review, and after any learning that follows it. An order reaches 90
at the first count of reviews at which that F1 is 90 or more.

The orders are `ours`, which is `review_order` called anew after each review, `cells` at random, and whole `rows` at
random. `no-learning` is ours without any learning. The order was tuned on the first 289 contracts, and the default
table is of the other 100. WORK keeps each learned table and each reading, so a run goes on where it stopped.
"""

import argparse
import json
import random
import sqlite3
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from unittest.mock import patch

import qajax
from benchmarks.plots import save_plot
from benchmarks.quality.tables import write_labels
from qajax.data.qa.questions import Question
from qajax.documents.document import Document
from qajax.extraction.cells import Cell, Value
from qajax.extraction.fields import read_fields
from qajax.extraction.finding.sentences import Sentences
from qajax.extraction.finding.unlearned import Search
from qajax.extraction.labelled import FEWEST_DOCUMENTS
from qajax.extraction.labels import read_labels
from qajax.extraction.learning.learn import Lesson
from qajax.extraction.reviewing.order import review_order
from qajax.extraction.scoring import score_cells
from qajax.extraction.tables import Entry, read_table, write_table
from qajax.files.checksums import digest_of
from qajax.inference.reader import DEFAULT_MODEL
from qajax.runtime.memory import keep_freed_memory
from qajax.tasks.span_qa.prediction import Prediction, Predictor, Span
from qajax.terminal.text import columns

TARGET = 90
_LABELS = {"ours": "Our order", "no-learning": "Our order, no learning", "cells": "Random cells", "rows": "Random rows"}

Order = Callable[[Sequence[Entry]], Iterable[Entry]]


class Run(NamedTuple):
    f1: list[float]
    """The F1 of the whole table after each count of reviews, from none."""
    lessons: dict[int, tuple[float, float]]
    """By the count of reviews, the learned fields' mean F1 as `learn` reports it, and on their unreviewed cells."""

    @property
    def reviews_needed(self) -> int | None:
        return next((count for count, f1 in enumerate(self.f1) if f1 >= TARGET), None)

    @property
    def stays_from(self) -> int | None:
        """The count of reviews from which the F1 never falls below the target again, as it may after learning."""
        count = max((count + 1 for count, f1 in enumerate(self.f1) if f1 < TARGET), default=0)
        return count if count < len(self.f1) else None


class Remembering:
    """A predictor that reads no batch twice. A score depends on its batch, so the whole batch is the key."""

    def __init__(self, predictor: Predictor, memory: sqlite3.Connection) -> None:
        self._predictor, self._memory, self.abstains = predictor, memory, predictor.abstains
        memory.execute("PRAGMA synchronous = OFF")
        memory.execute("CREATE TABLE IF NOT EXISTS readings (key TEXT PRIMARY KEY, predictions TEXT)")

    def predict(self, questions: Sequence[Question], source: str, n_best: int | None = None) -> list[Prediction]:
        key = digest_of([n_best, [(each.text, each.context) for each in questions]])
        if not (row := self._memory.execute("SELECT predictions FROM readings WHERE key = ?", [key]).fetchone()):
            read = self._predictor.predict(questions, source, n_best)
            row = [json.dumps([([(s.start, s.end, s.score) for s in one.spans], one.no_answer_score) for one in read])]
            self._memory.execute("INSERT OR IGNORE INTO readings VALUES (?, ?)", [key, *row])
        return [
            Prediction(tuple(Span(asked.context[start:end], start, end, score) for start, end, score in spans), doubt)
            for asked, (spans, doubt) in zip(questions, json.loads(row[0]), strict=True)
        ]


class Simulation:
    """A table of contracts with their labels. `stack` undoes the caches that it puts into qajax."""

    def __init__(self, options: argparse.Namespace, stack: ExitStack) -> None:
        self.fields, self._model = read_fields(options.fields), options.model
        count, self._stack = options.skip + options.contracts, stack
        if not (labels := options.work / f"train-{count}.csv").exists():
            labels = write_labels(options, "train", count)
        labelled = read_labels(labels, self.fields)[options.skip :]
        self._labelled = {str(Path(str(each.document.source)).resolve()): each for each in labelled}
        self._folder = options.work / digest_of([options.model, [*map(repr, self.fields)]])[:16]
        self._folder.mkdir(exist_ok=True)
        self._extractor, self._counts = cache(self._load), cache(self._judged)
        if not (table := self._folder / f"table-{options.skip}-{count}.jsonl").exists():
            qajax.extract(self.fields, [*map(Path, self._labelled)], model=self._extractor(), out=table)
        self.start = read_table(table) or []

    def run(self, order: Order, reviews: int, learn_every: int | None) -> Run:
        table = {entry.key: entry for entry in self.start}
        counts = sum(map(self._counts, table.values()), Counter[str]())
        run = Run([_f1(counts)], {})
        for done in range(1, min(reviews, len(table)) + 1):
            offered = next(iter(order([*table.values()])))
            table[offered.key] = self._reviewed(offered)
            counts = counts + self._counts(table[offered.key]) - self._counts(offered)
            if learn_every and done % learn_every == 0 and (learned := self._learned([*table.values()])):
                table |= {entry.key: entry for entry in learned[0] if not entry.cell.reviewed}
                counts = sum(map(self._counts, table.values()), Counter[str]())
                if compared := self._compared(*learned):
                    run.lessons[done] = compared
            run.f1.append(_f1(counts))
        return run

    def _reviewed(self, entry: Entry) -> Entry:
        document, spans = self._labelled[entry.source]
        if spans[entry.field.name] == tuple(value.span for value in entry.cell.values):
            return entry.confirmed()
        return entry.corrected([Value(document.text[slice(*span)], *span, None, 1) for span in spans[entry.field.name]])

    def _learned(self, entries: Sequence[Entry]) -> tuple[list[Entry], dict[str, Any]] | None:
        """Returns the table after learning, and the scores of its fields, or None if no field has enough labels."""
        reviewed = [entry for entry in entries if entry.cell.reviewed]
        present = Counter(entry.field for entry in reviewed if entry.cell.status == "found")
        if max(present.values(), default=0) < FEWEST_DOCUMENTS:
            return None
        # A field that has enough labels never loses them, so the result depends only on which cells are reviewed.
        name = digest_of([(entry.key, entry.cell.reviewed) for entry in entries])[:16]
        table, report = self._folder / f"{name}.jsonl", self._folder / f"{name}.json"
        if not report.exists():
            with TemporaryDirectory() as folder:
                write_table([entry.cell for entry in reviewed], self.fields, labels := Path(folder, "labels.jsonl"))
                lesson = qajax.learn(labels, self.fields, model=self._extractor())
            write_table(self._refilled(entries, lesson), self.fields, table)
            report.write_text(json.dumps(lesson.report["fields"]))
        return read_table(table) or [], json.loads(report.read_text())

    def _refilled(self, entries: Sequence[Entry], lesson: Lesson) -> Iterator[Cell]:
        for source in dict.fromkeys(entry.source for entry in entries):
            row = [entry for entry in entries if entry.source == source]
            due = [e.field for e in row if not e.cell.reviewed and lesson.report["fields"][e.field.name]["learned"]]
            cells = lesson.extractor.cells(due, self._labelled[source].document) if due else ()
            fresh = {cell.field: replace(cell, source=source) for cell in cells}
            yield from (fresh.get(entry.field.name, entry.cell) for entry in row)

    def _compared(self, entries: Sequence[Entry], report: Mapping[str, Any]) -> tuple[float, float] | None:
        counts = {name: Counter[str]() for name, scores in report.items() if scores["learned"]}
        for entry in entries:
            if not entry.cell.reviewed and entry.field.name in counts:
                counts[entry.field.name] += self._counts(entry)
        pairs = [(report[name][report[name]["keeps"]]["f1"], _f1(each)) for name, each in counts.items() if each]
        return (statistics.mean(one for one, _ in pairs), statistics.mean(one for _, one in pairs)) if pairs else None

    def _judged(self, entry: Entry) -> Counter[str]:
        """Returns what a cell adds to the table's F1. Scoring all of the table after each review would be slow."""
        labelled = self._labelled[entry.source]
        is_right = score_cells([labelled], [{entry.field.name: entry.cell}], [entry.field])["cell_f1"] == 100
        is_present = bool(labelled.spans[entry.field.name])
        return Counter(right=int(is_right), found=int(entry.cell.status == "found"), present=int(is_present))

    def _load(self) -> qajax.Extractor:
        """Loads the reader, and spares it and the learning all work on a document that they have done before."""
        extractor, enter = qajax.Extractor.load(self._model), self._stack.enter_context
        memory = enter(closing(sqlite3.connect(self._folder / "readings.db", timeout=60, isolation_level=None)))
        enter(patch.object(extractor.reader, "predictor", Remembering(extractor.reader.predictor, memory)))
        of_text, search = cache(lambda text: Sentences(Document(text))), cache(Search)
        enter(patch.object(Sentences, "features", cache(Sentences.features)))
        for module in ("qajax.extraction.extractor", "qajax.extraction.learning.learn"):
            enter(patch(f"{module}.Sentences", lambda document: of_text(document.text)))
            enter(patch(f"{module}.Search", search))
        return extractor


def _f1(counts: Counter[str]) -> float:
    return 200 * counts["right"] / max(counts["found"] + counts["present"], 1)


def at_random(entries: Sequence[Entry], seed: int, whole_rows: bool) -> Order:
    units = [*dict.fromkeys(entry.source if whole_rows else entry.key for entry in entries)]
    random.Random(seed).shuffle(units)
    turn = {unit: at for at, unit in enumerate(units)}
    return lambda table: sorted(
        (entry for entry in table if not entry.cell.reviewed),
        key=lambda entry: turn[entry.source if whole_rows else entry.key],
    )


def runs_of(simulation: Simulation, name: str, options: argparse.Namespace) -> list[Run]:
    orders: list[Order] = [review_order]
    if name in ("cells", "rows"):
        seeds = options.seeds if name == "cells" else options.seeds[:1]
        orders = [at_random(simulation.start, seed, name == "rows") for seed in seeds]
    learn_every = None if name == "no-learning" else options.learn_every
    return [simulation.run(order, options.reviews, learn_every) for order in orders]


def plot(results: Mapping[str, Sequence[Run]], path: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure(figsize=(6.4, 3.6), layout="constrained")).subplots()
    styles = {"ours": ("C0", "-", 2), "no-learning": ("C0", ":", 1.5), "cells": ("C1", "-", 1), "rows": ("C2", "--", 1)}
    for name, runs in results.items():
        color, line, width = styles[name]
        for at, run in enumerate(runs):
            axes.plot(run.f1, line, color=color, linewidth=width, label=None if at else _LABELS[name])
    axes.axhline(TARGET, color="black", linewidth=0.6)
    axes.set(xlabel="Cells reviewed", ylabel="Cell F1 of the whole table", ylim=(None, 100))
    axes.margins(x=0)
    axes.legend(loc="lower right", frameon=False)
    save_plot(figure, path)


def summary(results: Mapping[str, Sequence[Run]], learn_every: int) -> str:
    named = [(name, run) for name, runs in results.items() for run in runs]
    counts = range(0, len(named[0][1].f1), learn_every)
    rows = [("", f"reviews to {TARGET}", "stays from", *(f"F1 at {count}" for count in counts))]
    for name, run in named:
        needed = ("-" if count is None else str(count) for count in (run.reviews_needed, run.stays_from))
        rows.append((name, *needed, *(f"{run.f1[at]:.1f}" for at in counts)))
    lessons = [("F1 left out / unreviewed", *(f"at {count}" for count in counts[1:]))]
    lessons += [
        (name, *("{:.1f} / {:.1f}".format(*run.lessons[at]) if at in run.lessons else "-" for at in counts[1:]))
        for name, run in named
        if run.lessons
    ]
    return "\n\n".join(columns(each, numeric=range(1, len(each[0]))) for each in (rows, lessons))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cuad", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--orders", nargs="+", choices=_LABELS, default=[*_LABELS])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="of `cells`; `rows` takes the first")
    parser.add_argument("--skip", type=int, default=289, help="how many training contracts come before the table's")
    parser.add_argument("--contracts", type=int, default=100)
    parser.add_argument("--reviews", type=int, default=480)
    parser.add_argument("--learn-every", type=int, default=60)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    options.fields = options.cuad / "fields.csv"
    keep_freed_memory()
    with ExitStack() as stack:
        simulation = Simulation(options, stack)
        results = {name: runs_of(simulation, name, options) for name in options.orders}
    print(summary(results, options.learn_every))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
