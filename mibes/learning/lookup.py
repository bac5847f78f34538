"""From a task's name to its parts."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from mibes.core.errors import MibesError, explain
from mibes.core.layout import Layout
from mibes.core.registry import load_part, task_entry
from mibes.learning.plan import Plan
from mibes.learning.scaling import Scale
from mibes.learning.settings import Settings
from mibes.learning.task import Dataset, Lossy, OwnColumns, Task


@cache
def get_task(name: str) -> Task[Any, Any]:
    task: Task[Any, Any] = load_part(name, task_entry(name).task)()
    return task


def make_settings(task: str, changes: Mapping[str, Any]) -> Settings:
    """The task's defaults, with `changes`."""
    settings_type = get_task(task).settings_type
    try:
        settings: Settings = settings_type.model_validate(changes)
    except ValidationError as error:
        known = settings_type.model_fields
        meant = [
            close for name in changes.keys() - known.keys() for close in get_close_matches(name, known, 1)
        ]
        hint = f". Did you mean {', '.join(sorted(meant))}?" if meant else ""
        raise MibesError(f"Settings for {task}: {explain(error)}{hint}") from None
    return settings


def plan_from_dict(raw: Mapping[str, Any]) -> Plan[Any]:
    return Plan(
        task=raw["task"],
        layout=Layout.model_validate(raw["layout"]),
        settings=make_settings(raw["task"], raw["settings"]),
        scale=Scale.model_validate(raw["scale"]) if raw["scale"] else None,
        hold_out=None if raw["hold_out"] is None else tuple(raw["hold_out"]),
        spares_standing=raw.get("spares_standing", False),
        repeats=tuple(raw["repeats"]) if raw["repeats"] else None,
        thresholds=raw.get("thresholds"),
        facts=raw.get("facts", {}),
    )


def read_dataset(
    name: str, paths: Sequence[Path], settings: Settings, packet_loss: float = 0.0
) -> Dataset[Any]:
    task = get_task(name)
    if isinstance(task, OwnColumns):
        return task.read_as(paths, settings)
    return task.read_with_loss(paths, packet_loss) if isinstance(task, Lossy) else task.read(paths)
