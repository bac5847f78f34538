"""What the ward records. Times are whole milliseconds of UTC.

These are named tuples because the bridge makes thousands a second and sends them as JSON arrays.
"""

from collections.abc import Iterable
from typing import NamedTuple

WINDOW_MS = 1000
MAX_TAG = 65535
WEAKEST_DBM = -127
STRONGEST_DBM = -1
MAX_FOLLOWED_TAGS = 2000  # beyond this, the tag that has been silent longest is forgotten


class Reading(NamedTuple):
    """One anchor's share of a window."""

    anchor: str
    rssi_dbm: float
    packets: int


class Window(NamedTuple):
    """One second of one tag, over all anchors."""

    time_ms: int  # when the second ended
    tag: int
    zone: str
    anchor: str  # the strongest
    rssi_dbm: float | None  # None when an alarm came with an impossible strength
    seq: int | None
    status: int  # 1 under an alarm
    readings: tuple[Reading, ...] = ()  # empty in the paper's seven-column rows
    dead: tuple[str, ...] = ()  # anchors known to be out of service


class Label(NamedTuple):
    """The room a tag was really in, from `start_ms` up to but not including `end_ms`."""

    tag: int
    start_ms: int
    end_ms: int
    room: str  # an empty one withdraws the label that has the same tag and times
    walk: str
    entered_ms: int = 0  # where labels overlap, the one entered last holds


class Span(NamedTuple):
    """A stretch of time in which one person wore a tag."""

    tag: int
    start_ms: int
    end_ms: int

    def holds(self, tag: int, time_ms: int) -> bool:
        return tag == self.tag and self.start_ms <= time_ms <= self.end_ms


class Verdict(NamedTuple):
    """What staff said of the moment at which a model raised an alarm, or should have."""

    tag: int
    time_ms: int
    real: bool | None  # None withdraws an earlier verdict
    entered_ms: int
    task: str = "fall"  # a delivery of version 1 does not say, as no other task then had verdicts


def plausible_rssi(rssi_dbm: float) -> bool:
    """BLE controllers report 127 for "not available", and some stacks report 0."""
    return WEAKEST_DBM <= rssi_dbm < 0


def summarise(heard: Iterable[Reading]) -> tuple[Reading, ...]:
    """Merge readings into one for each anchor, strongest first; ties go to the anchor heard first."""
    totals: dict[str, tuple[float, int]] = {}
    for anchor, rssi_dbm, packets in heard:
        total, count = totals.get(anchor, (0.0, 0))
        totals[anchor] = (total + rssi_dbm * packets, count + packets)
    # Rounded as on the wire, so that a window is the same whichever way it travelled.
    merged = [Reading(anchor, round(total / count, 2), count) for anchor, (total, count) in totals.items()]
    return tuple(sorted(merged, key=lambda reading: -reading.rssi_dbm))
