"""Standardise inputs across zones from counts, sums and summed squares alone."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Floats = NDArray[np.float64]

MIN_VALUES = 10


class Scale(BaseModel):
    model_config = ConfigDict(frozen=True)

    mean: tuple[float, ...]
    gain: tuple[float, ...]  # 1 / standard deviation, or 0 for a column that nobody could describe


def moments(columns: Iterable[NDArray[np.floating[Any]]]) -> Floats:
    """Count, sum, and squares summed about the mean, for each column: shape (3, columns). NaN is a blank.

    A column with few values, or only one distinct value, is withheld: its mean would be a row or a tag id.
    """
    rows = []
    for raw in columns:
        known = raw[~np.isnan(raw)].astype(np.float64)
        telling = len(known) < MIN_VALUES or not np.ptp(known)
        rows.append(
            (0, 0, 0) if telling else (len(known), known.sum(), np.square(known - known.mean()).sum())
        )
    return np.array(rows, np.float64).T


def combine(parts: Floats) -> Scale:
    """The scale of the pooled rows, from moments of shape (zones, 3, columns) (Chan, Golub and LeVeque)."""
    counts, sums, squares = parts[:, 0], parts[:, 1], parts[:, 2]
    total = np.maximum(counts.sum(axis=0), 1)
    mean = sums.sum(axis=0) / total
    between = counts * np.square(sums / np.maximum(counts, 1) - mean)
    deviation = np.sqrt((squares + between).sum(axis=0) / total)
    gain = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
    return Scale(mean=tuple(mean.tolist()), gain=tuple(gain.tolist()))
