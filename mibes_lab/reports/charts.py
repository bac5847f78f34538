"""Charts, to be set inside a page or saved for a paper."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from mibes.core.files import write_atomically
from mibes.learning.release.run_record import Round
from mibes.learning.scoring import Scoring
from mibes_lab.reports.formatting import heading

# Okabe and Ito's colours stay apart for colour-blind readers.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999", "#7b5800"]
GREY = "#777777"
DASHES = ["-", (0, (4, 1.5)), (0, (1, 1.2)), "-."]
STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "mibes", "pdf.fonttype": 42, "text.parse_math": False}
UNDATED = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "pdf": {"CreationDate": None}}

Line = Mapping[str, Any]  # how one is drawn


def nth_line(place: int) -> Line:
    return {"color": COLOURS[place % len(COLOURS)], "linestyle": DASHES[place // len(COLOURS) % len(DASHES)]}


class Chart:
    def __init__(self, figure: Figure) -> None:
        self.figure = figure
        self.axes: Axes = figure.subplots()
        self._drawn: dict[str, bytes] = {}

    def __html__(self) -> Markup:
        text = self._as("svg").decode()
        return Markup(text[text.index("<svg") :])

    def mark_simulated(self) -> None:
        self.axes.set_title("simulated data", loc="right", fontsize="small", color=GREY)

    def save(self, folder: Path, name: str) -> None:
        for kind in UNDATED:
            write_atomically(folder / f"{name}.{kind}", self._as(kind))

    def _as(self, kind: str) -> bytes:
        if kind not in self._drawn:
            contents = io.BytesIO()
            with matplotlib.rc_context(STYLE):
                self.figure.savefig(contents, format=kind, metadata=UNDATED[kind])
            self._drawn[kind] = contents.getvalue()
        return self._drawn[kind]


@contextmanager
def chart(width: float = 6.4, height: float = 3.2) -> Iterator[Chart]:
    """Draw on `axes` inside the block."""
    with matplotlib.rc_context(STYLE):
        drawing = Chart(Figure(figsize=(width, height), layout="constrained"))
        drawing.axes.set_prop_cycle(color=COLOURS)
        drawing.axes.spines[["top", "right"]].set_visible(False)
        yield drawing
        if drawing.axes.get_legend_handles_labels()[0]:
            columns = 3 if width > 5 else 2
            drawing.figure.legend(loc="outside upper center", ncols=columns, frameon=False, fontsize="small")


def by_round(
    series: Mapping[str, Mapping[int, float]],
    metric: str,
    rule: float | None,
    scoring: Scoring[Any],
    lines: Mapping[str, Line] = {},
) -> Chart:
    with chart(height=3.0 + 0.06 * len(series)) as drawing:
        axes = drawing.axes
        for name, points in series.items():
            axes.plot(
                list(points),
                list(points.values()),
                marker="o",
                markersize=3,
                label=name,
                **lines.get(name, {}),
            )
        if rule is not None:
            axes.axhline(rule, label="rule", **lines.get("rule", {"color": GREY, "linestyle": "--"}))
        axes.set(xlabel="Round", ylabel=heading(metric))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        if metric in scoring.percentages:
            axes.yaxis.set_major_formatter(PercentFormatter(1))
    return drawing


def zone_weights(done: Round) -> Chart:
    total = sum(node.examples for node in done.nodes.values())
    places = np.arange(len(done.nodes))
    with chart(height=1.2 + 0.45 * len(places)) as drawing:
        axes = drawing.axes
        axes.barh(places - 0.2, [node.weight for node in done.nodes.values()], 0.4, label="weight given")
        sizes = [node.examples / total for node in done.nodes.values()]
        axes.barh(places + 0.2, sizes, 0.4, color="#bbbbbb", label="by size alone")
        axes.set_yticks(places, list(done.nodes))
        axes.invert_yaxis()
    return drawing


def curves(
    series: Mapping[str, tuple[NDArray[Any], NDArray[Any]]], across: str, up: str, lines: Mapping[str, Line]
) -> Chart:
    with chart(4.6, 4.2 + 0.1 * len(series)) as drawing:
        for name, (x, y) in series.items():
            drawing.axes.plot(x, y, linewidth=1.2, label=name, **lines[name])
        drawing.axes.set(xlabel=across, ylabel=up, xlim=(-0.01, 1.01), ylim=(-0.01, 1.01))
    return drawing


def spread(series: Mapping[str, Sequence[float]], metric: str, lines: Mapping[str, Line]) -> Chart:
    with chart(height=1 + 0.3 * len(series)) as drawing:
        for place, (name, values) in enumerate(series.items()):
            drawing.axes.plot(values, [place] * len(values), "o", color=lines[name]["color"], alpha=0.6)
        drawing.axes.set_yticks(range(len(series)), list(series))
        drawing.axes.set(xlabel=heading(metric))
        drawing.axes.invert_yaxis()
    return drawing


def band(
    points: Sequence[tuple[float, float, float, float]],
    across: str,
    metric: str,
    levels: Mapping[str, float | None] = {},
) -> Chart:
    """Each point is a position, a value, and the two ends of its interval. `levels` are drawn across."""
    x, y, low, high = zip(*points, strict=True)
    with chart() as drawing:
        drawing.axes.fill_between(x, low, high, alpha=0.15)
        drawing.axes.plot(x, y, marker="o")
        for (name, level), dashes in zip(levels.items(), DASHES[1:], strict=False):
            if level is not None:
                drawing.axes.axhline(level, color=GREY, linestyle=dashes, label=name)
        drawing.axes.set(xlabel=across, ylabel=heading(metric))
    return drawing
