"""What a room model sees: each anchor's signal and share of packets over several trailing spans."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mibes.tasks.radio.tracks import CENTRE_DBM, DEAD, HOLD_S, PACKETS, RSSI, SILENT_DBM, SPREAD_DB, Track
from mibes.tasks.room import radio_map
from mibes.tasks.room.settings import RoomPlan, RoomSettings, spans_of

DEEPEST_DB = 40.0  # below the strongest anchor
MOST_DEAD_SHARE = (
    0.5  # the ridge leaves out an anchor that was dead, or not yet there, for more of the survey
)


def look_back_s(spans_s: Sequence[int]) -> int:
    return max(*spans_s, HOLD_S)


def count(anchors: int, spans_s: Sequence[int]) -> int:
    return anchors * (3 * len(spans_s) + 1)


def inputs(past: Track, plan: RoomPlan) -> NDArray[np.float32]:
    """From `tracks.history`. A ridge's features are centred and scaled together, and the radio map's follow them."""
    spans_s = spans_of(plan)
    if plan.settings.network != "ridge":
        return features(past, spans_s)
    if plan.scale is None:
        raise ValueError("room needs a scale before it can build a ridge's inputs")
    anchors = past.shape[3]
    mean = np.array(plan.scale.mean, np.float32).reshape(-1, anchors)
    gain = np.array(plan.scale.gain, np.float32).reshape(-1, anchors)
    was_ever_heard = gain[0] > 0
    is_surveyed = was_ever_heard & (mean[-1] <= MOST_DEAD_SHARE)
    variances = np.divide(1, np.square(gain), out=np.zeros_like(gain), where=(gain > 0) & is_surveyed)
    factor = np.tile(is_surveyed / np.sqrt(max(variances.sum(), 1e-6)), len(mean)).astype(np.float32)

    scaled = (features(past, spans_s, ignored=~is_surveyed) - mean.ravel()) * factor
    return np.hstack([scaled, radio_map.observations(past[0]).reshape(len(scaled), 3 * anchors)])


def features(past: Track, spans_s: Sequence[int], ignored: NDArray[np.bool_] | bool = False) -> Track:
    """Shape (examples, `count`). Each anchor has a column in every block, and the last block says which are dead."""
    dead = np.maximum(past[0, :, DEAD], ignored)
    packets = past[:, :, PACKETS] * (1 - dead)
    ends = sorted({*spans_s, HOLD_S})
    within = (np.arange(len(past)) < np.array(ends)[:, None]).astype(np.float32)
    heard = np.tensordot(within, packets, axes=1)
    totals = np.tensordot(within, packets * past[:, :, RSSI], axes=1)
    means = np.divide(totals, heard, out=np.full_like(totals, SILENT_DBM), where=heard > 0)

    # A short span with no packets takes the mean of the last few seconds.
    spans = [ends.index(span) for span in spans_s]
    held = [ends.index(max(span, HOLD_S)) for span in spans_s]
    # Anchors go first here, as numpy is slow to reduce a short last axis.
    bridged = np.where(heard[spans] > 0, means[spans], means[held]).transpose(2, 0, 1).copy()
    heard = heard[spans].transpose(2, 0, 1).copy()
    behind = np.maximum(bridged - bridged.max(axis=0), -DEEPEST_DB)
    share = heard / np.maximum(heard.max(axis=0), 1)
    blocks = ((bridged - CENTRE_DBM) / SPREAD_DB, behind / SPREAD_DB + 1, share, dead.T[:, None])
    by_example = np.concatenate(blocks, axis=1, dtype=np.float32).transpose(2, 1, 0)
    return by_example.reshape(len(dead), count(dead.shape[1], spans_s))


def degrade(past: Track, rng: np.random.Generator, settings: RoomSettings) -> None:
    """In place: lose packets at a rate drawn for each example, cut pasts short, kill anchors and shift signals.

    A model that can always see 30 s back learns the route that the surveyor took, and not the rooms.
    """
    span_s, examples, _, anchors = past.shape
    kept_share = 1 - settings.most_loss * rng.random(examples, np.float32)
    is_short = rng.random(examples) < settings.short_share
    seen_s = np.where(is_short, rng.integers(HOLD_S, span_s + 1, examples), span_s)
    kept = kept_share * (np.arange(span_s)[:, None] < seen_s)
    # Rounding at random keeps a count's mean, at a tenth of the cost of a binomial draw.
    packets = past[:, :, PACKETS] * kept[:, :, None]
    past[:, :, PACKETS] = np.floor(packets + rng.random(packets.shape, np.float32))
    if anchors > 1:
        struck = np.flatnonzero(rng.random(examples) < settings.dead_share)
        past[0, struck, DEAD, rng.integers(anchors, size=len(struck))] = 1
    if settings.offset_db:
        of_tag = rng.standard_normal((examples, 1), np.float32)
        of_anchor = rng.standard_normal((examples, anchors), np.float32)
        past[:, :, RSSI] += settings.offset_db * (of_tag + of_anchor)


def audible(past: Track) -> NDArray[np.bool_]:
    """Whether any anchor has heard the tag lately."""
    return np.asarray(past[:HOLD_S, :, PACKETS].any(axis=(0, 2)))
