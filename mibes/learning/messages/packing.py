"""An answer's sums as one vector of fixed-point words. Masked or not, the server adds up the very same words."""

import math

import numpy as np

from mibes.learning.messages import flower_keys as keys
from mibes.learning.task import Shapes, Sums
from mibes.privacy import fixed_point
from mibes.privacy.fixed_point import Units, Words


def check_ranges(sums: Sums) -> None:
    for name, values in sums.items():
        fixed_point.check_range(values, _units(name))


def weighted(sums: Sums, weight: float) -> Sums:
    """Those that the strategy averages are multiplied by the node's weight."""
    return {
        name: np.float64(weight) * values if name in keys.WEIGHTED else values
        for name, values in sums.items()
    }


def pack(sums: Sums) -> Words:
    parts = [fixed_point.encode(sums[name], _units(name)) for name in sorted(sums)]
    return np.concatenate([np.zeros(0, np.uint64), *parts])


def word_count(shapes: Shapes) -> int:
    return sum(math.prod(shape) * len(_units(name)) for name, shape in shapes.items())


def unpack(words: Words, shapes: Shapes) -> Sums:
    sums = {}
    for name, shape in sorted(shapes.items()):
        own, words = np.split(words, [word_count({name: shape})])
        sums[name] = fixed_point.decode(own, _units(name)).reshape(shape)
    return sums


def _units(name: str) -> Units:
    return fixed_point.WIDE if name == keys.MOMENTS else fixed_point.NARROW
