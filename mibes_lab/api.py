"""MIBES from Python. The commands of the same names call these, and docs/python.md has a tutorial.

Heavy libraries are imported only when a function is called.
"""

import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from mibes.core.errors import MibesError
from mibes.core.garbage import seldom_swept

if TYPE_CHECKING:
    from pandas import DataFrame

    from mibes.learning.release.run_record import Run
    from mibes_lab.reports.run_report import Result
    from mibes_lab.studies.report import StudyResult

Where: TypeAlias = str | PathLike[str]
# A task that reads a folder takes its tables by name, such as {"packets": ..., "rooms": ..., "anchors": ...}.
OneSource: TypeAlias = "Where | DataFrame | Mapping[str, DataFrame]"
Data: TypeAlias = "OneSource | Sequence[OneSource]"

DECIMAL_COLUMNS = ("probability", "risk")


@seldom_swept()
def train(
    task: str,
    data: Data,
    out: Where | None = None,
    *,
    hold_out: Sequence[str] | str = (),
    on_round: "Callable[[str, Run], None]" = lambda stage, run: None,
    **settings: Any,
) -> "Result":
    """Train by federation in this process, and score the model beside the rule, local and pooled training.

    Any setting is a keyword. `network` and `strategy` may also be objects. The model and its report go into `out`.
    """
    from mibes.learning.lookup import make_settings
    from mibes_lab.training import train_and_score

    task = _task_name(task)
    checked = make_settings(task, _named(settings))
    folder = Path(out or Path("out") / task)
    with _as_paths(task, data) as paths:
        result = train_and_score(task, paths, folder, checked, _listed(hold_out), on_round)
    result.write(folder)
    return result


@seldom_swept()
def study(
    task: str,
    data: Data,
    out: Where | None = None,
    *,
    quick: bool = False,
    seeds: int | Sequence[int] = 1,
    only: Sequence[str] | str = (),
    methods: Sequence[str] | Mapping[str, Mapping[str, Any]] = (),
    split: str = "group",
    partition: str = "natural",
    alpha: float = 0.3,
    packet_loss: float = 0.0,
    events_kept: float = 1.0,
    workers: int | None = None,
    on_progress: Callable[[float, float], None] = lambda done, total: None,
    **settings: Any,
) -> "StudyResult":
    """Compare methods by cross-validation. Run again with the same `out`, it goes on from where it was.

    `seeds` is how many, or which. `methods` names some of the built-in ones, or maps your own names to settings.
    """
    from mibes.learning.lookup import make_settings
    from mibes_lab.studies.design import Design, known_methods
    from mibes_lab.studies.run import run_study

    task = _task_name(task)
    changes = _named(settings)
    first_seed = make_settings(task, changes).seed
    all_seeds = tuple(
        range(first_seed, first_seed + seeds) if isinstance(seeds, int) else dict.fromkeys(seeds)
    )
    if isinstance(methods, Mapping):
        own_methods = {name: _named(own) for name, own in methods.items()}
        built_in: tuple[str, ...] = ()
    else:
        built_in, own_methods = known_methods(_listed(methods))
    with _as_paths(task, data) as paths:
        design = Design(
            task,
            tuple(paths),
            changes | {"seed": all_seeds[0]} if all_seeds else changes,
            quick=quick,
            split=split,
            partition=partition,
            packet_loss=packet_loss,
            sections=_listed(only),
            methods=built_in,
            events_kept=events_kept,
            own_methods=own_methods,
            seeds=all_seeds,
            alpha=alpha,
        )
        return run_study(design, Path(out or Path("out") / f"{task}-study"), workers, on_progress)


@seldom_swept()
def predict(model: "Where | Result", data: Data) -> "DataFrame":
    """The answers of a trained model, which is what `train` returned or the folder that it wrote.

    The answers for a table's DataFrame have its index, so that they can be assigned to it.
    """
    import pandas as pd

    with answers(model, data) as (columns, rows):
        frame = pd.DataFrame(list(rows), columns=list(columns))
    if isinstance(data, pd.DataFrame) and columns[0] == "row" and len(frame) == len(data):
        frame.index = data.index
    return frame.astype({name: float for name in DECIMAL_COLUMNS if name in columns})


@contextmanager
def answers(
    model: "Where | Result", data: Data
) -> Iterator[tuple[Sequence[str], Iterator[Sequence[object]]]]:
    """The names of the columns, and the rows one by one."""
    import logging

    from mibes.learning.lookup import get_task
    from mibes.learning.release.released_model import Model

    if not isinstance(model, str | PathLike) and not hasattr(model, "folder"):
        raise MibesError("Give the model first, as what `train` returned or its folder, and then the data.")
    released = Model(Path(model) if isinstance(model, str | PathLike) else model.folder)
    task = get_task(released.plan.task)
    if released.about["simulated"]:
        logging.getLogger(__name__).warning("This model was trained on simulated data.")
    with _as_paths(released.plan.task, data) as paths:
        yield task.predict_columns, task.predict(paths, released.plan, released.score)


def _task_name(task: object) -> str:
    if not isinstance(task, str):
        raise MibesError('Give the name of the task first, such as "table", and then the data.')
    return task.lower()


def _listed(names: Sequence[str] | str) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _named(settings: Mapping[str, Any]) -> dict[str, Any]:
    from mibes.learning.own_code import name_for

    return {
        key: name_for(value) if key in ("network", "strategy") and not isinstance(value, str) else value
        for key, value in settings.items()
    }


@contextmanager
def _as_paths(task: str, data: Data) -> Iterator[list[Path]]:
    """DataFrames are written to a private folder, so that they are checked just as files are."""
    sources = data if isinstance(data, list | tuple) else [data]
    if not sources:
        raise MibesError("Give some data.")
    with tempfile.TemporaryDirectory(prefix="mibes-") as scratch:
        try:
            yield [_as_path(task, source, Path(scratch) / str(place)) for place, source in enumerate(sources)]
        except MibesError as error:
            raise MibesError(_without_scratch(str(error), scratch)) from error.__cause__


def _without_scratch(message: str, scratch: str) -> str:
    """The caller knows their DataFrames, and not the files that those were written to."""
    folder = rf"{re.escape(scratch)}[/\\]\d+[/\\]"
    message = re.sub(rf"{folder}frame\.npz:(\d+)", r"Row \1 of the DataFrame, counting from 1", message)
    message = re.sub(rf"{folder}frame\.npz", "The DataFrame", message)
    return re.sub(folder, "", message)


def _as_path(task: str, source: Any, folder: Path) -> Path:
    if isinstance(source, str | PathLike):
        return Path(source)

    import pandas as pd

    from mibes.learning.lookup import get_task
    from mibes.learning.task import OwnColumns

    folder.mkdir()
    reader = get_task(task)
    if isinstance(source, pd.DataFrame):
        if isinstance(reader, OwnColumns):
            return reader.save_frame(source, folder)
        source.to_csv(folder / "DataFrame.csv", index=False)
        return folder / "DataFrame.csv"
    if not isinstance(source, Mapping) or not all(str(name).isidentifier() for name in source):
        raise MibesError("Data must be a path, a DataFrame, or a mapping from tables' names to DataFrames.")
    for name, frame in source.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder
