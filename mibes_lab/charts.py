"""Charts as SVG, to be set inside a page."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mibes.runs import Round
from mibes_lab.pages import PERCENTAGES, heading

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


def by_round(series: Mapping[str, Mapping[int, float]], metric: str, rule: float | None) -> Markup:
    with chart() as drawing:
        axes = drawing.axes
        for name, points in series.items():
            axes.plot(list(points), list(points.values()), marker="o", markersize=4, label=name)
        if rule is not None:
            axes.axhline(rule, color=GREY, linestyle="--", label="rule")
        axes.set(xlabel="Round", ylabel=heading(metric))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if metric in PERCENTAGES:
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
