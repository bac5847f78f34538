"""What a door model sees of its two anchors, inside first: rolling statistics, or the paper's two series."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Door, Layout
from mibes.tasks.door.settings import DoorPlan
from mibes.tasks.radio.tracks import CENTRE_DBM, DEAD, HOLD_S, PACKETS, RSSI, SILENT_DBM, SPREAD_DB, Track

# A source has a track's three planes, then the door's position in the layout, and then `nearness`.
DOOR, NEARNESS = 3, 4
UNOPPOSED_DB = 4.0
LOOK_BACK_S = 24
SPANS_S = (1, 2, 4, 8, 16, 24)
SERIES_S = 16
AVERAGE_S = 3
STATISTICS = 3 * (3 * len(SPANS_S) - 2 + 3) + 2 * len(SPANS_S)


def sides(track: Track, door: Door, layout: Layout) -> Track:
    return track[..., np.array([layout.column(door.inside_anchor), layout.column(door.outside_anchor)])]


def count(plan: DoorPlan) -> int:
    signals = STATISTICS if plan.settings.network == "mlp" else 2 * SERIES_S
    return signals + len(plan.layout.doors) - 1


def inputs(past: Track, doors: NDArray[Any], plan: DoorPlan) -> NDArray[np.float32]:
    """`doors` gives each example's door. No two sound alike, so each but the first has a flag."""
    signals = statistics(past) if plan.settings.network == "mlp" else series(past)
    flags = doors[:, None] == np.arange(1, len(plan.layout.doors))
    return np.hstack([signals, flags], dtype=np.float32)


def inside_logits(outputs: NDArray[np.float32]) -> NDArray[np.float32]:
    """From a network's two outputs, which are for outside and inside."""
    return outputs[:, 1] - outputs[:, 0]


def _trailing_means(past: Track, span_s: int) -> Track:
    """Shape (seconds, examples, 2). The oldest seconds have less to average over."""

    def summed(values: Track) -> Track:
        totals = values.copy()
        for back in range(1, span_s):
            totals[:-back] += values[back:]
        return totals

    heard = summed(past[:, :, PACKETS])
    totals = summed(past[:, :, PACKETS] * past[:, :, RSSI])
    return np.asarray(np.divide(totals, heard, out=np.full_like(totals, SILENT_DBM), where=heard > 0))


def series(past: Track) -> Track:
    """The paper's inputs, oldest first. Its moving average looks ahead, and this one trails."""
    scaled = (_trailing_means(past, AVERAGE_S)[SERIES_S - 1 :: -1] - CENTRE_DBM) / SPREAD_DB
    return scaled.transpose(1, 0, 2).reshape(past.shape[1], 2 * SERIES_S)


def statistics(past: Track) -> Track:
    """Mean, lowest and highest over each span, of either signal and of their difference; and the packets' shares."""
    packets = past[:, :, PACKETS]
    levels = (np.where(packets > 0, past[:, :, RSSI], _trailing_means(past, HOLD_S)) - CENTRE_DBM) / SPREAD_DB
    levels = np.concatenate([levels, levels[:, :, :1] - levels[:, :, 1:]], axis=2)
    parts = [levels[0], levels[1], levels[2], levels[3]]
    for span_s in SPANS_S[1:]:
        parts += [levels[:span_s].mean(axis=0), levels[:span_s].min(axis=0), levels[:span_s].max(axis=0)]
    for span_s in SPANS_S:
        heard = packets[:span_s].sum(axis=0)
        parts.append(heard / np.maximum(np.maximum(heard[:, :1], heard[:, 1:]), 1))
    return np.hstack(parts, dtype=np.float32)


def degrade(past: Track, rng: np.random.Generator, offset_db: float, most_loss: float) -> None:
    """In place: as if from a stronger or weaker tag, worn otherwise, and with packets lost."""
    examples = past.shape[1]
    past[:, :, RSSI] += rng.normal(0, offset_db, (examples, 1)) + rng.normal(0, offset_db / 2, (examples, 2))
    kept = 1 - most_loss * rng.random((examples, 1))
    past[:, :, PACKETS] = np.floor(
        past[:, :, PACKETS] * kept + rng.random(past[:, :, PACKETS].shape, np.float32)
    )


def judgeable(past: Track) -> NDArray[np.bool_]:
    """Silence is no crossing, and with one anchor dead the other would seem to have won."""
    return np.asarray(past[:HOLD_S, :, PACKETS].any(axis=(0, 2)) & ~past[0, :, DEAD].any(axis=1))


def rule_logits(past: Track) -> NDArray[np.float32]:
    """Inside is where the inside anchor is the stronger. A lead of 3 dB is taken as nine to one.

    Packets are lost in bursts, so an anchor that has heard nothing gives the other only a small lead.
    """
    means = _trailing_means(past[:HOLD_S], HOLD_S)[0]
    lead_db = means[:, 0] - means[:, 1]
    have_both_heard = np.all(past[:HOLD_S, :, PACKETS].any(axis=0), axis=1)
    lead_db = np.where(have_both_heard, lead_db, lead_db.clip(-UNOPPOSED_DB, UNOPPOSED_DB))
    return np.asarray(lead_db * np.float32(np.log(9) / 3))
