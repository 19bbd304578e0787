"""Plots exact match and F1 against the number of paragraphs read, with one line per model."""

from collections.abc import Mapping
from itertools import cycle
from pathlib import Path

from qajax.errors import QajaxError
from qajax.files.writing import atomic_write
from qajax.inference.paragraph_curve import ParagraphCurve
from qajax.terminal.text import printable

_FORMATS = (".png", ".svg", ".pdf")


def check_plot_format(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise QajaxError(f"{path}: a plot's name must end in one of {', '.join(_FORMATS)}.")


def plot_curves(curves: Mapping[str, ParagraphCurve], path: Path) -> None:
    # Matplotlib takes a second to import. Without pyplot it needs no display and keeps no global state.
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(9, 4), layout="constrained")
    for axes, (metric, label) in zip(figure.subplots(1, 2), (("exact", "Exact match"), ("f1", "F1")), strict=True):
        lines = [
            axes.plot([row["paragraphs"] for row in curve], [row[metric] for row in curve], marker=marker)[0]
            for curve, marker in zip(curves.values(), cycle("os^Dv"))
        ]
        axes.set(xlabel="Paragraphs read", ylabel=f"{label} (%)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    legend = figure.legend(lines, map(printable, curves), loc="outside upper center", ncols=2, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)  # A model's name is a path, and may hold dollar signs.
    with atomic_write(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=130)
