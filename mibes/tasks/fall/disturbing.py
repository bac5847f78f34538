"""Vary the training examples, so that a model learns what falls share and not how one study recorded them."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from mibes.tasks.fall.features import IMPACT, SLOTS, Windows
from mibes.tasks.fall.impacts import AXES, BLANK, BLANK_S, PEAK, RANGE_G, RATE_HZ
from mibes.tasks.fall.settings import FallSettings

NARROW_RANGE_G = 2.0
NARROW_PEAK_G = (2.2, 3.2)  # the strength that such a sensor gives for a hard blow, over its three axes
BLANK_SLOTS = round(BLANK_S * RATE_HZ)


def disturb(windows: Windows, rng: np.random.Generator, settings: FallSettings) -> Windows:
    varied = _retimed(windows, rng, settings.cut_share)
    _turn(varied, rng, settings.tilt_deg)
    _narrow(varied, rng, settings.narrow_share)
    return varied


def _retimed(windows: Windows, rng: np.random.Generator, cut_share: float) -> Windows:
    """As if slower or faster, and sometimes as if the stream had only just begun, or had stopped."""
    shape = (len(windows), 1)
    pace = rng.uniform(0.85, 1.15, shape)
    places = IMPACT + (np.arange(SLOTS) - IMPACT) * pace + rng.uniform(-1, 1, shape)
    first = np.where(rng.random(shape) < cut_share, rng.integers(0, IMPACT - RATE_HZ, shape), 0)
    last = np.where(rng.random(shape) < cut_share, rng.integers(IMPACT + 1, SLOTS, shape), SLOTS - 1)
    slots = np.rint(places).clip(first, last).astype(np.int64)
    moved = np.take_along_axis(windows, slots[:, None], axis=2)
    is_before = (places < first - BLANK_SLOTS) & (first > 0)
    is_after = (places > last + BLANK_SLOTS) & (last < SLOTS - 1)
    moved[:, BLANK] = np.maximum(moved[:, BLANK], is_before | is_after)
    return moved


def _turn(windows: Windows, rng: np.random.Generator, tilt_deg: float) -> None:
    """As if worn at another angle or on the other wrist, by someone lighter or heavier."""
    count = len(windows)
    turns = Rotation.from_rotvec(rng.normal(0, tilt_deg, (count, 3)), degrees=True).as_matrix()
    turns[:, :, :2] *= rng.choice([-1, 1], (count, 1, 2))
    gravity = uniform_filter1d(windows[:, AXES], RATE_HZ + 1, axis=2, mode="nearest")
    force = rng.uniform(0.9, 1.1, (count, 1)).astype(np.float32)
    forced = gravity + (windows[:, AXES] - gravity) * force[:, None]
    windows[:, AXES] = (turns.astype(np.float32) @ forced).clip(-RANGE_G, RANGE_G)
    windows[:, PEAK] = 1 + (windows[:, PEAK] - 1) * force


def _narrow(windows: Windows, rng: np.random.Generator, share: float) -> None:
    rows = np.flatnonzero(rng.random(len(windows)) < share)
    axes = windows[rows, AXES].clip(-NARROW_RANGE_G, NARROW_RANGE_G)
    highest_g = np.maximum(rng.uniform(*NARROW_PEAK_G, (len(rows), 1)), np.linalg.norm(axes, axis=1))
    windows[rows, AXES] = axes
    windows[rows, PEAK] = np.minimum(windows[rows, PEAK], highest_g)
