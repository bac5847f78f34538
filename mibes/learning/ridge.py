"""Ridge regression onto classes, from sums. Adding the nodes' sums gives exactly what pooling their examples would.

With a fixed random layer in front, this is Fed3R (Fanì et al., 2024).
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError

GRAM = "gram"
CROSS = "cross"


def ridge_shapes(features: int, classes: int) -> dict[str, tuple[int, ...]]:
    width = features + 1  # for the intercept
    return {GRAM: (width * (width + 1) // 2,), CROSS: (width, classes)}


class RidgeSums:
    def __init__(self, features: int, classes: int) -> None:
        self._gram = np.zeros((features + 1, features + 1), np.float32)
        self._cross = np.zeros((features + 1, classes), np.float32)

    def add(self, features: NDArray[np.float32], labels: NDArray[np.int64], weights: NDArray[Any]) -> None:
        roots = np.sqrt(weights, dtype=np.float32)[:, None]
        weighted = np.hstack([features * roots, roots])
        self._gram += weighted.T @ weighted
        self._cross += weighted.T @ (roots * (labels[:, None] == np.arange(self._cross.shape[1])))

    def as_arrays(self) -> dict[str, NDArray[np.float32]]:
        """The Gram matrix is symmetric, so only its upper triangle is sent."""
        return {GRAM: self._gram[_upper(len(self._gram))], CROSS: self._cross}


def solve_ridge(totals: Mapping[str, NDArray[Any]], strength: float) -> tuple[NDArray[Any], NDArray[Any]]:
    """The weights, of shape (classes, features), and the intercepts. The penalty is `strength` for each example."""
    from scipy import linalg

    width = len(totals[CROSS])
    gram = np.zeros((width, width))
    gram[_upper(width)] = totals[GRAM]
    gram[np.diag_indices(width)] += strength * max(gram[-1, -1], 1)
    try:
        solution = linalg.cho_solve(linalg.cho_factor(gram, check_finite=False), totals[CROSS])
    except linalg.LinAlgError:
        raise MibesError(
            "The nodes' sums are not those of any examples, so one of the nodes is faulty."
        ) from None
    return solution[:-1].T, solution[-1]


@cache
def _upper(width: int) -> NDArray[np.bool_]:
    return np.triu(np.ones((width, width), bool))
