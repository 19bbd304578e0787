"""Trains `albert-squad2` in qajax and in PyTorch, from the same weights on the same batches, and compares each step.

Both sides use float32 and no dropout. qajax's side is an ordinary `qajax.train`, read back from its run folder. Each
side leaves its figures in FOLDER, so that one can be repeated without the other. The status is 1 if a figure is over
its limit.

Training magnifies rounding. The side `control` measures by how much: it is PyTorch again, with transformers' other
attention kernel, which computes the same function. It is reported, and changes no limit.
"""

import argparse
import hashlib
import json
import logging
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

import qajax
from qajax.data.batching.pair_batches import PairBatch
from qajax.huggingface.configs import read_config
from qajax.huggingface.hub import fetch
from qajax.params import by_path, fingerprint
from qajax.runs.plan import make_plan

CURVES = ("loss", "gradient_norm", "learning_rate")
LIMITS = {"loss": 1e-2, "gradient_norm": 1e-2, "learning_rate": 1e-4, "all weights": 1e-2, "worst tensor": 1e-2}
"""The largest relative difference that each figure may have."""

_SIDES = ("qajax", "pytorch", "control")
# A softmax ignores a shift, so these have no true gradient, and only rounding moves them.
_SHIFTS = ("attention.key.bias", "qa_outputs.bias")

Weights = dict[str, np.ndarray]


class Course(NamedTuple):
    """What both sides are given."""

    recipe: qajax.Recipe
    start: qajax.Model
    batches: list[PairBatch]

    def digest(self) -> str:
        """Returns a hash of the starting weights, the batches and the optimizer's settings."""
        settings = self.recipe.optimizer.model_dump_json(exclude_defaults=True)
        digest = hashlib.sha256(f"{fingerprint(self.start.params)} {settings}".encode())
        for array in (array for batch in self.batches for array in batch):
            digest.update(array.tobytes())
        return digest.hexdigest()


class Trace(NamedTuple):
    """What one side did. Its weights have transformers' names and layout."""

    course: str
    curves: dict[str, np.ndarray]
    start: Weights
    end: Weights

    def save(self, path: Path) -> None:
        parts = {"curves": self.curves, "start": self.start, "end": self.end}
        arrays: Any = {f"{part}/{name}": array for part, named in parts.items() for name, array in named.items()}
        np.savez(path, course=self.course, **arrays)

    @classmethod
    def read(cls, path: Path) -> Self:
        with np.load(path) as saved:
            curves, start, end = (
                {name.removeprefix(part): saved[name] for name in saved if name.startswith(part)}
                for part in ("curves/", "start/", "end/")
            )
            return cls(str(saved["course"]), curves, start, end)


class Difference(NamedTuple):
    size: float
    """The difference, relative to PyTorch's figure."""
    place: str


def make_course(data: str | Path, steps: int, batch_size: int, overrides: dict[str, Any] | None = None) -> Course:
    """Returns the shipped recipe, shortened to `steps` and with nothing to score, and the batches that it trains on."""
    keys = {
        "model.dropout": 0,
        "data": {"train": data, "holdout": None, "eval": None},
        "train": {"max_steps": steps, "batch_size": batch_size, "precision": "float32", "log_every": 1},
    }
    recipe = qajax.load_config(qajax.load_config("albert-squad2", keys), overrides or {})
    plan = make_plan(recipe)
    # The task gives each example an axis of rows, and this reader's examples have one row.
    batches = [PairBatch(*(array[:, 0] for array in plan.task.batch(step))) for step in range(steps)]
    return Course(recipe, plan.model, batches)


def train_qajax(course: Course, out: Path) -> Trace:
    qajax.train(course.recipe, out, overwrite=True)
    lines = map(json.loads, (out / "metrics.jsonl").read_text(encoding="utf-8").splitlines())
    curves = _curves([row for row in lines if row["split"] == "train"])
    return Trace(course.digest(), curves, _as_tensors(course.start), _as_tensors(qajax.load(out, "latest")))


def train_pytorch(course: Course, attention: str = "sdpa") -> Trace:
    from benchmarks.proof.fine_tuning import fine_tune, load_reader, weights_of

    reader = load_reader(str(course.recipe.model.pretrained), course.start.params["heads"], attention)
    start = weights_of(reader)
    curves = _curves(fine_tune(reader, course.batches, course.recipe.optimizer))
    return Trace(course.digest(), curves, start, weights_of(reader))


def _curves(rows: list[dict[str, Any]]) -> dict[str, np.ndarray]:
    return {name: np.array([row[name] for row in rows]) for name in CURVES}


