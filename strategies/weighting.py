"""How much each node's update counts. Pure functions; docs/methods.md has the reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float64]

MOST_REPEATS = 50.0


@dataclass(frozen=True)
class Counts:
    zone: str
    examples: int
    severe: int


class Weighting(Enum):
    SIZE = auto()  # flat, by examples
    SIZE_THEN_EQUAL = auto()  # by size within a zone, and zones alike
    SEVERITY = auto()  # by severity within a zone, and again between zones
    SEVERITY_THEN_EQUAL = auto()  # as the paper prints it


def severity_weights(
    examples: Weights, severe: Weights, *, beta: float, total: float | None = None, normalised: bool = False
) -> Weights:
    """beta * (share of examples that are severe) + (1 − beta) * (share of all examples), scaled to add up to 1.

    With `normalised`, the severe shares are first scaled to add up to 1 themselves, so that beta is their true part.
    """
    size = examples / (total or examples.sum())
    severity = severe / examples
    if normalised and severity.any():
        severity = severity / severity.sum()
    raw = beta * severity + (1 - beta) * size
    if not raw.any():
        raw = size
    return raw / float(raw.sum())


def node_weights(
    counts: Sequence[Counts], weighting: Weighting, *, beta: float, normalised: bool = False
) -> Weights:
    """One weight for each update, summing to 1."""
    if not counts or any(not 0 <= node.severe <= node.examples or not node.examples for node in counts):
        raise ValueError(f"need positive example counts, with no more severe than that; got {counts}")
    examples = np.array([node.examples for node in counts], np.float64)
    severe = np.array([node.severe for node in counts], np.float64)
    total = float(examples.sum())
    if weighting is Weighting.SIZE:
        return examples / total
    if weighting is Weighting.SIZE_THEN_EQUAL:
        beta = 0.0

    members: dict[str, list[int]] = {}
    for place, node in enumerate(counts):
        members.setdefault(node.zone, []).append(place)
    between = np.full(len(members), 1 / len(members))
    if weighting is Weighting.SEVERITY:
        # A zone's only node always gets 1 within it, so with equal zones severity would change nothing.
        pooled = np.array([(examples[zone].sum(), severe[zone].sum()) for zone in members.values()])
        between = severity_weights(pooled[:, 0], pooled[:, 1], beta=beta, normalised=normalised)

    weights = np.empty(len(counts))
    over = total if weighting is Weighting.SEVERITY_THEN_EQUAL else None
    for zone, zone_weight in zip(members.values(), between, strict=True):
        weights[zone] = zone_weight * severity_weights(
            examples[zone], severe[zone], beta=beta, total=over, normalised=normalised
        )
    return weights


def class_repeats(counts: Weights) -> Weights:
    """How often to show an example of each class, so that all count alike. A handful is not blown up far."""
    return np.minimum((float(counts.max()) + 10) / (counts + 10), MOST_REPEATS)
