"""A tag's signal at every anchor, second by second: the array that radio features are built from."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Layout
from mibes.core.records import MAX_FOLLOWED_TAGS, Window
from mibes.core.zone_routing import CONTEXT_MS

RSSI, PACKETS, DEAD = range(3)  # a track has the shape (seconds, 3, anchors)
LEAD_S = CONTEXT_MS // 1000  # the silence before each track, so that looking back never leaves it
HOLD_S = 3  # a gap this short is bridged. After it, the tag counts as silent
# Fixed scaling keeps a decibel the same size at every anchor, which standardising would not.
CENTRE_DBM = -80.0
SPREAD_DB = 15.0
SILENT_DBM = -105.0

Track = NDArray[np.float32]


def second_of(window: Window) -> int:
    return (window.time_ms + 500) // 1000


def add_window(row: Track, window: Window, layout: Layout) -> None:
    """Merge a window into one second's row. Anchors that the layout lacks are passed over."""
    for anchor, rssi_dbm, packets in window.readings:
        if (column := layout.column(anchor)) is not None:
            row[PACKETS, column] += packets
            row[RSSI, column] += (rssi_dbm - row[RSSI, column]) * (packets / row[PACKETS, column])
    for anchor in window.dead:
        if (column := layout.column(anchor)) is not None:
            row[DEAD, column] = 1


def retire_signals(track: Track, first_second: int, layout: Layout) -> None:
    """In place: an anchor counts as dead before it came to its place, and throughout if it has gone."""
    for column, anchor in enumerate(layout.anchors):
        retired_s = len(track) if anchor.is_gone else max((anchor.since_ms or 0) // 1000 - first_second, 0)
        track[:retired_s, PACKETS, column] = 0
        track[:retired_s, DEAD, column] = 1


def history(source: Track, index: NDArray[np.int64], span_s: int) -> Track:
    """The `span_s` seconds up to each index, newest first: shape (span_s, len(index), 3, anchors)."""
    return source.take(index - np.arange(span_s)[:, None], axis=0)


class Second(NamedTuple):
    past: Track  # up to this second, newest first
    after_s: int = 1  # since the last second that was given


class LiveTrack:
    """The last `span_s` seconds of a track that is still growing, newest first."""

    def __init__(self, layout: Layout, span_s: int) -> None:
        self._layout = layout
        self._gone = [column for column, anchor in enumerate(layout.anchors) if anchor.is_gone]
        self._second = 0
        self._past = np.zeros((span_s, 3, len(layout.anchors)), np.float32)

    def add(self, window: Window) -> list[Second]:
        """The history at each second that this window completes. Silence counts for its first `HOLD_S`."""
        gap = second_of(window) - self._second
        if -len(self._past) < gap <= 0:  # a straggler joins a second that has been answered already
            self._add(window, back_s=-gap)
            return []
        silent = [self._later(by) for by in range(1, min(gap, HOLD_S))] if self._second else []
        for past in silent:
            past[0, DEAD] = self._past[0, DEAD]
        self._past = self._later(abs(gap))
        self._second = second_of(window)
        self._add(window, back_s=0)
        return [*map(Second, silent), Second(self._past, abs(gap) - len(silent))]

    def _add(self, window: Window, back_s: int) -> None:
        add_window(self._past[back_s], window, self._layout)
        self._past[back_s, PACKETS, self._gone] = 0
        self._past[back_s, DEAD, self._gone] = 1

    def _later(self, by_s: int) -> Track:
        past = np.zeros_like(self._past)
        past[by_s:] = self._past[: max(len(past) - by_s, 0)]
        return past


class LiveTracks:
    """Those of many tags. Past the limit, the tag that has been silent longest is forgotten."""

    def __init__(self, layout: Layout, span_s: int) -> None:
        self._layout = layout
        self._span_s = span_s
        self._tracks: dict[int, LiveTrack] = {}  # the longest silent first

    def __contains__(self, tag: int) -> bool:
        return tag in self._tracks

    def add(self, window: Window) -> list[Second]:
        track = self._tracks.pop(window.tag, None) or LiveTrack(self._layout, self._span_s)
        self._tracks[window.tag] = track
        if len(self._tracks) > MAX_FOLLOWED_TAGS:
            del self._tracks[next(iter(self._tracks))]
        return track.add(window)
