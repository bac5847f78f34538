"""Standardise inputs across zones from counts, sums and summed squares alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Floats = NDArray[np.float64]

MIN_VALUES = 10
ROUNDING = 1e-13  # of the mean square. A variance below this is only the error of the sums


class Scale(BaseModel):
    model_config = ConfigDict(frozen=True)

    mean: tuple[float, ...]
    # 1 / standard deviation, or 0 for a column that has too few values or never varies
    gain: tuple[float, ...]


def moments(values: NDArray[np.floating[Any]]) -> Floats:
    """The count, the sum and the sum of squares of each column: shape (3, columns). NaN is a blank."""
    is_known = ~np.isnan(values)
    known = np.where(is_known, values, 0).astype(np.float64)
    return np.array([is_known.sum(axis=0), known.sum(axis=0), np.einsum("ij,ij->j", known, known)])


def scale_of(totals: Floats) -> Scale:
    """From the moments of all zones, added up."""
    counts, sums, squares = totals
    mean = sums / np.maximum(counts, 1)
    mean_square = squares / np.maximum(counts, 1)
    variance = mean_square - np.square(mean)
    is_usable = (counts >= MIN_VALUES) & (variance > ROUNDING * mean_square)
    gain = np.where(is_usable, 1 / np.sqrt(np.where(is_usable, variance, 1)), 0)
    return Scale(mean=tuple(np.where(counts >= MIN_VALUES, mean, 0).tolist()), gain=tuple(gain.tolist()))
