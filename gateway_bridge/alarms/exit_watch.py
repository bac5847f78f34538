"""Say so whenever an exit cannot be watched, as nothing else would show that its alarm is off."""

import math
from collections import Counter

from gateway_bridge.alarms.lifecycle import OpenAlarms
from gateway_bridge.now import Now
from mibes.core.layout import Door, Layout
from mibes.core.records import Window
from mibes.site import Site

PREFIX = "unwatched-exit:"
BARE_ROWS_S = 60.0  # how long a row without each anchor's signal counts against the exits
CLOSE_DBM = -70
# If one of a door's anchors hears tags close by this often, and the other hears nothing, the other is not working.
MOST_UNMATCHED = 60


class ExitWatch:
    def __init__(self, site: Site, alarms: OpenAlarms) -> None:
        self._layout: Layout = site.layout
        self._alarms = alarms
        self._exits = [door for door in site.layout.doors if site.file.doors[door.name].exit]
        self._bare_s = -math.inf
        self._unmatched: Counter[str] = Counter()  # by the anchor that has heard nothing

    def hear(self, window: Window, now: Now) -> None:
        if not self._exits:
            return
        if not window.readings:
            self._bare_s = now.monotonic_s
            return
        heard_dbm = {self._layout.column(anchor): rssi_dbm for anchor, rssi_dbm, _ in window.readings}
        for door in self._exits:
            for anchor, other in (_anchors_of(door), _anchors_of(door)[::-1]):
                if self._layout.column(anchor) in heard_dbm:
                    self._unmatched[anchor] = 0
                elif heard_dbm.get(self._layout.column(other), -math.inf) >= CLOSE_DBM:
                    self._unmatched[anchor] += 1

    def tick(self, dead_anchors: tuple[str, ...], now: Now) -> None:
        texts = {
            PREFIX + door.name: f"The {door.name} exit is not watched: {cause}."
            for door in self._exits
            if (cause := self._cause(door, dead_anchors, now))
        }
        self._alarms.set_faults((PREFIX,), texts, now)

    def _cause(self, door: Door, dead_anchors: tuple[str, ...], now: Now) -> str | None:
        dead = {self._layout.column(anchor) for anchor in dead_anchors}
        for anchor in _anchors_of(door):
            if self._layout.column(anchor) in dead or self._unmatched[anchor] >= MOST_UNMATCHED:
                return f"its anchor {anchor} is not working"
        if now.monotonic_s - self._bare_s < BARE_ROWS_S:
            return "the gateway's rows give only the strongest anchor, and a door needs both of its own"
        return None


def _anchors_of(door: Door) -> tuple[str, str]:
    return door.inside_anchor, door.outside_anchor
