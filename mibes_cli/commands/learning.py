"""Train models and use them."""

import csv
import sys
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from mibes.core.errors import MibesError
from mibes_cli.commands.options import (
    DataOption,
    HoldOutOption,
    HomeOption,
    RoundsOption,
    SeedOption,
    SetOption,
    SettingsFile,
    TaskArgument,
    WorkersOption,
    changed_settings,
    one_seed,
    saved_settings,
)

app = Typer()


def _look_here_for_own_code() -> None:
    from mibes.learning.own_code import look_in

    look_in(Path.cwd())


@app.command()
def demo(
    recording: Annotated[Path | None, Option(metavar="DIR", help="The default is a simulated ward.")] = None,
    home: HomeOption = False,
    rounds: RoundsOption = None,
    out: Annotated[Path, Option(metavar="DIR")] = Path("out/demo"),
    leave: Annotated[bool, Option("--exit", help="Stop when training ends, as without a terminal.")] = False,
    seed: SeedOption = None,
    settings: SetOption = None,
) -> None:
    """Run a whole ward and a real Flower federation on this machine."""
    from mibes_cli.demo.run import run_demo

    if recording and home:
        raise MibesError("Give either --recording or --home.")
    stay = not leave and sys.stdin.isatty() and sys.stdout.isatty()
    run_demo(
        recording, out, changed_settings(settings, rounds=rounds, seed=one_seed(seed)), home=home, stay=stay
    )


