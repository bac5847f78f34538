"""Everything a node needs to take part in a run, and a released model needs to be used."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from mibes.layout import Layout
from mibes.moments import Scale
from mibes.settings import Settings

S = TypeVar("S", bound=Settings)


@dataclass(frozen=True)
class Plan(Generic[S]):
    task: str
    layout: Layout
    settings: S
    scale: Scale | None = None
    hold_out: tuple[str, ...] | None = None  # None sets aside the site's standing validation groups
    repeats: tuple[float, ...] | None = None  # how often an example of each class is shown

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.model_copy(update=changes))

    def alone(self) -> Self:
        """For a node that trains by itself, and so has no others to keep in step with."""
        return self.with_settings(proximal_mu=0.0, momentum=0.0, drift_correction=False)

    def held_out(self, groups: NDArray[np.str_]) -> NDArray[np.bool_]:
        names = self.hold_out
        if names is None:
            names = tuple(group for group in np.unique(groups).tolist() if is_validation_group(group))
        return np.isin(groups, names)

    def as_dict(self) -> Mapping[str, Any]:
        return {
            "task": self.task,
            "layout": self.layout.model_dump(),
            "settings": self.settings.model_dump(),
            "scale": self.scale.model_dump() if self.scale else None,
            "hold_out": self.hold_out,
            "repeats": self.repeats,
        }


def stable_hash(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8])


def is_validation_group(group: str) -> bool:
    """About one group in five, for good, and the same in every zone."""
    return stable_hash(group) % 5 == 0
