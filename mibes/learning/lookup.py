"""The table of tasks. Networks are named by dotted path, so that only training loads torch."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple

from pydantic import ValidationError

from mibes.core.errors import MibesError, explain
from mibes.core.layout import Layout
from mibes.learning.plan import Plan
from mibes.learning.scaling import Scale
from mibes.learning.settings import Settings
from mibes.learning.task import Task


class Entry(NamedTuple):
    task: str
    networks: str  # a mapping from name to a function of the input and output counts, and `network_sizes`


TASKS = {
    "room": Entry("mibes.tasks.room.task:RoomTask", "mibes.tasks.room.networks:NETWORKS"),
    "status": Entry("mibes.tasks.status.task:StatusTask", "mibes.tasks.status.networks:NETWORKS"),
    "fall": Entry("mibes.tasks.fall.task:FallTask", "mibes.tasks.fall.networks:NETWORKS"),
    "door": Entry("mibes.tasks.door.task:DoorTask", "mibes.tasks.door.networks:NETWORKS"),
    "vitals": Entry("mibes.tasks.vitals.task:VitalsTask", "mibes.tasks.vitals.networks:NETWORKS"),
}


def get_task(name: str) -> Task[Any, Any]:
    if name not in TASKS:
        raise MibesError(f"Unknown task {name!r}. Use one of: {', '.join(TASKS)}.")
    task: Task[Any, Any] = resolve_name(TASKS[name].task)()
    return task


def make_settings(task: str, changes: Mapping[str, Any]) -> Settings:
    """The task's defaults, with `changes`."""
    try:
        settings: Settings = get_task(task).settings_type.model_validate(changes)
    except ValidationError as error:
        raise MibesError(f"Settings for {task}: {explain(error)}") from None
    return settings


def plan_from_dict(raw: Mapping[str, Any]) -> Plan[Any]:
    return Plan(
        raw["task"],
        Layout.model_validate(raw["layout"]),
        make_settings(raw["task"], raw["settings"]),
        Scale.model_validate(raw["scale"]) if raw["scale"] else None,
        None if raw["hold_out"] is None else tuple(raw["hold_out"]),
        tuple(raw["repeats"]) if raw["repeats"] else None,
        raw.get("thresholds"),
    )
