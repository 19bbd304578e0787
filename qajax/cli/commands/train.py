"""The `qajax train` and `qajax recipes` commands, which train a recipe and list the shipped ones."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

import qajax
from qajax.cli import printing
from qajax.cli.metric_tables import metrics_table
from qajax.cli.options import Json, Overrides, Overwrite
from qajax.errors import QajaxError
from qajax.files.store import open_store
from qajax.metrics.names import METRICS
from qajax.runtime.signals import exiting_on_sigterm
from qajax.terminal.text import columns, console


def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A YAML file or a shipped recipe's name.")],
    overrides: Overrides = None,
    out: Annotated[str | None, typer.Option(metavar="DIR", help="The run folder.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check everything and print the plan.")] = False,
    distributed: Annotated[
        bool, typer.Option("--distributed", help="Join the other processes of a TPU pod or a Slurm job.")
    ] = False,
    coordinator: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Join other processes by hand: where process 0 listens.")
    ] = None,
    processes: Annotated[int | None, typer.Option(min=1, metavar="N", help="How many there are.")] = None,
    process_id: Annotated[int | None, typer.Option(min=0, metavar="I", help="Which this is, from 0.")] = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Train a recipe. The same command again resumes the run."""
    if out is None and not dry_run:
        raise QajaxError("--out DIR is required: it names the run folder.")

    from qajax.config import parse_overrides
    from qajax.kinds import kind_of
    from qajax.runs.plan import describe
    from qajax.runs.run import elect_leader, prepare
    from qajax.runtime import hosts
    from qajax.runtime.hardware import run_cpu_calls_in_turn, set_cpu_device_count

    config = qajax.load_config(recipe, parse_overrides(overrides or []))
    set_cpu_device_count(kind_of(config).cpu_devices)
    run_cpu_calls_in_turn()
    if dry_run or out is None:
        plan = prepare(config, out, None, overwrite)
        printing.show(plan.summary, describe(plan.summary), as_json)
        return
    if distributed or (coordinator, processes, process_id) != (None, None, None):
        printing.reserve_standard_output()
        with exiting_on_sigterm():  # On exit, this restores our SIGTERM handler. JAX's own only notes the signal.
            hosts.join(coordinator, processes, process_id)
        elect_leader(open_store(out))
        console.quiet = not hosts.is_leader()
    with printing.hint_on_interrupt(overwrite):
        run = qajax.train(config, out, overwrite=overwrite)
    if hosts.is_leader():
        printing.show(run.result, _run_summary(run.result, run.folder), as_json)


def recipes() -> None:
    """List the shipped recipes and studies."""
    from qajax.recipe import shipped_recipes, shipped_studies
    from qajax.studies.study import read_study

    rows = [(name, "recipe", qajax.load_config(path).description) for name, path in shipped_recipes().items()]
    print(columns(rows + [(name, "study", read_study(path).description) for name, path in shipped_studies().items()]))


def _run_summary(result: Mapping[str, Any], folder: Path) -> str:
    step, holdout, start = result["best_step"], result["holdout"], result.get("start")
    is_scored = any(key in holdout for key in METRICS)
    if step == 0:
        text = f"{folder}: training made the model worse, so the starting model is kept."
    elif is_scored:
        text = f"{folder}: the best checkpoint is step {step:,}."
    else:
        text = f"{folder}: with no holdout to choose by, the result is the last checkpoint, step {step:,}."
    if "threshold" in holdout:
        text += f" It {_abstaining(holdout, start['holdout'] if start else None)}."
    elif is_scored:
        found = [f"{METRICS[key].label} {METRICS[key].spelled(holdout[key])}" for key in METRICS if key in holdout]
        found += [f"perplexity {holdout['perplexity']:.2f}"] if "perplexity" in holdout else []
        text += f" On the holdout, which chose it: {', '.join(found)}."
    if start and (is_scored or result["metrics"]):
        text += f"\n\n{_beside_the_start(result)}"
    if result["metrics"]:
        text += f"\n\nOn {result['data']['eval']['source']}:\n{metrics_table(result['metrics'])}"
    return text


def _abstaining(holdout: Mapping[str, Any], start: Mapping[str, Any] | None) -> str:
    """Returns a phrase that says at which threshold the model abstains, and where that threshold came from."""
    if holdout["threshold"] is None:
        return "never abstains"
    text = f"abstains above {holdout['threshold']:.2f}"
    if "answerability_weight" in holdout:
        text += f", with an answerability weight of {holdout['answerability_weight']:g}"
    if start and start["threshold"] == holdout["threshold"]:
        return f"{text}, as the starting model did"
    return f"{text}, as tuned on the holdout" if holdout["threshold"] else text


def _beside_the_start(result: Mapping[str, Any]) -> str:
    """Returns a table of F1 before and after training. If the run kept its starting model, "after" is the last step."""
    start, is_kept = result["start"], result["best_step"] == 0
    after = result["last_holdout"] if is_kept else result["holdout"]
    rows = [("F1 on", "questions", "start", f"step {after['step']:,}")]
    for name, old, new in (
        ("the holdout", start["holdout"], after),
        ("data.eval", start["metrics"], result["metrics"]),
    ):
        if "f1" not in old or (is_kept and name == "data.eval"):
            continue
        rows.append((name, f"{old['total']:,}", f"{old['f1']:.2f}", f"{new['f1']:.2f}"))
        for label, key in (("  answerable", "HasAns_f1"), ("  unanswerable", "NoAns_f1")):
            if {"HasAns_f1", "NoAns_f1"} <= old.keys():
                rows.append((label, "", f"{old[key]:.2f}", f"{new[key]:.2f}"))
    return columns(rows, numeric=(1, 2, 3))
