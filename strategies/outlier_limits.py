"""Limits on how far any one node can move the model. Each is relative to the middle node."""

from collections.abc import Sequence
from statistics import median_low

import numpy as np
from numpy.typing import NDArray

from strategies.weighting import Counts, Weights

NORM_TIMES = 4.0
COUNT_TIMES = 20
CLASS_TIMES = 8.0
MOMENT_TIMES = 20.0


def norm_shares(model: NDArray[np.float32], updates: Sequence[NDArray[np.float32]]) -> Weights:
    """The share of each update's move that lies within the bound: 1 for all but outliers."""
    norms = np.array([np.linalg.norm(update.astype(np.float64) - model) for update in updates])
    bound = NORM_TIMES * median_low(norms.tolist())
    return np.asarray(np.divide(bound, norms, out=np.ones_like(norms), where=(norms > bound) & (bound > 0)))


def bounded_counts(counts: Sequence[Counts]) -> list[Counts]:
    most = COUNT_TIMES * median_low(node.examples for node in counts)
    return [Counts(c.zone, most, c.severe * most // c.examples) if c.examples > most else c for c in counts]


def bounded_weights(weights: Weights) -> Weights:
    """No weight above 0.75, or ten times an equal share. With two nodes there is no majority to side with."""
    most = min(0.75, 10 / len(weights)) if len(weights) > 2 else 1.0
    capped = np.zeros(len(weights), bool)
    while (over := weights > most + 1e-12).any():
        capped |= over
        rest = np.where(capped, 0, weights + 1e-12)
        weights = np.where(capped, most, rest * (1 - most * capped.sum()) / rest.sum())
    return weights


def bounded_totals(parts: NDArray[np.float64], times: float = COUNT_TIMES) -> NDArray[np.float64]:
    """Counts with a node on the first axis, scaled down where its total is far above the middle node's."""
    totals = parts.reshape(len(parts), -1).sum(axis=1)
    if np.count_nonzero(totals) < 3:
        return parts
    shares = np.minimum(times * median_low(totals[totals > 0].tolist()) / np.maximum(totals, 1e-9), 1)
    return np.asarray(parts * shares.reshape(-1, *[1] * (parts.ndim - 1)))


def bounded_moments(parts: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of shape (nodes, 3, columns). A node's column is dropped if its mean or spread is far from the rest."""
    parts = parts.copy()
    for column in parts.transpose(2, 0, 1):
        known = np.flatnonzero(column[:, 0] > 0)
        if len(known) >= 3:
            mean, spread = column[known, 1] / column[known, 0], np.sqrt(column[known, 2] / column[known, 0])
            far = np.maximum(np.abs(mean - np.median(mean)), spread) > MOMENT_TIMES * np.median(spread)
            column[known] *= (bounded_totals(column[known, :1]) / column[known, :1]) * ~far[:, None]
    return parts
