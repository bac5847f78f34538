"""Everything a node needs to take part in a run, and a released model needs to be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Layout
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
    hold_out: tuple[str, ...] | None = None  # None sets aside each example's own or standing test part
    spares_standing: bool = False  # the standing test part is not trained on, even when others are held out
    repeats: tuple[float, ...] | None = None  # how often an example of each class is shown
    thresholds: Thresholds | None = None  # chosen after the last round
    facts: Mapping[str, Any] = field(default_factory=dict)  # that a solved start found out

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=self.settings.model_copy(update=changes))

    def alone(self) -> Self:
        """For a node that trains by itself, and so has no others to keep in step with."""
        if self.settings.epsilon:  # its steps have no optimiser but the server's momentum
            return self.with_settings(proximal_mu=0.0)
        return self.with_settings(proximal_mu=0.0, momentum=0.0, drift_correction=False)

    @property
    def required_scale(self) -> Scale:
        if self.scale is None:
            raise ValueError(f"{self.task} needs a scale before it can build inputs")
        return self.scale

    def scaled(self, values: NDArray[np.floating[Any]]) -> NDArray[np.float32]:
        """Rows of the columns that `scale` describes, standardised. Blanks become 0, which is the mean."""
        scores = (values - np.array(self.required_scale.mean)) * np.array(self.required_scale.gain)
        return np.asarray(np.nan_to_num(scores), np.float32)

    def as_dict(self) -> Mapping[str, Any]:
        return {
            "task": self.task,
            "layout": self.layout.model_dump(),
            "settings": self.settings.model_dump(),
            "scale": self.scale.model_dump() if self.scale else None,
            "hold_out": self.hold_out,
            "spares_standing": self.spares_standing,
            "repeats": self.repeats,
            "thresholds": self.thresholds,
            "facts": dict(self.facts),
        }
