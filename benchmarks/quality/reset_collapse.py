"""Measures how far ALBERT's token states stay apart at each step after a reset of `ffn_output`. Nothing is trained."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

import qajax
from qajax.data.qa.sources import read_questions
from qajax.data.qa.splits import sample
from qajax.data.tokenizers.tokens import ReaderBatch
from qajax.params import Params, by_path, from_paths
from qajax.tasks.span_qa.symptoms import COLLAPSED_SPREAD, spread

LAYER = "encoder/block_0/ffn_output/"
STRENGTHS = {0.1: "#0072b2", 0.25: "#009e73", 0.5: "#e69f00", 1.0: "#d55e00"}
"""Each strength's colour, from the palette of the reports' plots."""


class Steps(NamedTuple):
    """What is measured at each step. Sizes are root mean squares over real tokens."""

    spread: Float[Any, "steps"]
    """The spread of the step's output."""
    feed_forward: Float[Any, "steps"]
    """The size of the feed-forward branch's differences between tokens, over that of the states it is added to."""
    attention: Float[Any, "steps"]
    """The size of the vector that attention adds to all of a row's tokens alike. The step's input has a size near 1."""


def measure(encoder: Any, batch: ReaderBatch, params: Params) -> Steps:
    layers, kept = encoder.apply({"params": params}, *batch.inputs, method="layers", capture_intermediates=True)
    blocks = [kept["intermediates"][f"block_{number}"] for number in dict.fromkeys(encoder.config.blocks)]
    is_token = batch.is_token[..., None]

    def outputs(layer: str) -> list[Array]:
        return [output for block in blocks for output in block[layer]["__call__"]]

    def differences(states: Array) -> Array:
        return jnp.sqrt(states.var(axis=1, where=is_token).mean())

    branches = zip(outputs("ffn_output"), outputs("attention_norm"), strict=True)
    return Steps(
        jnp.stack([spread(states, batch.is_token) for states in layers.states[1:]]),
        jnp.stack([differences(branch) / differences(residual) for branch, residual in branches]),
        jnp.stack([jnp.sqrt(jnp.square(each.mean(axis=1, where=is_token)).mean()) for each in outputs("attention")]),
    )


def first_windows(model: qajax.Model, source: str, paragraphs: int) -> ReaderBatch:
    """Returns one row for each of some paragraphs, drawn at random."""
    data = read_questions(source)
    distinct = data.with_questions(list({question.context: question for question in data.questions}.values()))
    rows = qajax.encode(model, sample(distinct, paragraphs, seed=0))
    return rows[np.unique([question.id for question in rows.questions], return_index=True)[1]].batch


def other_changes(model: qajax.Model, resets: Sequence[qajax.Model]) -> dict[str, list[Params]]:
    """Returns the parameters after changes that tell the loss of the old weights from the noise of the new ones."""
    old = by_path(model.params)

    def changed(change: Callable[[np.ndarray, np.ndarray], np.ndarray], reset: qajax.Model) -> Params:
        fresh = by_path(reset.params)
        return from_paths(old | {path: change(old[path], fresh[path]) for path in old if path.startswith(LAYER)})

    def at_the_old_size(old: np.ndarray, fresh: np.ndarray) -> np.ndarray:
        return fresh * (old.std() / (fresh.std() or 1))  # A fresh bias is all zeros.

    return {
        "shared, set to zero": [changed(lambda old, _: 0 * old, resets[0])],
        "shared, fresh at the old size": [changed(at_the_old_size, reset) for reset in resets],
        "shared, old plus fresh": [changed(np.add, reset) for reset in resets],
    }


