"""What a fall model sees of a window: summaries of ten series, over the phases before and after the impact."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from mibes.tasks.fall.impacts import AXES, BLANK, PEAK, RANGE_G, RATE_HZ, SLOTS_S

Windows = NDArray[np.float32]  # shape (examples, channels, slots)

SLOTS, IMPACT = len(SLOTS_S), int(np.searchsorted(SLOTS_S, 0))
SERIES = 10
PHASES = [IMPACT + round(at_s * RATE_HZ) for at_s in (-3, -2, -1.2, -0.6, -0.15, 0.2, 0.6, 1.2, 2, 3)]
COUNT = (len(PHASES) - 1) * (2 * SERIES + 6)


def features(windows: Windows) -> NDArray[np.float32]:
    peak, blank, windows = windows[:, PEAK], windows[:, BLANK], windows[:, AXES]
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
    series = np.concatenate([np.stack(derived, axis=1), windows], axis=1)
    summaries = []
    for start, end in pairwise(PHASES):
        part = series[:, :, start:end]
        summaries += [
            part.mean(axis=2),
            2 * part.std(axis=2),
            part[:, :3].min(axis=2),
            part[:, :3].max(axis=2),
        ]
    return np.hstack(summaries, dtype=np.float32)


def _unit(vectors: Windows) -> Windows:
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-3))


def disturb(windows: Windows, rng: np.random.Generator, tilt_deg: float, cut_share: float) -> Windows:
    """As if worn at another angle or on the other wrist, by someone slower or lighter, or cut short."""
    count = len(windows)
    places = (
        IMPACT
        + (np.arange(SLOTS) - IMPACT) * rng.uniform(0.85, 1.15, (count, 1))
        + rng.uniform(-1, 1, (count, 1))
    )
    first, last = (
        np.where(rng.random((count, 1)) < cut_share, rng.integers(low, high, (count, 1)), whole)
        for low, high, whole in ((0, IMPACT - RATE_HZ, 0), (IMPACT + RATE_HZ, SLOTS, SLOTS - 1))
    )
    moved = np.take_along_axis(windows, np.rint(places).clip(first, last).astype(np.int64)[:, None], axis=2)
    moved[:, BLANK] += ((places < first - 4) & (first > 0)) | ((places > last + 4) & (last < SLOTS - 1))
    moved[:, BLANK] = moved[:, BLANK].clip(max=1)
    turns = Rotation.from_rotvec(rng.normal(0, tilt_deg, (count, 3)), degrees=True).as_matrix()
    turns[:, :, :2] *= rng.choice([-1, 1], (count, 1, 2))
    slow, force = (
        uniform_filter1d(moved[:, AXES], RATE_HZ + 1, axis=2, mode="nearest"),
        rng.uniform(0.9, 1.1, (count, 1)),
    )
    moved[:, AXES] = (turns @ (slow + (moved[:, AXES] - slow) * force[:, None])).clip(-RANGE_G, RANGE_G)
    moved[:, PEAK] = 1 + (moved[:, PEAK] - 1) * force
    return moved
