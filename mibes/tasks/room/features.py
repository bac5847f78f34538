"""What a room model sees: each anchor's signal and share of packets over several trailing spans."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mibes.tasks.radio.tracks import CENTRE_DBM, DEAD, HOLD_S, PACKETS, RSSI, SILENT_DBM, SPREAD_DB, Track

DEEPEST_DB = 40.0  # below the strongest anchor


def look_back_s(spans_s: Sequence[int]) -> int:
    return max(*spans_s, HOLD_S)


def count(anchors: int, spans_s: Sequence[int]) -> int:
    return anchors * (3 * len(spans_s) + 1)


def features(past: Track, spans_s: Sequence[int]) -> Track:
    """From `tracks.history`, shape (examples, `count`)."""
    dead = past[0, :, DEAD]
    packets = past[:, :, PACKETS] * (1 - dead)
    ends = sorted({*spans_s, HOLD_S})
    heard, totals = (
        np.array([values[:end].sum(axis=0) for end in ends])
        for values in (packets, packets * past[:, :, RSSI])
    )
    means = np.divide(totals, heard, out=np.full_like(totals, SILENT_DBM), where=heard > 0)
    spans, held = [ends.index(span) for span in spans_s], [ends.index(max(span, HOLD_S)) for span in spans_s]
    # Anchors go first here, as numpy is slow to reduce a short last axis.
    bridged = np.where(heard[spans] > 0, means[spans], means[held]).transpose(2, 0, 1).copy()
    heard = heard[spans].transpose(2, 0, 1).copy()
    behind = np.maximum(bridged - bridged.max(axis=0), -DEEPEST_DB)
    share = heard / np.maximum(heard.max(axis=0), 1)
    parts = ((bridged - CENTRE_DBM) / SPREAD_DB, behind / SPREAD_DB + 1, share, dead.T[:, None])
    return (
        np.concatenate(parts, axis=1, dtype=np.float32)
        .transpose(2, 1, 0)
        .reshape(len(dead), count(dead.shape[1], spans_s))
    )


def degrade(
    past: Track, rng: np.random.Generator, most_loss: float, short_share: float, dead_share: float
) -> None:
    """In place: lose packets at a rate drawn for each example, cut some pasts short, and kill some anchors.

    A model that can always see 30 s back learns the route that the surveyor took, and not the rooms.
    """
    span_s, examples, _, anchors = past.shape
    kept = 1 - most_loss * rng.random(examples, np.float32)
    seen_s = np.where(rng.random(examples) < short_share, rng.integers(HOLD_S, span_s + 1, examples), span_s)
    kept = (
        (kept * (np.arange(span_s)[:, None] < seen_s))
        .repeat(anchors, axis=1)
        .reshape(span_s, examples, anchors)
    )
    # Rounding at random keeps a count's mean, at a tenth of the cost of a binomial draw.
    past[:, :, PACKETS] = np.floor(past[:, :, PACKETS] * kept + rng.random(kept.shape, np.float32))
    if anchors > 1:
        struck = np.flatnonzero(rng.random(examples) < dead_share)
        past[0, struck, DEAD, rng.integers(anchors, size=len(struck))] = 1


def audible(past: Track) -> NDArray[np.bool_]:
    """Whether any anchor has heard the tag lately."""
    return np.asarray(past[:HOLD_S, :, PACKETS].any(axis=(0, 2)))
