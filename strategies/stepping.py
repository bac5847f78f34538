"""From the nodes' weighted updates to the next model. Pure functions; docs/methods.md has the reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]


@dataclass(frozen=True)
class Memory:
    """What the server carries from one round to the next, besides the model."""

    velocity: NDArray[np.float64] = field(default_factory=lambda: np.zeros(1))
    drifts: Mapping[str, Vector] = field(default_factory=dict)  # the sum of each node's moves so far

    def as_arrays(self) -> dict[str, NDArray[Any]]:
        return {"velocity": self.velocity, **{f"drift/{node}": drift for node, drift in self.drifts.items()}}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "Memory":
        drifts = {
            name.removeprefix("drift/"): drift for name, drift in arrays.items() if name.startswith("drift/")
        }
        return cls(arrays["velocity"], drifts)


def weighted_mean(updates: Sequence[Vector], weights: Sequence[float]) -> NDArray[np.float64]:
    mean = np.zeros(updates[0].shape)
    for update, weight in zip(updates, weights, strict=True):
        mean += np.float64(weight) * update
    return mean


def step(
    model: Vector,
    updates: Mapping[str, Vector],
    weights: Sequence[float],
    memory: Memory,
    *,
    momentum: float = 0.0,
    drift_correction: bool = False,
) -> tuple[Vector, Memory]:
    """With neither option, the next model is the weighted mean of the updates.

    Momentum follows Hsu, Qi and Brown (2019). Drift correction is FedDyn (Acar et al., 2021), with each
    node's linear term kept here: the node's proximal term is centred on the model minus its drift.
    """
    target = weighted_mean(list(updates.values()), weights)
    drifts = dict(memory.drifts)
    if drift_correction:
        drifts |= {node: drifts.get(node, 0) + (update - model) for node, update in updates.items()}
        target += weighted_mean([drifts[node] for node in updates], weights)
    velocity = momentum * memory.velocity + (target - model)
    return (model + velocity).astype(np.float32), Memory(velocity, drifts)
