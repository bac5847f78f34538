"""What `mibes study` and `mibes tune` may try for a task, and what the leak audit looks at."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Range(NamedTuple):
    """The values that `mibes tune` may give a setting."""

    low: float
    high: float
    log: bool = False
    whole: bool = False

    def at(self, share: float) -> float:
        """To three figures, so that what is written for people is exactly what was tried."""
        if self.log:
            value = self.low * (self.high / self.low) ** share
        else:
            value = self.low + share * (self.high - self.low)
        return round(value) if self.whole else float(f"{value:.3g}")


OVERFITTING = {"rounds": 8, "steps": 200, "weight_decay": 0.0, "label_smoothing": 0.0}
USUAL_SPACE = {
    "learning_rate": Range(3e-4, 1e-2, log=True),
    "proximal_mu": Range(1e-4, 0.1, log=True),
    "beta": Range(0, 1),
}


@dataclass(frozen=True)
class StudyHints:
    quick: Mapping[str, Any] = field(default_factory=lambda: {"rounds": 4})  # settings for a short run
    # What the paper's methods are run with, in a full study and in a quick one
    paper: Mapping[str, Any] = field(default_factory=dict)
    quick_paper: Mapping[str, Any] = field(default_factory=dict)
    # Other inputs or networks, by title
    variants: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    # Settings with which a model learns its few examples by heart, to show that the privacy audit can find that
    overfitting: Mapping[str, Any] = field(default_factory=lambda: OVERFITTING)
    space: Mapping[str, Range] = field(default_factory=lambda: USUAL_SPACE)  # what `mibes tune` searches
    rare_events: str = ""  # what a run of severe examples is called, if a study may make them rarer


@dataclass(frozen=True)
class Candidates:
    """Columns that a careless study could use as inputs, for the leak audit. NaN is a blank."""

    label: NDArray[np.int64]
    group: NDArray[np.str_]
    columns: dict[str, NDArray[np.float64]]
    signals: frozenset[str] = frozenset()  # columns that are meant to tell the label, and so are no leak
