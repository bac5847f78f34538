"""From the nodes' mean move to the next model. Pure functions; docs/methods.md has the reasons."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
Floats = NDArray[np.float64]


@dataclass(frozen=True)
class ServerState:
    """What the server carries from one round to the next, besides the model."""

    velocity: Floats = field(default_factory=lambda: np.zeros(1))
    drift: Floats = field(default_factory=lambda: np.zeros(1))  # the weighted sum of all moves so far
    shares: Mapping[str, float] = field(default_factory=dict)  # each node's weight in that sum
    kept: Mapping[str, NDArray[Any]] = field(default_factory=dict)  # by the strategy itself


def step(
    model: Vector,
    mean_move: Floats,
    weights: Mapping[str, float],
    memory: ServerState,
    *,
    momentum: float = 0.0,
    drift_correction: bool = False,
) -> tuple[Vector, ServerState]:
    """With neither option, the next model is the weighted mean of the nodes' models.

    Momentum follows Hsu, Qi and Brown (2019). Drift correction is FedDyn (Acar et al., 2021).
    """
    # Drifts cancel only over all nodes. One that is away counts as it last did, and as not having moved.
    away = {node: share for node, share in memory.shares.items() if node not in weights}
    present_share = 1 - sum(away.values())
    move = present_share * mean_move
    drift = memory.drift
    shares = {}
    if drift_correction:
        shares = {node: present_share * weight for node, weight in weights.items()} | away
        newcomers_share = sum(share for node, share in shares.items() if node not in memory.shares)
        drift = (1 - newcomers_share) * drift + move
        move = move + drift
    velocity = momentum * memory.velocity + move
    return (model + velocity).astype(np.float32), replace(
        memory, velocity=velocity, drift=drift, shares=shares
    )


def next_control(control: Floats, mean_move: Floats, rate: float, present_share: float) -> Floats:
    """SCAFFOLD's shared variate, as a move for each unit of learning rate.

    Each node that trained has changed its own variate by its move less this one, and this one is their mean.
    """
    return control + present_share * (mean_move / rate - control)
