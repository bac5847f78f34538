"""Limits on the weight of any one node. They need only the nodes' counts."""

from collections.abc import Sequence
from statistics import median_low

import numpy as np

from strategies.weighting import Counts, Weights

COUNT_TIMES = 20  # as many examples as the middle node has
MOST_WEIGHT = 0.75
MOST_EQUAL_SHARES = 10


def bounded_counts(counts: Sequence[Counts]) -> list[Counts]:
    most = COUNT_TIMES * median_low(node.examples for node in counts)
    return [
        Counts(node.zone, most, node.severe * most // node.examples) if node.examples > most else node
        for node in counts
    ]


def bounded_weights(weights: Weights) -> Weights:
    """With two nodes there is no majority to side with, and so no bound."""
    most = min(MOST_WEIGHT, MOST_EQUAL_SHARES / len(weights)) if len(weights) > 2 else 1.0
    is_capped = np.zeros(len(weights), bool)
    while (is_over := weights > most + 1e-12).any():
        is_capped |= is_over
        rest = np.where(is_capped, 0, weights + 1e-12)
        weights = np.where(is_capped, most, rest * (1 - most * is_capped.sum()) / rest.sum())
    return weights
