"""The tasks that are installed. MIBES's own and any plug-in's are found alike, by the entry point `mibes.tasks`."""

import re
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pkgutil import resolve_name
from typing import Any

from mibes.core.errors import MibesError

GROUP = "mibes.tasks"
NAME = re.compile(r"(?!button$|fault$)[a-z][a-z0-9_]{0,19}")  # a task's name is also a kind of alarm


@dataclass(frozen=True)
class TaskEntry:
    """What an entry point names. Its parts are given as `module:name`, so that each process loads only its own."""

    task: str  # a subclass of `Task`
    networks: str = (
        "mibes.training.networks:NETWORKS"  # by name, functions of the counts of inputs and outputs
    )
    tables: str | None = None  # a subclass of `TaskTables`, if it keeps records of its own on a node
    live: str | None = None  # a subclass of `LiveTask`, if nodes score it and raise its alarms
    simulator: str | None = None  # a subclass of `Simulator`
    can_be_missed: bool = (
        False  # staff may record an event that raised no alarm, with `mibes alarms missed-NAME`
    )


@cache
def task_entry_points() -> dict[str, EntryPoint]:
    """MIBES's own come first, so that no plug-in can take one's name."""
    found = sorted(entry_points(group=GROUP), key=lambda point: (not is_built_in(point), point.name))
    points: dict[str, EntryPoint] = {}
    for point in found:
        if NAME.fullmatch(point.name):
            points.setdefault(point.name, point)
    return points


def is_built_in(point: EntryPoint) -> bool:
    return point.module.startswith("mibes.")


def task_names() -> list[str]:
    return list(task_entry_points())


def task_entry(name: str) -> TaskEntry:
    if name not in task_entry_points():
        raise MibesError(f"There is no task {name!r}. Use one of: {', '.join(task_names())}.")
    entry = load_part(name, task_entry_points()[name].value)
    if not isinstance(entry, TaskEntry):
        raise MibesError(f"The entry point of the task {name} does not name a TaskEntry.")
    return entry


def working_entries() -> dict[str, TaskEntry]:
    """Without any plug-in that cannot be loaded, which must not stop commands that do not use it."""
    entries = {}
    for name in task_names():
        try:
            entries[name] = task_entry(name)
        except MibesError:
            continue
    return entries


def load_part(task: str, path: str) -> Any:
    try:
        return resolve_name(path)
    except Exception as error:  # importing a plug-in may raise anything
        raise MibesError(f"The task {task} cannot be loaded: {path} failed with {error!r}.") from error
