"""What a room model sees: each anchor's signal and share of packets over several trailing spans."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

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


def degrade(
    past: Track, rng: np.random.Generator, most_loss: float, short_share: float, dead_share: float
) -> None:
    """In place: lose packets at a rate drawn for each example, cut some pasts short, and kill some anchors.

    A model that can always see 30 s back learns the route that the surveyor took, and not the rooms.
    """
    examples, span_s, _, anchors = past.shape
    kept = 1 - rng.uniform(0, most_loss, (examples, 1, 1))
    seen_s = np.where(rng.random(examples) < short_share, rng.integers(HOLD_S, span_s + 1, examples), span_s)
    kept = kept * (np.arange(span_s) < seen_s[:, None])[:, :, None]
    # Rounding at random keeps a count's mean, at a tenth of the cost of a binomial draw.
    past[:, :, PACKETS] = np.floor(
        past[:, :, PACKETS] * kept + rng.random((examples, span_s, anchors), np.float32)
    )
    if anchors > 1:
        struck = np.flatnonzero(rng.random(examples) < dead_share)
        past[struck, 0, DEAD, rng.integers(anchors, size=len(struck))] = 1


def audible(past: Track) -> NDArray[np.bool_]:
    """Whether any anchor has heard the tag lately."""
    return np.asarray(past[:, :HOLD_S, PACKETS].any(axis=(1, 2)))
