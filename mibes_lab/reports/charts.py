"""Charts as SVG, to be set inside a page."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from mibes.learning.run_record import Round
from mibes.learning.scoring import Scoring
from mibes_lab.reports.formatting import heading

# Okabe and Ito's colours stay apart for colour-blind readers.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999", "#7b5800"]
GREY = "#777777"


class Chart:
    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self.svg = Markup()


@contextmanager
def chart(width: float = 6.4, height: float = 3.2) -> Iterator[Chart]:
    """Draw on `axes` inside the block, and take `svg` after it."""
    with matplotlib.rc_context():
        matplotlib.rcParams.update(
            {"svg.fonttype": "none", "svg.hashsalt": "mibes", "text.parse_math": False}
        )
        figure = Figure(figsize=(width, height), layout="constrained")
        drawing = Chart(figure.subplots())
        drawing.axes.set_prop_cycle(color=COLOURS)
        drawing.axes.spines[["top", "right"]].set_visible(False)
        yield drawing
        if drawing.axes.get_legend_handles_labels()[0]:
            figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize="small")
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    drawing.svg = Markup(text.getvalue()[text.getvalue().index("<svg") :])


def by_round(
    series: Mapping[str, Mapping[int, float]], metric: str, rule: float | None, scoring: Scoring[Any]
) -> Markup:
    with chart() as drawing:
        axes = drawing.axes
        for name, points in series.items():
            axes.plot(list(points), list(points.values()), marker="o", markersize=4, label=name)
        if rule is not None:
            axes.axhline(rule, color=GREY, linestyle="--", label="rule")
        axes.set(xlabel="Round", ylabel=heading(metric))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if metric in scoring.percentages:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    return drawing.svg


def zone_weights(done: Round) -> Markup:
    total = sum(node.examples for node in done.nodes.values())
    places = np.arange(len(done.nodes))
    with chart(height=1.2 + 0.45 * len(places)) as drawing:
        axes = drawing.axes
        axes.barh(places - 0.2, [node.weight for node in done.nodes.values()], 0.4, label="weight given")
        sizes = [node.examples / total for node in done.nodes.values()]
        axes.barh(places + 0.2, sizes, 0.4, color="#bbbbbb", label="by size alone")
        axes.set_yticks(places, list(done.nodes))
        axes.invert_yaxis()
    return drawing.svg


def curves(series: Mapping[str, tuple[NDArray[Any], NDArray[Any]]], across: str, up: str) -> Markup:
    with chart(4.6, 4.6) as drawing:
        for name, (x, y) in series.items():
            drawing.axes.plot(x, y, linewidth=1.2, label=name)
        drawing.axes.set(xlabel=across, ylabel=up, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    return drawing.svg


def spread(series: Mapping[str, Sequence[float]], metric: str) -> Markup:
    with chart(height=1 + 0.3 * len(series)) as drawing:
        for place, values in enumerate(series.values()):
            drawing.axes.plot(values, [place] * len(values), "o", color=COLOURS[0], alpha=0.5)
        drawing.axes.set_yticks(range(len(series)), list(series))
        drawing.axes.set(xlabel=heading(metric))
        drawing.axes.invert_yaxis()
    return drawing.svg


def band(
    points: Sequence[tuple[float, float, float, float]],
    across: str,
    metric: str,
    levels: Mapping[str, float | None] = {},
) -> Markup:
    """Each point is a position, a value, and the two ends of its interval. `levels` are drawn across."""
    x, y, low, high = zip(*points, strict=True)
    with chart() as drawing:
        drawing.axes.fill_between(x, low, high, alpha=0.15)
        drawing.axes.plot(x, y, marker="o")
        for (name, level), colour in zip(levels.items(), COLOURS[1:], strict=False):
            if level is not None:
                drawing.axes.axhline(level, color=colour, linestyle="--", label=name)
        drawing.axes.set(xlabel=across, ylabel=heading(metric))
    return drawing.svg
