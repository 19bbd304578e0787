"""The commands for dissecting models and comparing them. Each imports what it needs when it runs."""

import logging
import re
from typing import Annotated

import typer

import qajax
from qajax.cli import printing
from qajax.cli.options import Checkpoint, Json, Overrides, Overwrite
from qajax.errors import QajaxError, first_few
from qajax.terminal import columns

log = logging.getLogger(__name__)

app = typer.Typer()

_SOME_RUNS_FAILED = 1


@app.command()
def params(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A saved or pretrained model, or a recipe.")],
    patterns: Annotated[
        list[str] | None, typer.Argument(metavar="[PATTERN]...", help="Only these, as in '*/ffn_output/*'.")
    ] = None,
    checkpoint: Checkpoint = "best",
    as_json: Json = False,
) -> None:
    """List a model's parameter paths, with their shapes and counts."""
    from qajax.files import local_path
    from qajax.params import by_path, select
    from qajax.recipe import shipped_recipes

    path = local_path(model)
    is_recipe = path.suffix in (".yaml", ".yml") or (model in shipped_recipes() and not path.exists())
    leaves = by_path(qajax.load(qajax.load_config(model) if is_recipe else model, checkpoint).params)
    chosen = select(leaves, patterns or ["*"], model)
    # Block 2 before block 10.
    chosen.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(9), path))
    listed = {path: {"shape": list(leaves[path].shape), "count": int(leaves[path].size)} for path in chosen}
    total = sum(int(leaves[path].size) for path in chosen)
    rows = [(path, " x ".join(map(str, leaves[path].shape)), f"{leaves[path].size:,}") for path in chosen]
    text = columns([("path", "shape", "count"), *rows, ("total", "", f"{total:,}")], numeric=(2,))
    printing.show({"params": listed, "total": total}, text, as_json)


@app.command()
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
    from qajax.runtime.hardware import divide_cpu
    from qajax.studies.sweep import plan_sweep

    index, count = map(int, shard.split("/"))
    chosen = None if seeds is None else [int(seed) for seed in seeds.split(",")]
    planned = plan_sweep(study, out, parse_overrides(overrides or []), chosen, (index, count), overwrite)
    if dry_run:
        planned.check_inputs()
        runs = [{"variant": job.variant, "seed": job.config.seed, "folder": str(job.folder)} for job in planned.jobs]
        printing.show({"runs": runs}, columns([(job.label, str(job.folder)) for job in planned.jobs]), as_json)
        return
    divide_cpu(min(job.config.model.cpu_devices for job in planned.jobs))
    with printing.hint_on_interrupt(overwrite):
        failures = planned.run()
    comparison = qajax.compare(planned.folder)
    printing.show(comparison.to_json(), f"\n{comparison}", as_json)
    log.info(f"\nFor plots and errors: qajax report {out}")
    if failures:
        log.warning(f"{len(failures)} of {len(planned.jobs)} runs failed: {first_few([f'({it})' for it in failures])}.")
        raise typer.Exit(_SOME_RUNS_FAILED)


@app.command()
def report(
    folder: Annotated[str, typer.Argument(metavar="DIR", help="A run, a study or a calibrated export.")],
    baseline: Annotated[str | None, typer.Option(metavar="VARIANT", help="In place of the study's own.")] = None,
    target_f1: Annotated[float | None, typer.Option(help="Time how long runs take to reach this holdout F1.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a page of plots, tables and errors. It is DIR/report.html, beside report.md and report.csv."""
    from qajax.storage.manifests import EXPORT_MANIFEST

    page = qajax.report(folder, baseline=baseline, target_f1=target_f1, overwrite=overwrite)
    if (page.parent / EXPORT_MANIFEST).is_file():
        printing.show({"page": str(page)}, f"Wrote {page}.", as_json)
        return
    comparison = qajax.compare(folder, baseline=baseline, target_f1=target_f1)
    printing.show(comparison.to_json(), str(comparison), as_json)
    log.info(f"\nWrote {page}, with report.md and report.csv beside it.")
