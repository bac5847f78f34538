"""From the nodes' weighted updates to the next model. Pure functions; docs/methods.md has the reasons."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]


@dataclass(frozen=True)
class ServerState:
    """What the server carries from one round to the next, besides the model."""

    velocity: NDArray[np.float64] = field(default_factory=lambda: np.zeros(1))
    drifts: Mapping[str, Vector] = field(default_factory=dict)  # the sum of each node's moves so far
    shares: Mapping[str, float] = field(default_factory=dict)  # their weights in the last step

    def as_arrays(self) -> dict[str, NDArray[Any]]:
        arrays = {f"drift/{node}": drift for node, drift in self.drifts.items()}
        return {
            "velocity": self.velocity,
            "shares": np.array([self.shares[node] for node in sorted(self.drifts)]),
            **arrays,
        }

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "ServerState":
        drifts = {
            name.removeprefix("drift/"): arrays[name] for name in sorted(arrays) if name.startswith("drift/")
        }
        return cls(arrays["velocity"], drifts, dict(zip(drifts, arrays["shares"].tolist(), strict=True)))


def weighted_mean(updates: Sequence[Vector], weights: Sequence[float]) -> NDArray[np.float64]:
    mean = np.zeros(updates[0].shape)
    for update, weight in zip(updates, weights, strict=True):
        mean += np.float64(weight) * update
    return mean


def step(
    model: Vector,
    updates: Mapping[str, Vector],
    weights: Sequence[float],
    memory: ServerState,
    *,
    momentum: float = 0.0,
    drift_correction: bool = False,
) -> tuple[Vector, ServerState]:
    """With neither option, the next model is the weighted mean of the updates.

    Momentum follows Hsu, Qi and Brown (2019). Drift correction is FedDyn (Acar et al., 2021), with each
    node's linear term kept here: the node's proximal term is centred on the model minus its drift.
    """
    shares = dict(zip(updates, weights, strict=True))
    # Drifts cancel only over all nodes. One that is away counts as it last did, and as not having moved.
    away = {node: share for node, share in memory.shares.items() if node not in updates}
    shares = {node: share * (1 - sum(away.values())) for node, share in shares.items()} | away
    target = weighted_mean([updates.get(node, model) for node in shares], list(shares.values()))
    drifts = dict(memory.drifts)
    if drift_correction:
        drifts |= {node: drifts.get(node, 0) + (update - model) for node, update in updates.items()}
        target += weighted_mean([drifts[node] for node in shares], list(shares.values()))
    velocity = momentum * memory.velocity + (target - model)
    return (model + velocity).astype(np.float32), ServerState(
        velocity, drifts, {node: shares[node] for node in drifts}
    )
