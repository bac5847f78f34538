"""What sets one strategy apart from another: how much each node counts, and how the model then steps."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mibes.core.errors import MibesError
from mibes.learning import own_code
from mibes.learning.settings import Settings
from strategies.weighting import Counts, Weighting, node_weights

Floats = NDArray[np.float64]
Memory = dict[str, NDArray[Any]]


class Strategy:
    """As it stands, it is FedAvg. Override either method.

    The server never sees one node's update, as under masks it gets only their weighted mean.
    """

    proximal = False  # whether the nodes train with the FedProx term

    def weights(self, nodes: Sequence[Counts]) -> ArrayLike:
        """One for each node, from its `zone`, its `examples` and how many are `severe`. They need not add up to 1."""
        return [node.examples for node in nodes]

    def step(self, model: Floats, move: Floats, memory: Memory, server_round: int) -> ArrayLike:
        """The next model, from the nodes' weighted mean move. Arrays that are put in `memory` last for the run."""
        return model + move


class Zoned(Strategy):
    proximal = True

    def __init__(self, weighting: Weighting, settings: Settings) -> None:
        self._weighting = weighting
        self._settings = settings

    def weights(self, nodes: Sequence[Counts]) -> Floats:
        settings = self._settings
        return node_weights(
            nodes, self._weighting, beta=settings.beta, normalised=settings.normalised_severity
        )


class FedAdam(Strategy):
    """Reddi et al. (2021), with the constants and the correction of bias that Flower's own has."""

    FIRST_DECAY = 0.9
    SECOND_DECAY = 0.99
    TAU = 1e-3

    def __init__(self, rate: float) -> None:
        self._rate = rate

    def step(self, model: Floats, move: Floats, memory: Memory, server_round: int) -> Floats:
        first, second = self.FIRST_DECAY, self.SECOND_DECAY
        memory["mean"] = mean = first * memory.get("mean", 0) + (1 - first) * move
        memory["square"] = square = second * memory.get("square", 0) + (1 - second) * np.square(move)
        rate = self._rate * np.sqrt(1 - second ** (server_round + 1)) / (1 - first ** (server_round + 1))
        return np.asarray(model + rate * mean / (np.sqrt(square) + self.TAU))


def strategy_of(settings: Settings) -> Strategy:
    match settings.strategy:
        case "fedavg" | "scaffold":  # SCAFFOLD differs in how the nodes train
            return Strategy()
        case "fedadam":
            return FedAdam(settings.server_rate)
        case "fedprox":
            return Zoned(Weighting.SIZE, settings)
        case "hier-fl":
            return Zoned(Weighting.SIZE_THEN_EQUAL, settings)
        case "sa-hfl":
            return Zoned(
                Weighting.SEVERITY_THEN_EQUAL if settings.equal_zones else Weighting.SEVERITY, settings
            )
    return _own(settings.strategy)


def _own(name: str) -> Strategy:
    """An object is copied, so that no run inherits what another left in it."""
    found = own_code.resolve(name)
    strategy = found() if inspect.isclass(found) and issubclass(found, Strategy) else found
    if not isinstance(strategy, Strategy):
        raise MibesError(
            f"The strategy {name} must be a subclass of mibes_lab.Strategy, or an object of one."
        )
    kind = type(strategy)
    is_plain = kind.weights is Strategy.weights and kind.step is Strategy.step and not strategy.proximal
    if is_plain and kind is not Strategy:
        raise MibesError(f"The strategy {name} has neither `weights` nor `step`, so it would only be FedAvg.")
    return copy.deepcopy(strategy)


def shares_of(strategy: Strategy, nodes: Sequence[Counts]) -> Floats:
    weights = np.asarray(strategy.weights(nodes), np.float64)
    if weights.shape != (len(nodes),) or not (weights >= 0).all() or not 0 < weights.sum() < np.inf:
        raise MibesError(
            f"The strategy must give each of {len(nodes)} nodes a weight of 0 or more, and gave {weights}."
        )
    return np.asarray(weights / weights.sum())
