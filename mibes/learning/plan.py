"""Everything a node needs to take part in a run, and a released model needs to be used."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Layout
from mibes.learning.examples import TEST, TRAINING, UNASSIGNED, VALIDATION, Examples
from mibes.learning.scaling import Scale
from mibes.learning.settings import Settings

S = TypeVar("S", bound=Settings)
Thresholds = Mapping[str, Sequence[float]]  # by node, and under EVERYWHERE for all others
EVERYWHERE = "*"


@dataclass(frozen=True)
class Plan(Generic[S]):
    task: str
    layout: Layout
    settings: S
    scale: Scale | None = None
    hold_out: tuple[str, ...] | None = None  # None sets aside the test part of `parts_of`
    repeats: tuple[float, ...] | None = None  # how often an example of each class is shown
    thresholds: Thresholds | None = None  # chosen after the last round

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.model_copy(update=changes))

    def alone(self) -> Self:
        """For a node that trains by itself, and so has no others to keep in step with."""
        return self.with_settings(proximal_mu=0.0, momentum=0.0, drift_correction=False)

    def held_out(self, examples: Examples) -> NDArray[np.bool_]:
        return parts_of(examples) == TEST if self.hold_out is None else np.isin(examples.group, self.hold_out)

    def as_dict(self) -> Mapping[str, Any]:
        return {
            "task": self.task,
            "layout": self.layout.model_dump(),
            "settings": self.settings.model_dump(),
            "scale": self.scale.model_dump() if self.scale else None,
            "hold_out": self.hold_out,
            "repeats": self.repeats,
            "thresholds": self.thresholds,
        }


def stable_hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def is_validation_group(group: str) -> bool:
    """About one group in five, for good, and the same in every zone."""
    return stable_hash(group) % 5 == 0


def standing_part(group: str) -> int:
    """The groups that decide releases are the test part. Another one in five is there to choose thresholds."""
    return TEST if is_validation_group(group) else VALIDATION if stable_hash(group) % 5 == 1 else TRAINING


def parts_of(examples: Examples) -> NDArray[np.int8]:
    """The data's own split and, where it has none, the standing one."""
    parts, open_ = examples.part.copy(), examples.part == UNASSIGNED
    groups, places = np.unique(examples.group[open_], return_inverse=True)
    parts[open_] = np.array([standing_part(group) for group in groups.tolist()], np.int8)[places]
    return parts
