"""The scale of inputs that have no usual one, under differential privacy.

Each group puts one value of each column in a histogram whose bins are fixed beforehand. They grow in proportion, so
any unit fits. Only bins that stand clear of the noise are believed.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from mibes.learning.scaling import Scale

_SIZES = 2.0 ** np.arange(-12, 34, 0.5)
EDGES = np.concatenate([-_SIZES[::-1], _SIZES])
MIDDLES = np.concatenate([EDGES[:1], (EDGES[1:] + EDGES[:-1]) / 2, EDGES[-1:]])
WIDTHS = np.concatenate([[0], np.diff(EDGES), [0]])
BINS = len(MIDDLES)
# The noise is the same in every bin, and most bins are empty. So it is measured on the lower half of them.
CLEAR_DEVIATIONS = 4.0
LOWER_QUARTILE = float(ndtri(0.25))


def histograms(values: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    """A row of `values` for each group. No group adds more to the length than the root of the count of columns."""
    counts = [
        np.bincount(np.searchsorted(EDGES, column[~np.isnan(column)]), minlength=BINS) for column in values.T
    ]
    return np.array(counts, np.float64).reshape(-1, BINS)


def scale_of_histograms(totals: NDArray[np.float64]) -> Scale:
    noise = max(float(np.percentile(totals, 25)) / LOWER_QUARTILE, 0)
    # Two neighbours are judged together, so that a column that is spread over many bins is not lost.
    padded = np.pad(totals, ((0, 0), (1, 1)))
    beside = np.maximum(padded[:, :-2], padded[:, 2:])
    is_clear = (
        (totals > noise) & (totals + beside > CLEAR_DEVIATIONS * np.sqrt(2) * noise) & (beside > 2 * noise)
    )
    counts = np.where(is_clear | (totals > (CLEAR_DEVIATIONS + 1) * noise), totals, 0)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9)
    mean = shares @ MIDDLES
    variance = (shares * (np.square(MIDDLES - mean[:, None]) + np.square(WIDTHS) / 12)).sum(axis=1)
    is_only_zero = shares[:, BINS // 2] == 1  # such as a flag that few have set
    gain = np.where(is_only_zero, 1, np.where(variance > 0, 1 / np.sqrt(np.maximum(variance, 1e-30)), 0))
    return Scale(mean=tuple(mean.tolist()), gain=tuple(gain.tolist()))
