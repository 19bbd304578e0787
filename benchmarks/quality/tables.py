"""Measures `extract` on CUAD's test contracts, after `learn` on more and more of its training contracts.

    python -m benchmarks.quality.tables CUAD WORK --labelled 0 20 389 --plot curve.svg

CUAD is a folder with `fields.csv`, `train.jsonl.gz` and `test.jsonl.gz`. A line of those has a contract's `name`, its
`text`, and its `clauses` by field. The contracts are written into WORK as text files, with rows of quotes as labels.
The commands then run as a user would type them, and their times include starting and loading. A count that WORK
already has a result for is not run again.

`--speed N` instead times N test contracts in one warm process, in turn by `Reader.ask` with every question, and by
`Extractor` after each count of labels. `--pdf` instead extracts from the test contracts that CUAD's `pdf/` has, and
from their text files, and scores both against the labels of the text. `--beside MODEL...` instead extracts without
labels, from each test contract with `--model` and with each of these in turn, and gives their times and scores.
"""

import argparse
import csv
import gzip
import json
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import qajax
from benchmarks.plots import save_plot
from qajax.extraction.fields import read_fields
from qajax.extraction.labels import read_labels
from qajax.extraction.scoring import score_cells
from qajax.inference.reader import DEFAULT_MODEL
from qajax.runtime.memory import keep_freed_memory
from qajax.terminal.text import columns

_SHOWN = ("cell_f1", "clause_f1", "aupr", "no_review_share", "no_review_precision", "learn_seconds", "extract_seconds")


def write_labels(options: argparse.Namespace, split: str, count: int | None = None) -> Path:
    """Writes a split's first contracts and their labels, and returns the file of labels."""
    with gzip.open(options.cuad / f"{split}.jsonl.gz", "rt", encoding="utf-8") as file:
        contracts = [*map(json.loads, file)][:count]
    (options.work / split).mkdir(parents=True, exist_ok=True)
    rows, fields = [("document", "field", "quote")], read_fields(options.fields)
    for contract in contracts:
        (options.work / (name := f"{split}/{contract['name']}.txt")).write_text(contract["text"], encoding="utf-8")
        for field in fields:
            quotes = [clause["text"] for clause in contract["clauses"][field.name]]
            rows += [(name, field.name, quote) for quote in quotes or [""]]
    with (labels := options.work / f"{split}-{len(contracts)}.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return labels


def seconds_of(*arguments: object) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "qajax", *map(str, arguments)], check=True, stdout=sys.__stderr__)
    return time.perf_counter() - start


def result_for(options: argparse.Namespace, count: int) -> dict[str, Any]:
    if not (saved := options.work / f"result-{count}.json").exists():
        model, table, times = options.model, options.work / f"table-{count}.jsonl", {}
        if count:
            labels, model = write_labels(options, "train", count), options.work / f"learned-{count}"
            flags = "--fields", options.fields, "--model", options.model, "--precision", 0.9, "--overwrite"
            times["learn_seconds"] = seconds_of("learn", labels, "--out", model, *flags)
        labels, output = write_labels(options, "test"), ("--out", table, "--overwrite")
        times["extract_seconds"] = seconds_of(
            "extract", options.fields, options.work / "test", "--model", model, *output
        )
        saved.write_text(json.dumps(qajax.score_table(labels, table) | times))
    return json.loads(saved.read_text())


def extractor_for(options: argparse.Namespace, count: int) -> qajax.Extractor:
    return qajax.Extractor.load(options.work / f"learned-{count}" if count else options.model)


def pdf_table(options: argparse.Namespace) -> str:
    fields, pdfs = read_fields(options.fields), {each.stem: each for each in (options.cuad / "pdf").glob("*.pdf")}
    labelled = {
        Path(str(each.document.source)).stem: each for each in read_labels(write_labels(options, "test"), fields)
    }
    names, rows = sorted(labelled.keys() & pdfs.keys()), []
    for count in options.labelled:
        extractor = extractor_for(options, count)
        for kind, folder in (("pdf", options.cuad / "pdf"), ("txt", options.work / "test")):
            tables = (qajax.extract(fields, folder / f"{name}.{kind}", model=extractor) for name in names)
            cells = [{cell.field: cell for cell in each} for each in tables]
            scores = score_cells([labelled[name] for name in names], cells, fields)
            rows.append((str(count), kind, str(len(names)), *(f"{scores[key]:.1f}" for key in _SHOWN[:2])))
    return columns([("labelled", "files", "count", *_SHOWN[:2]), *rows], numeric=(0, 2, 3, 4))


