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
    saved_settings,
)

app = Typer()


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
    run_demo(recording, out, changed_settings(settings, rounds=rounds, seed=seed), home=home, stay=stay)


@app.command()
def train(
    task: TaskArgument,
    data: DataOption = [],  # noqa: B006 (typer copies it)
    site: Annotated[Path | None, Option(metavar="SITE", help="Train on this site's live federation.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="For the model and its report.")] = None,
    hold_out: HoldOutOption = None,
    strategy: Annotated[str | None, Option(help="fedavg, fedprox, hier-fl or sa-hfl, the default.")] = None,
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
        settings, strategy=strategy, rounds=rounds, seed=seed
    )
    checked = make_settings(task, changes)

    from mibes_cli.display import RoundPrinter, show_result
    from mibes_lab.reports.run_report import Result

    printer = RoundPrinter()
    if site is None:
        from mibes_lab.train import train as train_here

        out = out or Path("out") / task
        result = train_here(task, data, out, checked, hold_out or (), printer)
    else:
        from mibes.site import load_site
        from mibes_cli.flower.train_on_site import train_live

        loaded = load_site(site)
        out = out or loaded.new_run(task)
        result = Result.of_live_run(
            train_live(loaded, task, out, changes, hold_out or (), lambda run: printer("", run))
        )
    result.write(out)
    show_result(result, out)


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
        list[str] | None, Option(help="Compare only these with the baselines. May be repeated.")
    ] = None,
    split: Annotated[str, Option(help="group, stratified, zone or chronological.")] = "group",
    partition: Annotated[
        str, Option(help="natural, dirichlet, redrawn, dirichlet-9 or redrawn-9.")
    ] = "natural",
    packet_loss: Annotated[float, Option(min=0, max=0.95, help="Drop this share of packets first.")] = 0,
    falls_kept: Annotated[
        float,
        Option("--rare-falls", metavar="SHARE", min=0.01, max=1, help="Train on this share of the falls."),
    ] = 1,
    workers: WorkersOption = None,
    rounds: RoundsOption = None,
    seed: SeedOption = None,
    settings: SetOption = None,
    saved: SettingsFile = None,
) -> None:
    """Compare methods by cross-validation, with sweeps, statistics and a leak audit."""
    from mibes_cli.display import progress_bar, show_result
    from mibes_lab.study.design import Design
    from mibes_lab.study.run import run_study

    changes = saved_settings(saved, task.lower()) | changed_settings(settings, rounds=rounds, seed=seed)
    chosen = tuple(only or ()), tuple(method or ())
    design = Design(
        task.lower(), tuple(data), changes, quick, split, partition, packet_loss, *chosen, falls_kept
    )
    out = out or Path("out") / f"{design.task}-study"
    with progress_bar() as on_progress:
        result = run_study(design, out, workers, on_progress)
    show_result(result, out)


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

    fixed = changed_settings(settings, seed=seed)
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
    from mibes.learning.lookup import get_task
    from mibes.learning.released_model import Model

    model = Model(folder)
    task = get_task(model.plan.task)
    rows = ([for_spreadsheet(cell) for cell in row] for row in task.predict(data, model.plan, model.score))
    first = list(islice(rows, 1))  # the data has been read by now, so bad input prints nothing
    if model.about["simulated"]:
        print("This model was trained on simulated data.", file=sys.stderr)
    csv.writer(sys.stdout, lineterminator="\n").writerows(chain([task.predict_columns], first, rows))
