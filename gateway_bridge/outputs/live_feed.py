"""The open alarms, as the console's browsers are sent them."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable

from gateway_bridge.alarms.lifecycle import Book, Change
from gateway_bridge.now import Now
from mibes.advisories import PatientList
from mibes.pacing import Every

BEAT_S = 1.0


class Feed:
    """Only the main loop calls `show`, so if that hangs the feed goes stale, and the browsers say so."""

    def __init__(self) -> None:
        self.latest = "[]"
        self.open: Counter[str] = Counter()  # by kind
        self.raised: Counter[str] = Counter()
        self.beats = Every(BEAT_S)
        self.listeners: set[Callable[[], object]] = set()
        self.simulator: tuple[float, list[int]] = 0.0, []  # when a simulated ward last spoke, and its tags
        self.patients: dict[str, tuple[float, PatientList]] = {}  # by node, with when it came
        self._shown_s = time.monotonic()

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() - self._shown_s < 5 * BEAT_S

    def show(self, book: Book, now: Now, changes: Iterable[Change]) -> None:
        ranked = book.ranked()
        self.latest = json.dumps(
            [alarm.model_dump() | {"elapsed_s": int(book.elapsed_s(alarm, now))} for alarm in ranked]
        )
        self.open, self._shown_s = Counter(alarm.kind for alarm in ranked), now.monotonic_s
        self.raised.update(change.alarm.kind for change in changes if change.event == "raised")
        for wake in list(self.listeners):
            wake()
