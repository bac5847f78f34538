"""What a fall model sees of a window: ten series, and their summaries over the phases around the impact."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from mibes.tasks.fall.impacts import AXES, BLANK, PEAK, RATE_HZ, SLOTS_S

Windows = NDArray[np.float32]  # shape (examples, channels, slots)

SLOTS, IMPACT = len(SLOTS_S), int(np.searchsorted(SLOTS_S, 0))
SERIES = 10
PHASES = [IMPACT + round(at_s * RATE_HZ) for at_s in (-3, -2, -1.2, -0.6, -0.15, 0.2, 0.6, 1.2, 2, 3)]
SUMMARIES = (len(PHASES) - 1) * (2 * SERIES + 6)


def count(network: str) -> int:
    return SUMMARIES if network == "mlp" else SUMMARIES + SERIES * SLOTS


def inputs(windows: Windows, network: str) -> NDArray[np.float32]:
    series = _series(windows)
    parts = _summaries(series)
    if network != "mlp":
        parts.append(series.reshape(len(series), SERIES * SLOTS))
    return np.hstack(parts, dtype=np.float32)


def _series(windows: Windows) -> Windows:
    """Strength, peak, jerk, the part along gravity, the tilt from before and from after, blanks, and the axes."""
    peak = windows[:, PEAK]
    blank = windows[:, BLANK]
    windows = windows[:, AXES]
    strength = np.linalg.norm(windows, axis=1)
    jerk = np.linalg.norm(np.diff(windows, axis=2, prepend=windows[:, :, :1]), axis=1)
    down = _unit(uniform_filter1d(windows, RATE_HZ // 2 + 1, axis=2, mode="nearest"))
    before, after = (
        _unit(down[:, :, part].mean(axis=2, keepdims=True)) for part in (slice(30), slice(-30, None))
    )
    derived = [
        strength - 1,
        peak - 1,
        np.log(jerk + 0.05) / 2 + 1,
        (windows * down).sum(axis=1) - 1,
        2 * (down * before).sum(axis=1) - 1,
        2 * (down * after).sum(axis=1) - 1,
        blank,
    ]
    return np.concatenate([np.stack(derived, axis=1), windows], axis=1)


def _summaries(series: Windows) -> list[NDArray[np.float32]]:
    summaries = []
    for start, end in pairwise(PHASES):
        part = series[:, :, start:end]
        summaries += [
            part.mean(axis=2),
            2 * part.std(axis=2),
            part[:, :3].min(axis=2),
            part[:, :3].max(axis=2),
        ]
    return summaries


def _unit(vectors: Windows) -> Windows:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-3))
