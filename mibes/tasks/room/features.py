"""What a room model sees: each anchor's signal and share of packets over several trailing spans."""

from collections.abc import Sequence

import numpy as np

from mibes.tracks import DEAD, PACKETS, RSSI, Track

# Fixed scaling keeps a decibel the same size at every anchor, which standardising would not.
CENTRE_DBM, SPREAD_DB = -80.0, 15.0
SILENT_DBM = -105.0
HOLD_S = 3  # shorter spans bridge a gap with the mean over this one
DEEPEST_DB = 40.0  # below the strongest anchor


def look_back_s(spans_s: Sequence[int]) -> int:
    return max(*spans_s, HOLD_S)


def count(anchors: int, spans_s: Sequence[int]) -> int:
    return anchors * (3 * len(spans_s) + 1)


def features(past: Track, spans_s: Sequence[int]) -> Track:
    """From `tracks.history`, shape (examples, `count`)."""
    dead = past[:, 0, DEAD]
    packets = past[:, :, PACKETS] * (1 - dead[:, None])
    heard, totals = packets.cumsum(axis=1), (packets * past[:, :, RSSI]).cumsum(axis=1)
    means = np.divide(totals, heard, out=np.full_like(totals, SILENT_DBM), where=heard > 0)
    ends = np.array(spans_s) - 1
    bridged = np.where(heard[:, ends] > 0, means[:, ends], means[:, np.maximum(ends, HOLD_S - 1)])
    behind = np.maximum(bridged - bridged.max(axis=2, keepdims=True), -DEEPEST_DB)
    share = heard[:, ends] / np.maximum(heard[:, ends].max(axis=2, keepdims=True), 1)
    parts = ((bridged - CENTRE_DBM) / SPREAD_DB, behind / SPREAD_DB + 1, share, dead[:, None])
    return np.concatenate(parts, axis=1, dtype=np.float32).reshape(len(past), count(dead.shape[1], spans_s))


def degrade(past: Track, rng: np.random.Generator, *, most_loss: float, dead_share: float) -> None:
    """In place: lose packets at a rate drawn for each example, and kill one anchor in some of them."""
    examples, anchors = len(past), past.shape[3]
    kept = 1 - rng.uniform(0, most_loss, (examples, 1, 1))
    past[:, :, PACKETS] = rng.binomial(past[:, :, PACKETS].astype(np.int64), kept)
    if anchors > 1:
        struck = np.flatnonzero(rng.random(examples) < dead_share)
        past[struck, 0, DEAD, rng.integers(anchors, size=len(struck))] = 1
