"""Writes a run's or a study's report as one self-contained HTML page, with its tables as Markdown and CSV."""

import base64
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from qajax.data.splits import describe_size
from qajax.errors import QajaxError
from qajax.files.reading import PathLike
from qajax.files.spreadsheets import as_csv
from qajax.files.store import Store, open_store
from qajax.storage.manifests import EXPORT_MANIFEST, read_calibrations
from qajax.storage.report_files import MARKDOWN, PAGE, SHEET, write_report
from qajax.studies import breakdown, summary
from qajax.studies.comparison import compare_records
from qajax.studies.plots import Lines, confidence_plots, plots
from qajax.studies.records import JsonObject, Records, read_folder
from qajax.studies.study import StudyManifest
from qajax.studies.tables import as_markdown, markdown_text
from qajax.terminal.text import printable

_MISTAKES_OF_A_KIND = 3


def report(
    source: PathLike, *, baseline: str | None = None, target_f1: float | None = None, overwrite: bool = False
) -> Path:
    """Writes `report.html`, `report.md` and `report.csv` into a run's or a study's folder, and returns the first.

    A calibrated export gets only `report.html`. An earlier report is replaced, but a file that you have edited or
    written only with `overwrite`. `baseline` and `target_f1` are as for `compare`.
    """
    folder = open_store(source)
    if (folder / EXPORT_MANIFEST).is_file():
        write_report(folder, {PAGE: _calibration_page(folder)}, overwrite)
        return (folder / PAGE).address

    records = read_folder(source)
    comparison = compare_records(records, baseline, target_f1)
    tables, listings = summary.tables(comparison), summary.change_listings(comparison)
    verdicts, flags = [*comparison.verdicts.values(), *summary.unlisted(comparison)], summary.flags(comparison)
    outline, settings = records.outline, _settings(records)
    html = _template().render(
        name=records.name,
        outline=outline,
        settings=settings,
        verdicts=verdicts,
        flags=flags,
        tables=tables,
        tables_above_plots=2 + bool(summary.change_counts(comparison).rows),
        listings=listings,
        plots=plots(records),
        has_bands=any(len(runs) > 1 for runs in records.runs.values()),
        breakdowns=[
            breakdown.f1_by(records, "By answerability", breakdown.answerability),
            breakdown.f1_by(records, "By question type", breakdown.question_type),
        ],
        mistakes=_mistakes(records),
    )
    words = [outline.description, outline.paper and f"The paper: {outline.paper}", *settings, *verdicts, *flags]
    parts = [f"# {markdown_text(records.name)}", *map(markdown_text, filter(None, words))]
    parts += map(as_markdown, tables + listings)
    scores = summary.scores(comparison)
    texts = {MARKDOWN: "\n\n".join(parts) + "\n", SHEET: as_csv([scores.header, *scores.rows]), PAGE: html}
    write_report(folder, texts, overwrite)
    return (folder / PAGE).address


def _calibration_page(export: Store) -> str:
    if not (fitted := read_calibrations(export)):
        raise QajaxError(
            f"{export}: is an export with no calibration, so there is nothing to report. See `qajax calibrate`."
        )
    reliable: Lines = {f"{level} level": [each.reliability] for level, each in fitted.items()}
    risky: Lines = {f"{level} level": [each.risk_coverage] for level, each in fitted.items()}
    return _template().render(
        name=Path(export.full_name()).name,
        outline=StudyManifest(),
        verdicts=[" ".join(each.describe()) for each in fitted.values()],
        plots=confidence_plots(reliable, risky, "On the data that the confidence was fitted to."),
        has_bands=False,
        tables_above_plots=0,
        **{part: [] for part in ("settings", "flags", "tables", "listings", "breakdowns", "mistakes")},
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        # Windows line ends are converted first, or `printable` would escape them as control characters.
        finalize=lambda value: printable(value.replace("\r\n", "\n")) if type(value) is str else value,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.from_string(resources.files(__package__).joinpath("report.html.jinja").read_text("utf-8"))


def _hardware_in_words(hardware: JsonObject) -> str:
    if hardware["platform"] != "cpu":
        return f"{hardware['devices']} x {hardware['device']}"
    return f"{hardware['cpu_cores']} core{'s' * (hardware['cpu_cores'] != 1)} of {hardware['cpu']}"


def _settings(records: Records) -> list[str]:
    """Returns a sentence for each distinct combination of model, data and hardware that the runs used."""
    variants: dict[str, dict[str, None]] = {}
    for name in records.runs:
        for result in (run.result for run in records.runs[name].values() if run.result):
            data, hardware = result["data"], _hardware_in_words(result["hardware"])
            scored = data.get("eval") or data["holdout"]
            sentence = (
                f"{result['model']}, trained for {result['steps']:,} steps of {result['batch_size']} on "
                f"{describe_size(data['train'])} from {Path(data['train']['source']).name}, and scored on "
                f"{describe_size(scored)} from {Path(scored['source']).name}; {hardware}, {result['precision']}."
            )
            variants.setdefault(sentence, {})[name] = None
    if len(variants) == 1:
        return list(variants)
    return [f"{', '.join(names)}: {sentence}" for sentence, names in variants.items()]


def _mistakes(records: Records) -> list[dict[str, Any]]:
    """Returns the worst mistakes of each variant's first finished seed."""
    sections = []
    for name in records.runs:
        for seed, run in list(records.finished(name).items())[:1]:
            if found := breakdown.worst_mistakes(run.predictions, _MISTAKES_OF_A_KIND):
                sections.append({"variant": name, "seed": seed, "mistakes": found})
    return sections