def _as_tensors(model: qajax.Model) -> Weights:
    family, config = read_config(fetch(str(model.config.model.pretrained)))
    weights = {}
    for path, leaf in by_path(model.params).items():
        is_kernel, tensor = path.endswith("kernel"), family.tensor(path, config)
        # transformers has no answerability head, so that is the one layer without a name there.
        name = tensor.name if tensor else f"verifier.{'weight' if is_kernel else 'bias'}"
        weights[name] = np.asarray(leaf).T if is_kernel else np.asarray(leaf)
    return weights


def compare(ours: Trace, theirs: Trace) -> dict[str, Difference]:
    """Returns each curve's difference at its worst step, and that of the weights' change over the whole run."""
    if ours.course != theirs.course:
        raise ValueError("The two sides had different batches, starting weights or settings. Run both again.")
    if {*ours.start} != {*theirs.start} or not all(np.array_equal(ours.start[n], theirs.start[n]) for n in ours.start):
        raise ValueError("qajax and transformers read different weights from the checkpoint.")
    found = {}
    for name in CURVES:
        own, other = np.stack([ours.curves[name], theirs.curves[name]])
        by_step = np.abs(own - other) / other
        place = f"step {by_step.argmax() + 1}; median {np.median(by_step):.1e}"
        if len(over := np.flatnonzero(by_step > LIMITS[name])):
            place += f"; {len(over)} steps are over, from step {over[0] + 1}"
        found[name] = Difference(by_step.max(), place)

    # The weights barely move, so a difference is measured against their change, and not against their size.
    names = list(theirs.end)
    apart = np.array([np.linalg.norm(ours.end[name] - theirs.end[name]) for name in names])
    moved = np.array([np.linalg.norm(theirs.end[name] - theirs.start[name]) for name in names])
    found["all weights"] = Difference(float(np.linalg.norm(apart) / np.linalg.norm(moved)), f"{len(names)} tensors")
    kept = [index for index, name in enumerate(names) if not name.endswith(_SHIFTS)]
    worst = kept[np.argmax(apart[kept] / moved[kept])]
    return found | {"worst tensor": Difference(apart[worst] / moved[worst], names[worst])}


def over_limit(differences: dict[str, Difference], limits: dict[str, float] = LIMITS) -> list[str]:
    """Returns the names of the figures that fail. One that is not a number fails too."""
    return [name for name, difference in differences.items() if not difference.size <= limits[name]]


def report(side: str, ours: Trace, theirs: Trace) -> None:
    differences = compare(ours, theirs)
    losses, steps = (ours.curves["loss"], theirs.curves["loss"]), len(ours.curves["loss"])
    for step in sorted({1, *range(10, steps, 10), steps}):
        own, other = (each[:step] for each in losses)
        so_far = np.abs(own / other - 1).max()
        print(f"step {step:3}: loss {own[-1]:.6f} in {side}, {other[-1]:.6f} in pytorch; at most {so_far:.1e} so far")
    print(f"The mean loss is {losses[0].mean():.6f} in {side}, and {losses[1].mean():.6f} in pytorch.")
    norms = theirs.curves["gradient_norm"]
    print(f"The gradient's norm before clipping is from {norms.min():.3g} to {norms.max():.3g}.")
    for name, (size, place) in differences.items():
        verdict = "FAILS" if name in over_limit(differences) else "ok"
        print(f"{name:14} {size:.1e}, limit {LIMITS[name]:.0e}: {verdict} ({place})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="SQuAD JSON or hf:NAME:SPLIT")
    parser.add_argument("folder", type=Path, help="where the figures are kept; a side that runs replaces its own")
    parser.add_argument("--sides", nargs="*", choices=_SIDES, default=_SIDES[:2], help="with none, it only compares")
    parser.add_argument("--model", default="albert/albert-base-v2", help="an ALBERT checkpoint")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--batch-size", type=int, default=32, help="the recipe's")
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    for name in ("qajax", "benchmarks"):
        logging.getLogger(name).setLevel(logging.INFO)

    files = {side: options.folder / f"{side}.npz" for side in _SIDES}
    if options.sides:
        options.folder.mkdir(parents=True, exist_ok=True)
        course = make_course(options.data, options.steps, options.batch_size, {"model.pretrained": options.model})
    for side in options.sides:
        files[side].unlink(missing_ok=True)  # A side that fails must not leave its older figures to be compared.
        if side == "qajax":
            train_qajax(course, options.folder / "run").save(files[side])
        else:
            train_pytorch(course, "eager" if side == "control" else "sdpa").save(files[side])
    if missing := [side for side in _SIDES[:2] if not files[side].exists()]:
        parser.exit(0 if options.sides else 2, f"Nothing is compared yet: run it with --sides {' '.join(missing)}.\n")
    ours, theirs = Trace.read(files["qajax"]), Trace.read(files["pytorch"])
    if files["control"].exists():
        report("control", Trace.read(files["control"]), theirs)
    report("qajax", ours, theirs)
    parser.exit(1 if over_limit(compare(ours, theirs)) else 0)


if __name__ == "__main__":
    main()