def speed_table(options: argparse.Namespace) -> str:
    reader, fields = qajax.Reader.load(options.model), read_fields(options.fields)
    ways: dict[str, Callable[[Path], object]] = {"ask": partial(reader.ask, [each.question for each in fields])}
    for count in options.labelled:
        ways[f"{count} labelled"] = partial(
            qajax.extract, fields, model=extractor_for(options, count).with_reader(reader)
        )
    reader.warm_up(batches=False)
    seconds = dict.fromkeys(ways, 0.0)
    for number, path in enumerate(sorted((options.work / "test").iterdir())[: options.speed + 1]):
        for name, way in ways.items():
            start = time.perf_counter()
            way(path)
            seconds[name] += (time.perf_counter() - start) * (number > 0)  # The first contract pays for imports.
    rows = [(name, f"{each / options.speed:.2f}", f"{seconds['ask'] / each:.1f}") for name, each in seconds.items()]
    return columns([("", "seconds a contract", "times as fast"), *rows], numeric=(1, 2))


def readers_table(options: argparse.Namespace) -> str:
    fields = read_fields(options.fields)
    labelled = read_labels(write_labels(options, "test"), fields)
    extractors = {name: qajax.Extractor.load(name) for name in (options.model, *options.beside)}
    seconds, cells = dict.fromkeys(extractors, 0.0), {name: list[Any]() for name in extractors}
    for extractor in extractors.values():
        extractor.reader.warm_up(batches=False)
    for contract in labelled:
        for name, extractor in extractors.items():
            start = time.perf_counter()
            cells[name].append({cell.field: cell for cell in extractor.cells(fields, contract.document)})
            seconds[name] += time.perf_counter() - start
    rows = []
    for name, each in seconds.items():
        scores = score_cells(labelled, cells[name], fields)
        speed = f"{each / len(labelled):.2f}", f"{seconds[options.model] / each:.2f}"
        rows.append((name, *speed, *(f"{scores[key]:.1f}" for key in _SHOWN[:2])))
    return columns([("", "seconds a contract", "times as fast", *_SHOWN[:2]), *rows], numeric=(1, 2, 3, 4))


def plot(results: Mapping[int, Mapping[str, Any]], path: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure(figsize=(6.4, 3.6), layout="constrained")).subplots()
    for key, label in (("cell_f1", "Cell F1"), ("clause_f1", "Clause F1")):
        axes.plot([*results], [each[key] for each in results.values()], marker="o", label=label)
    axes.set_xscale("symlog", linthresh=5, linscale=0.4)
    axes.set_xticks([*results], [*map(str, results)], minor=False)
    axes.set(xlabel="Labelled documents", ylabel="F1 on the test documents", xlim=(-0.5, None), ylim=(0, 100))
    axes.minorticks_off()
    axes.legend(loc="lower right", frameon=False)
    save_plot(figure, path)


def _row(count: int, result: Mapping[str, Any]) -> Sequence[str]:
    return [str(count), *("-" if result.get(key) is None else f"{result[key]:.1f}" for key in _SHOWN)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cuad", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--labelled", type=int, nargs="+", default=[0, 5, 10, 20, 50, 100, 200, 389])
    parser.add_argument("--fields", type=Path, help="other fields of CUAD's, such as other_fields.csv beside this file")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--speed", type=int, metavar="N")
    parser.add_argument("--pdf", action="store_true")
    parser.add_argument("--beside", nargs="+", metavar="MODEL")
    options = parser.parse_args()
    options.fields = options.fields or options.cuad / "fields.csv"
    keep_freed_memory()
    if options.beside:
        print(readers_table(options))
        return
    results = {count: result_for(options, count) for count in options.labelled}
    rows = [("labelled", *_SHOWN), *(_row(*each) for each in results.items())]
    instead = speed_table if options.speed else pdf_table if options.pdf else None
    print(instead(options) if instead else columns(rows, numeric=range(len(rows[0]))))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
