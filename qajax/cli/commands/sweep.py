"""The `qajax sweep` and `qajax report` commands, which run a study and write a report."""

import logging
import re
from typing import Annotated

import typer

import qajax
from qajax.cli import printing
from qajax.cli.options import Json, Overrides, Overwrite
from qajax.errors import QajaxError, first_few
from qajax.terminal.text import columns

log = logging.getLogger(__name__)


_SOME_RUNS_FAILED = 1


def sweep(
    study: Annotated[str, typer.Argument(metavar="STUDY", help="A YAML file or a shipped study's name.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="The study's folder.")],
    overrides: Overrides = None,
    seeds: Annotated[str | None, typer.Option(metavar="0,1,2", help="In place of the study's own.")] = None,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Only share I of N of the runs, counted from 0.")] = "0/1",
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check every variant's inputs, and list the runs.")
    ] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train a study's variants with each seed, and compare them. The same command again does what is left."""
    if not re.fullmatch(r"[0-9]{1,9}/[0-9]{1,9}", shard):
        raise QajaxError(f"--shard {shard}: is written I/N, as in 0/4 for the first of four machines.")
    if seeds is not None and not re.fullmatch(r"[0-9]{1,10}(, ?[0-9]{1,10})*", seeds):
        raise QajaxError(f"--seeds {seeds}: is a list of whole numbers, as in 0,1,2.")

    from qajax.config import parse_overrides
    from qajax.kinds import kind_of
    from qajax.runtime.hardware import run_cpu_calls_in_turn, set_cpu_device_count
    from qajax.studies.sweep import plan_sweep

    index, count = map(int, shard.split("/"))
    chosen = None if seeds is None else [int(seed) for seed in seeds.split(",")]
    planned = plan_sweep(study, out, parse_overrides(overrides or []), chosen, (index, count), overwrite)
    if dry_run:
        planned.check_inputs()
        runs = [{"variant": job.variant, "seed": job.config.seed, "folder": str(job.folder)} for job in planned.jobs]
        printing.show({"runs": runs}, columns([(job.label, str(job.folder)) for job in planned.jobs]), as_json)
        return
    set_cpu_device_count(min(kind_of(job.config).cpu_devices for job in planned.jobs))
    run_cpu_calls_in_turn()
    with printing.hint_on_interrupt(overwrite):
        failures = planned.run()
    comparison = qajax.compare(out)
    printing.show(comparison.to_json(), f"\n{comparison}", as_json)
    log.info(f"\nFor plots and errors: qajax report {out}")
    if failures:
        log.warning(f"{len(failures)} of {len(planned.jobs)} runs failed: {first_few([f'({it})' for it in failures])}.")
        raise typer.Exit(_SOME_RUNS_FAILED)


def report(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A run, a study or a calibrated export.")],
    baseline: Annotated[str | None, typer.Option(metavar="VARIANT", help="In place of the study's own.")] = None,
    target_f1: Annotated[float | None, typer.Option(help="Time how long runs take to reach this holdout F1.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a page of plots, tables and errors. It is DIR/report.html, beside report.md and report.csv."""
    from qajax.files.store import open_store
    from qajax.storage.manifests import EXPORT_MANIFEST

    page = qajax.report(folder, baseline=baseline, target_f1=target_f1, overwrite=overwrite)
    if (open_store(folder) / EXPORT_MANIFEST).is_file():
        printing.show({"page": str(page)}, f"Wrote {page}.", as_json)
        return
    comparison = qajax.compare(folder, baseline=baseline, target_f1=target_f1)
    printing.show(comparison.to_json(), str(comparison), as_json)
    log.info(f"\nWrote {page}, with report.md and report.csv beside it.")
