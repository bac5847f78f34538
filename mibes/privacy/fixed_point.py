"""Numbers as 64-bit words that add up exactly, whatever their order, and whether or not they are masked."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import Rejected

Words = NDArray[np.uint64]
Units = Sequence[float]  # a value has a word for each, which counts that unit

OUT_OF_RANGE = "out-of-range"
NARROW: Units = (2.0**-26,)  # for values up to two thousand million
WIDE: Units = (2.0**52, 1.0, 2.0**-52, 2.0**-104)  # for sums of squares, which may be of any size
MOST_UNITS = 2.0**56.9  # so that the words of 64 nodes cannot overflow


def check_range(values: NDArray[Any], units: Units) -> None:
    """A value that does not fit is refused, and never clipped."""
    limit = MOST_UNITS * units[0]
    if not -limit <= float(values.min(initial=0)) <= float(values.max(initial=0)) <= limit:
        raise Rejected(OUT_OF_RANGE, f"sent values beyond {limit:.0e}")


def encode(values: NDArray[Any], units: Units) -> Words:
    check_range(values, units)
    rest = values.ravel().astype(np.float64)
    words = np.empty((len(units), rest.size), np.int64)
    for row, unit in zip(words, units, strict=True):
        row[:] = np.rint(rest / unit)
        if unit != units[-1]:
            rest -= row * unit
    return words.ravel().view(np.uint64)


def decode(words: Words, units: Units) -> NDArray[np.float64]:
    rows = words.view(np.int64).reshape(len(units), len(words) // len(units))
    return np.asarray(sum(row * unit for row, unit in zip(rows, units, strict=True)))
