"""A live node keeps back whatever would tell the server about fewer than five people."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from client_app.request import Request
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.messages import flower_keys as keys
from mibes.learning.privacy.small_groups import (
    FEWEST_PEOPLE,
    HELD_OUT,
    TRAINING,
    VALIDATION,
    People,
    part_behind,
)
from mibes.learning.task import Sums, Task

ROUGH_COUNTS = (64, 512, 4096, 32768, 262144)


class Witnesses:
    """Who has a value in each column. Even in a large ward, a rare test may have been done on one patient."""

    def __init__(self, columns: int) -> None:
        self._groups: list[set[str]] = [set() for _ in range(columns)]

    def add(self, values: NDArray[Any], groups: NDArray[np.str_]) -> None:
        for column, seen in zip(values.T, self._groups, strict=True):
            if len(seen) < FEWEST_PEOPLE:
                seen.update(groups[~np.isnan(column)].tolist())

    @property
    def are_enough(self) -> NDArray[np.bool_]:
        return np.array([len(seen) >= FEWEST_PEOPLE for seen in self._groups])


def protects_people(request: Request) -> bool:
    return request.home.hides_small_groups and request.work.task.is_about_people


def people_of(request: Request) -> People:
    if not protects_people(request):
        return {}
    work = request.work
    parts = {TRAINING: work.distinct, VALIDATION: work.validation, HELD_OUT: work.held_out}
    return {part: _people_in(examples) for part, examples in parts.items()}


def declared_examples(request: Request) -> int:
    """One patient's count of examples is the length of their stay, so that of a few is rounded far up."""
    if not _trains_on_few(request):
        return len(request.work.training)
    return next((count for count in ROUGH_COUNTS if count >= len(request.work.distinct)), ROUGH_COUNTS[-1])


def declared_severe(request: Request) -> int:
    return 0 if _trains_on_few(request) else int(request.work.training.severe.sum())


def without(small_parts: Collection[str], sums: Sums, task: Task[Any, Any]) -> Sums:
    """With zeros for the sums that rest on those parts."""

    def may_leave(name: str) -> bool:
        return part_behind(name) not in small_parts or (task.trains_on_few and name in keys.WEIGHTED)

    return {name: values if may_leave(name) else np.zeros_like(values) for name, values in sums.items()}


def _trains_on_few(request: Request) -> bool:
    return protects_people(request) and 0 < _people_in(request.work.distinct) < FEWEST_PEOPLE


def _people_in(examples: Examples) -> int:
    return min(len(np.unique(examples.group[examples.label != UNLABELLED])), FEWEST_PEOPLE)
