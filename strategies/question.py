"""One question to all nodes, and what their answers add up to."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.learning.plan import Plan
from mibes.learning.release.run_record import Attendance
from mibes.learning.task import Shapes, Sums
from strategies.weighting import Counts


@dataclass(frozen=True)
class Question:
    message_type: str
    plan: Plan[Any]
    shapes: Shapes  # of the sums that each answer holds
    weights: NDArray[np.float32] | None = None  # the model's
    control: NDArray[np.float32] | None = None  # SCAFFOLD's shared variate
    config: Mapping[str, Any] = field(default_factory=dict)
    config_by_node: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    rivals: Mapping[str, bytes] = field(default_factory=dict)
    # From the nodes' counts to their weights, for the sums that are averaged
    weigh: Callable[[Mapping[str, Counts]], dict[str, float]] | None = None
    # Raises `Rejected` for sums that no honest nodes would send, if the largest of them has so many examples
    check: Callable[[Sums, int], None] | None = None

    @property
    def is_noisy(self) -> bool:
        return bool(self.plan.settings.epsilon)


@dataclass(frozen=True)
class Totals:
    sums: Sums
    counts: dict[str, Counts]  # of the nodes that answered, and have examples
    node_weights: dict[str, float]  # empty if nothing was averaged
    attendance: Attendance

    @property
    def has_quorum(self) -> bool:
        return len(self.counts) >= self.attendance.quorum and not self.attendance.failure
