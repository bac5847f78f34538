"""The two halves of the Gaussian mechanism: bound each group's part of a sum, and add noise to the sum."""

import math
import secrets
from typing import Any

import numpy as np
from numpy.typing import NDArray

MANTISSA_BITS = 52


def bounded_sum(by_group: NDArray[Any], bound: float) -> NDArray[np.float64]:
    """Of rows that are each cut to this length. A row with NaN or an infinite value counts for nothing."""
    lengths = np.sqrt(np.einsum("ij,ij->i", by_group, by_group))
    is_finite = np.isfinite(lengths)
    if not is_finite.all():
        return bounded_sum(by_group[is_finite], bound)
    return np.asarray(bound / np.maximum(lengths, bound) @ by_group, np.float64)


def noised(total: NDArray[Any], bound: float, cost: float) -> NDArray[np.float64]:
    """The noise comes from the operating system, as the server knows every seed."""
    from scipy.special import ndtri

    bits = np.frombuffer(secrets.token_bytes(8 * total.size), np.uint64) >> np.uint64(64 - MANTISSA_BITS)
    normal = ndtri((bits + 0.5) / 2**MANTISSA_BITS).reshape(total.shape)
    return np.asarray(total + normal * bound / math.sqrt(cost))