def draw(path: Path, control: Steps, panels: Mapping[str, Mapping[float, Sequence[Steps]]]) -> None:
    """Draws each strength at its mean over seeds, in a band from lowest to highest."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, steps = Figure(figsize=(9, 4.1), layout="constrained"), np.arange(1, len(control.spread) + 1)
    figure.subplots(ncols=len(panels), sharey=True)
    for axes, (title, lines) in zip(figure.axes, panels.items(), strict=True):
        axes.plot(steps, control.spread, color="#000000", linestyle="--", label="no reset", zorder=3)
        for strength, seeds in lines.items():
            spreads, colour = np.array([each.spread for each in seeds]), STRENGTHS[strength]
            axes.plot(
                steps, spreads.mean(axis=0), color=colour, marker="o", markersize=4, label=f"strength {strength:g}"
            )
            axes.fill_between(steps, spreads.min(axis=0), spreads.max(axis=0), color=colour, alpha=0.18, linewidth=0)
        axes.axhline(COLLAPSED_SPREAD, color="#8a949e", linewidth=1, label="level of the collapse warning", zorder=0)
        axes.set(title=title, xlabel="Step", yscale="log", xticks=steps)
        axes.grid(alpha=0.3)
        axes.spines[["top", "right"]].set_visible(False)
    first = figure.axes[0]
    first.set_ylabel("Spread of the tokens' states")
    first.yaxis.set_major_formatter(lambda value, _: np.format_float_positional(value, 6, trim="-"))
    figure.legend(*first.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "qajax"}):
        figure.savefig(path, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))


def report(name: str, seeds: Sequence[Steps]) -> Sequence[Steps]:
    spreads, feed_forward, attention = np.array(seeds).swapaxes(0, 1)
    last, kept = spreads[:, -1], spreads[:, -1] / spreads[:, -2]
    print(
        f"{name}: spread {last.mean():.2g} ({last.min():.2g} to {last.max():.2g}), {kept.mean():.2f} of the step "
        f"before; over all steps, feed-forward {feed_forward.mean():.2f} and attention {attention.mean():.2f}",
        flush=True,
    )
    return seeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="training data, as SQuAD JSON or hf:NAME:SPLIT")
    parser.add_argument("figure", type=Path, help="the SVG file to write")
    parser.add_argument("--model", default="albert/albert-base-v2")
    parser.add_argument("--paragraphs", type=int, default=8)
    parser.add_argument("--window", type=int, default=96, help="the most tokens in a row")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--last", type=int, nargs="+", default=[4, 1], help="the numbers of steps for the scope 'last'")
    parser.add_argument("--overwrite", action="store_true")
    options = parser.parse_args()
    if options.figure.exists() and not options.overwrite:
        parser.error(f"{options.figure} exists. Pass --overwrite to replace it.")
    windows = {"max_length": options.window, "max_question_length": options.window // 3}
    overrides = {"model.pretrained": options.model, "train.precision": "float32", "windows": windows}
    model = qajax.load(qajax.load_config("albert-squad2-paper", overrides))
    batch = first_windows(model, options.data, options.paragraphs)
    compiled = cache(lambda encoder: jax.jit(partial(measure, encoder, batch)))

    def run(like: qajax.Model, params: Params | None = None) -> Steps:
        return jax.device_get(compiled(like.module.encoder)((params or like.params)["encoder"]))

    reset = partial(qajax.reinit, model, f"{LAYER}*")
    scopes: dict[str, dict[str, Any]] = {"scope=shared": {}}
    scopes |= {f"scope=last, steps={steps}": {"scope": "last", "steps": steps} for steps in options.last}
    (control,) = report("no reset", [run(model)])
    panels = {
        title: {
            strength: report(
                f"{title}, strength={strength:g}",
                [run(reset(seed, strength=strength, **scope)) for seed in options.seeds],
            )
            for strength in STRENGTHS
        }
        for title, scope in scopes.items()
    }
    for name, seeds in other_changes(model, [reset(seed) for seed in options.seeds]).items():
        report(name, [run(model, params) for params in seeds])
    draw(options.figure, control, panels)


if __name__ == "__main__":
    main()
