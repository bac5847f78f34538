"""Find the impacts in a stream of motion, and cut a window of even samples around each."""

import numpy as np
from numpy.typing import NDArray

from mibes.tasks.fall.motion import Samples, strength_g

IMPACT_G = 1.8
APART_S = 1.0  # an impact is the strongest sample this far to either side
BEFORE_S, AFTER_S = 3.0, 3.0  # AFTER_S is most of an alarm's delay
SAME_FALL_S = 10.0  # impacts this soon after an alarm belong to it
RATE_HZ = 20
RANGE_G = 4.0  # many wearables saturate here, so all are made to
STEADYING_S = 0.15
BLANK_S = 0.2
# A window has x, y and z; each slot's strongest sample, which a mean would blunt; and a flag for slots with
# no sample near, which would otherwise pass for lying still.
CHANNELS, AXES, PEAK, BLANK = 5, slice(3), 3, 4
SLOTS_S = np.arange(-BEFORE_S * RATE_HZ, AFTER_S * RATE_HZ) / RATE_HZ


def find(samples: Samples) -> NDArray[np.int64]:
    """The rows at which there is an impact."""
    times_s, strengths = samples[:, 0], strength_g(samples)
    strong = np.flatnonzero(strengths >= IMPACT_G)
    starts, ends = (np.searchsorted(times_s[strong], times_s[strong] + by_s) for by_s in (-APART_S, APART_S))
    peaks = strengths[strong]
    leads = [
        start + peaks[start:end].argmax() == at
        for at, (start, end) in enumerate(zip(starts, ends, strict=True))
    ]
    return strong.compress(leads)


def clip(samples: Samples, at_s: float, after_s: float = AFTER_S) -> Samples:
    """All that `window` uses, with times counted from the impact."""
    # The half milliseconds keep a sample at the very edge from coming and going with rounding.
    start, end = np.searchsorted(samples[:, 0], (at_s - BEFORE_S - 0.0005, at_s + after_s + 0.0005))
    return (samples[start:end] - (at_s, 0, 0, 0)).round(4)


def window(clipped: Samples) -> NDArray[np.float32]:
    """Shape (CHANNELS, slots). Where the stream has not begun or has ended, the nearest sample stands in."""
    times_s, axes = _steadied(clipped[:, 0]), clipped[:, 1:].clip(-RANGE_G, RANGE_G).T
    # Each slot is the mean of five points, so that a faster sensor is averaged and not aliased.
    points_s = SLOTS_S[:, None] + np.linspace(-0.4, 0.4, 5) / RATE_HZ
    means = [np.interp(points_s, times_s, axis).mean(axis=1) for axis in axes]
    peaks = np.linalg.norm(means, axis=0)
    slots = np.rint((times_s - SLOTS_S[0]) * RATE_HZ).astype(np.int64).clip(0, len(SLOTS_S) - 1)
    np.maximum.at(peaks, slots, np.linalg.norm(axes, axis=0))
    blank = np.abs(SLOTS_S[:, None] - times_s).min(axis=1) > BLANK_S
    return np.array([*means, peaks, blank], np.float32)


def _steadied(times_s: NDArray[np.float64]) -> NDArray[np.float64]:
    """A sensor samples evenly, but gateways stamp on arrival, in bursts. Each stamp becomes its neighbours' mean."""
    step_s = max(float(np.ptp(times_s)), 1e-3) / len(times_s)
    rows = np.arange(len(times_s))
    reach = np.minimum(np.minimum(rows, rows[::-1]), round(STEADYING_S / step_s))
    totals = np.concatenate([[0], np.cumsum(times_s)])
    return np.asarray((totals[rows + reach + 1] - totals[rows - reach]) / (2 * reach + 1))


def alarms(times_s: NDArray[np.float64]) -> list[float]:
    """Of the impacts that were judged to be falls, those that raise an alarm of their own."""
    raised: list[float] = []
    for time_s in times_s.tolist():
        if not raised or time_s - raised[-1] >= SAME_FALL_S:
            raised.append(time_s)
    return raised