@app.command()
def train(
    task: TaskArgument,
    data: DataOption = [],  # noqa: B006 (typer copies it)
    site: Annotated[Path | None, Option(metavar="SITE", help="Train on this site's live federation.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="For the model and its report.")] = None,
    hold_out: HoldOutOption = None,
    strategy: Annotated[
        str | None,
        Option(
            help="sa-hfl, which is the default, fedavg, fedprox, hier-fl, fedadam, scaffold or MODULE:NAME."
        ),
    ] = None,
    rounds: RoundsOption = None,
    seed: SeedOption = None,
    settings: SetOption = None,
    saved: SettingsFile = None,
) -> None:
    """Train a task by federation: on files in this process, or on a site's nodes."""
    from mibes.learning.lookup import make_settings

    if bool(data) == (site is not None):
        raise MibesError("Give either --data or --site.")
    task = task.lower()
    changes = saved_settings(saved, task) | changed_settings(
        settings, strategy=strategy, rounds=rounds, seed=one_seed(seed)
    )
    make_settings(task, changes)  # a mistake is reported before the slow imports
    _look_here_for_own_code()

    from mibes_cli.display import RoundPrinter, show_result
    from mibes_lab.reports.run_report import Result

    printer = RoundPrinter()
    if site is None:
        from mibes_lab import api

        result = api.train(task, data, out, hold_out=hold_out or (), on_round=printer, **changes)
    else:
        from mibes.site import load_site
        from mibes_cli.flower.train_on_site import train_live

        loaded = load_site(site)
        out = out or loaded.new_run(task)
        result = Result.of_live_run(
            train_live(loaded, task, out, changes, hold_out or (), lambda run: printer("", run))
        )
        result.write(out)
    show_result(result)


@app.command()
def study(
    task: TaskArgument,
    data: DataOption,
    out: Annotated[Path | None, Option(metavar="DIR", help="Run again with the same one to resume.")] = None,
    quick: Annotated[
        bool, Option("--quick", help="Short training and three folds, for a first look.")
    ] = False,
    only: Annotated[
        list[str] | None, Option(metavar="SECTION", help="Such as beta. May be repeated.")
    ] = None,
    method: Annotated[
        list[str] | None, Option(help="Such as fedavg, or MODULE:NAME. May be repeated.")
    ] = None,
    split: Annotated[str, Option(help="group, stratified, zone or chronological.")] = "group",
    partition: Annotated[
        str, Option(help="natural, dirichlet, redrawn, dirichlet-9 or redrawn-9.")
    ] = "natural",
    alpha: Annotated[
        float, Option(help="Of Dirichlet partitions. The lower, the more the clients differ.")
    ] = 0.3,
    packet_loss: Annotated[float, Option(min=0, max=0.95, help="Drop this share of packets first.")] = 0,
    falls_kept: Annotated[
        float,
        Option("--rare-falls", metavar="SHARE", min=0.01, max=1, help="Train on this share of the falls."),
    ] = 1,
    workers: WorkersOption = None,
    rounds: RoundsOption = None,
    seed: Annotated[list[int] | None, Option(metavar="N", help="The default is 42. May be repeated.")] = None,
    seeds: Annotated[int, Option(metavar="N", help="Repeat with this many seeds, from --seed upwards.")] = 1,
    settings: SetOption = None,
    saved: SettingsFile = None,
) -> None:
    """Compare methods by cross-validation, with sweeps, statistics and a leak audit."""
    from mibes.learning.lookup import make_settings
    from mibes_cli.display import progress_bar, show_result
    from mibes_lab import api

    several = seed if seed and len(seed) > 1 else None
    if several and seeds != 1:
        raise MibesError("Give either --seeds or several of --seed.")
    changes = saved_settings(saved, task.lower())
    changes |= changed_settings(settings, rounds=rounds, seed=seed[0] if seed else None)
    make_settings(task.lower(), changes)
    _look_here_for_own_code()
    with progress_bar() as on_progress:
        result = api.study(
            task,
            data,
            out,
            quick=quick,
            seeds=several or seeds,
            only=only or (),
            methods=method or (),
            split=split,
            partition=partition,
            alpha=alpha,
            packet_loss=packet_loss,
            events_kept=falls_kept,
            workers=workers,
            on_progress=on_progress,
            **changes,
        )
    show_result(result)


@app.command()
def tune(
    task: TaskArgument,
    data: DataOption,
    out: Annotated[Path | None, Option(metavar="DIR", help="Run again with the same one to resume.")] = None,
    budget: Annotated[int, Option(min=1, max=100_000, help="How many short runs to make.")] = 60,
    herd: Annotated[int, Option(min=4, max=1000, help="The number of deer.")] = 12,
    hold_out: HoldOutOption = None,
    workers: WorkersOption = None,
    seed: SeedOption = None,
    settings: SetOption = None,
) -> None:
    """Search for a task's settings with the Red Deer Algorithm. What --set names is kept, and not searched."""
    from mibes.learning.lookup import get_task
    from mibes_cli.display import progress_bar, show_tuning
    from mibes_lab.tuning import run as running

    fixed = changed_settings(settings, seed=one_seed(seed))
    _look_here_for_own_code()
    tuning = running.Tuning(task.lower(), tuple(data), fixed, tuple(hold_out or ()), budget, herd)
    out = out or Path("out") / f"{tuning.task}-tuning"
    with progress_bar() as on_progress:
        tried = running.tune(tuning, out, workers, on_progress)
    show_tuning(*running.defaults_and_best(tried), get_task(tuning.task).scoring)
    print(f"Train with them: mibes train {tuning.task} --data PATH --settings {out / running.SETTINGS_FILE}")


@app.command()
def predict(
    folder: Annotated[Path, Argument(metavar="DIR", help="What `train --out` wrote.")], data: DataOption
) -> None:
    """Print a trained model's answers as CSV. The data needs no labels."""
    from mibes.core.cells import for_spreadsheet
    from mibes_lab.api import answers

    with answers(folder, data) as (columns, answered):
        rows = ([for_spreadsheet(cell) for cell in row] for row in answered)
        first = list(islice(rows, 1))  # the data has been read by now, so bad input prints nothing
        csv.writer(sys.stdout, lineterminator="\n").writerows(chain([columns], first, rows))
