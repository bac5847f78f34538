"""Wrist motion: its samples, its trials, and its message."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from mibes.core.times import UNIX_FROM_S, UNIX_UNTIL_S

Samples = NDArray[np.float64]  # a row for each, in time order: seconds, then x, y and z in g

MAX_G = 400.0
MAX_MESSAGE_SAMPLES = 2000
SLOWEST_HZ = 5.0
PLAUSIBLE_G = (0.3, 3.0)  # for the median strength of any wearer's motion, which is gravity
NARROW_G = (1.97, 2.1)  # where an axis stops on a sensor that is set to 2 g
CLIPS_TO_BE_SURE = 5
NARROW_WORDS = "measures only up to 2 g, so more falls are missed. Set it to 4 g or more if it allows."

Moment = Annotated[float, Field(ge=UNIX_FROM_S * 1000, lt=UNIX_UNTIL_S * 1000)]
Axis = Annotated[float, Field(ge=-MAX_G, le=MAX_G)]
Sample = tuple[Moment, Axis, Axis, Axis]


class MotionMessage(BaseModel):
    """From a wearable's gateway. Each sample is Unix milliseconds, then x, y and z in g."""

    model_config = ConfigDict(allow_inf_nan=False)

    samples: list[Sample] = Field(min_length=1, max_length=MAX_MESSAGE_SAMPLES)

    @classmethod
    def of(cls, samples: Samples) -> "MotionMessage":
        return cls(samples=(samples * (1000, 1, 1, 1)).round(4).tolist())


class TrialLabel(NamedTuple):
    person: str
    fall: bool
    zone: str = ""


@dataclass(frozen=True)
class Trial:
    name: str
    samples: Samples
    label: TrialLabel | None = None


def as_samples(rows: Sequence[Sample]) -> Samples:
    return in_order(np.array(rows, np.float64).reshape(-1, 4) / (1000, 1, 1, 1))


def in_order(samples: Samples) -> Samples:
    """A sample that came twice is kept once. Several with one time stamp keep their order."""
    if (np.diff(samples[:, 0]) > 0).all():
        return samples
    samples = samples[np.argsort(samples[:, 0], kind="stable")]
    by_value = np.lexsort(samples.T[::-1])
    is_repeat = (np.diff(samples[by_value], axis=0) == 0).all(axis=1)
    return np.delete(samples, by_value[1:][is_repeat], axis=0)


def strength_g(samples: Samples) -> NDArray[np.float64]:
    axes = samples[:, 1:]
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", axes, axes)))


def clipped_count(samples: Samples) -> int:
    """How many values are at the end of a narrow range, if that is what the sensor has."""
    return int(np.count_nonzero(np.abs(samples[:, 1:]) >= NARROW_G[0]))


def is_narrow(all_samples: Sequence[Samples]) -> bool:
    widest_g = max(np.abs(samples[:, 1:]).max() for samples in all_samples)
    return bool(widest_g <= NARROW_G[1]) and sum(map(clipped_count, all_samples)) >= CLIPS_TO_BE_SURE
