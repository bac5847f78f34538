"""The alarms as the console's browsers are sent them.

The main loop only swaps in a new snapshot. The console's own thread turns it into JSON.
"""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import NamedTuple

from gateway_bridge.alarms.lifecycle import OpenAlarms
from gateway_bridge.alarms.records import Alarm, Change
from gateway_bridge.now import Now

BEAT_S = 1.0
STALE_AFTER_S = 5.0
SHOWN_FAULTS = 20  # the rest are only counted, so that the feed stays small
SHOWN_CLOSED = 20


class Shown(NamedTuple):
    alarm: Alarm
    raised_s: float  # on the monotonic clock


class Snapshot(NamedTuple):
    alarms: tuple[Shown, ...]  # every open emergency and note, and then the first faults
    closed: tuple[Alarm, ...]  # the emergencies that were closed last, the latest first
    open_by_kind: Counter[str]
    unanswered_faults: int


class Feed:
    """Only the main loop calls `show` and `beat`, so if that hangs the feed goes stale, and browsers say so."""

    def __init__(self) -> None:
        self.snapshot = Snapshot(alarms=(), closed=(), open_by_kind=Counter(), unanswered_faults=0)
        self.raised: Counter[str] = Counter()  # by kind, since the start
        self.listeners: set[Callable[[], object]] = set()
        self._beat_s = time.monotonic()

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self._beat_s < STALE_AFTER_S

    def show(self, alarms: OpenAlarms, changes: Iterable[Change], now: Now) -> None:
        calls_and_notes = [alarm for alarm in alarms.by_key.values() if alarm.kind != "fault"]
        calls_and_notes.sort(key=lambda alarm: alarm.id)
        faults = [alarm for alarm in alarms.by_key.values() if alarm.kind == "fault"]
        first_faults = heapq.nsmallest(SHOWN_FAULTS, faults, key=_fault_order)
        closed = (alarm for alarm in reversed(alarms.recently_closed.values()) if alarm.kind != "fault")
        self.snapshot = Snapshot(
            alarms=tuple(Shown(alarm, alarms.raised_s(alarm)) for alarm in calls_and_notes + first_faults),
            closed=tuple(islice(closed, SHOWN_CLOSED)),
            open_by_kind=Counter(alarm.kind for alarm in alarms.by_key.values()),
            unanswered_faults=sum(fault.state != "acknowledged" for fault in faults),
        )
        self.raised.update(
            change.alarm.kind for change in changes if change.alarm and change.event == "raised"
        )
        self.beat(now)

    def beat(self, now: Now) -> None:
        self._beat_s = now.monotonic_s
        for wake in list(self.listeners):
            wake()


def _fault_order(fault: Alarm) -> tuple[bool, bool, int]:
    """A fault of the site's equipment comes before one of a single tag, of which there can be very many."""
    is_of_one_tag = fault.tag is not None and fault.reopens is None
    return fault.state == "acknowledged", is_of_one_tag, fault.id
