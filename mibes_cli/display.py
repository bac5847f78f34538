"""What commands show in the terminal. Names from users' files are never read as markup."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn, TimeRemainingColumn
from rich.table import Column, Table

from mibes.learning.lookup import get_task
from mibes.learning.release.run_record import Run
from mibes.learning.scoring import Scoring
from mibes_lab.reports.formatting import heading
from mibes_lab.reports.run_report import Findings

if TYPE_CHECKING:
    from mibes_lab.tuning.run import Tried

terminal = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
say = terminal.print


class RoundPrinter:
    """Prints each round once. A round's score arrives with the next one's replies."""

    def __init__(self) -> None:
        self._title, self._shown = "", 0

    def __call__(self, title: str, run: Run | None) -> None:
        if title != self._title:
            say(f"{title}:")
            self._title, self._shown = title, 0
        if run is None:
            return
        scoring = get_task(run.plan["task"]).scoring
        metric = scoring.headline
        for done in run.rounds[self._shown :]:
            parts = [
                f"{len(done.nodes)} node{'s' * (len(done.nodes) > 1)}" if done.counted else "not counted",
                f"{done.seconds:.1f} s",
            ]
            if done.loss is not None:
                parts.append(f"loss {done.loss:.3f}")
            before = run.rounds[done.number - 2].metrics if done.number > 1 else run.start_metrics
            if metric in before and (done.number > 1 or run.start):
                parts.append(f"held-back {metric} at its start {scoring.show(before[metric], metric)}")
            say(
                f"  Round {done.number:2}/{run.plan['settings']['rounds']}: "
                + "; ".join([", ".join(parts), *done.remarks()])
            )
        self._shown = max(self._shown, len(run.rounds))


@contextmanager
def progress_bar() -> Iterator[Callable[[float, float], None]]:
    """What this yields takes how much is done, and out of how much. Without a terminal it prints each tenth."""
    columns = (
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        "so far,",
        TimeRemainingColumn(),
        "to go",
    )
    with Progress(*columns, speed_estimate_period=3600, disable=not terminal.is_terminal) as progress:
        bar = progress.add_task("", total=None)

        def show(done: float, total: float) -> None:
            task = progress.tasks[0]
            if task.total is None:  # what an earlier run did says nothing about the speed
                progress.reset(bar, total=total, completed=done)  # type: ignore[arg-type]
            tenths = int(10 * task.completed / total)
            progress.update(bar, completed=done)
            if (
                not terminal.is_terminal
                and int(10 * done / total) > tenths
                and task.time_remaining is not None
            ):
                say(f"{done / total:.0%} done, about {task.time_remaining:.0f} s to go")

        yield show


def show_methods(result: Findings) -> None:
    if not (metrics := list(result.methods["federated"])):
        return
    show = result.task.scoring.show
    columns = (Column(heading(metric), overflow="fold") for metric in metrics)
    table = Table("Method", *columns, box=None, padding=(0, 1, 0, 0))
    for name, scores in result.methods.items():
        spreads = result.spreads.get(name, {})
        cells = [
            show(scores.get(metric), metric)
            + (f" ±{show(spreads[metric], metric)}" if metric in spreads else "")
            for metric in metrics
        ]
        table.add_row(result.title_of(name), *cells)
    say(table)


def show_result(result: Findings) -> None:
    show_methods(result)
    for line in result.notes:
        say(line)
    say(f"Report: {(result.folder / 'report.html').resolve()}")


def show_tuning(defaults: "Tried", best: "Tried", scoring: Scoring[Any]) -> None:
    metric = scoring.compared
    table = Table("", "Default", "Best", box=None)
    for name, value in best.settings.items():
        table.add_row(name, f"{defaults.settings[name]:g}", f"{value:g}")
    table.add_row(
        f"Validation {heading(metric)}",
        *(scoring.show(run.score, metric) for run in (defaults, best)),
        style="bold",
    )
    say(table)
    say("The best of many runs is flattered by luck. `train` scores it on groups that tuning never saw.")
