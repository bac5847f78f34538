"""Open alarms and their life: raised, perhaps escalated, acknowledged, and closed by a named person."""

import logging
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from gateway_bridge.now import Now
from mibes.errors import MibesError
from mibes.site_file import AlarmsSection

log = logging.getLogger(__name__)

Kind = Literal["button", "fall", "door", "vitals", "fault"]
State = Literal["raised", "escalated", "acknowledged", "closed"]
Outcome = Literal["real", "false", "test"]

BRIDGE = "bridge"
# The states from which each event may happen, and the state that it leads to.
TRANSITIONS: dict[str, tuple[tuple[State, ...], State]] = {
    "escalated": (("raised",), "escalated"),
    "acknowledged": (("raised", "escalated"), "acknowledged"),
    "raised again": (("acknowledged",), "raised"),
    "closed": (("raised", "escalated", "acknowledged"), "closed"),
    "cleared": (("raised", "escalated", "acknowledged"), "closed"),
}


class Place(NamedTuple):
    zone: str | None = None
    room: str | None = None
    runner_up: str | None = None
    located_by: Literal["model", "rule"] | None = None


class Alarm(BaseModel):
    id: int
    kind: Kind
    key: str  # what it is about. Only one alarm is open for a key
    state: State = "raised"
    text: str
    tag: int | None = None
    unknown: bool = False  # its tag or anchor is not in the site file
    zone: str | None = None
    room: str | None = None
    runner_up: str | None = None
    located_by: Literal["model", "rule"] | None = None
    settled_ms: int | None = None  # the source time at which it reached the room that staff were sent to
    presses: int = 1
    causes: list[tuple[str, int]] = []  # for an advisory: the node and the source time of each report
    raised_ms: int
    notified: bool = False
    acknowledged_by: str | None = None
    closed_by: str | None = None
    outcome: Outcome | None = None

    @property
    def rank(self) -> tuple[bool, bool, int]:
        return self.kind == "fault", self.state == "acknowledged", self.id

    @property
    def whereabouts(self) -> str:
        room = f"{self.room}, or possibly {self.runner_up}" if self.runner_up else self.room
        return room or self.zone or "an unknown place"


class Change(NamedTuple):
    """One line of the audit log, with the alarm as it then stood."""

    time_ms: int
    event: str
    by: str
    detail: str
    alarm: Alarm


class Book:
    def __init__(self, settings: AlarmsSection, next_id: int) -> None:
        self.open: dict[str, Alarm] = {}
        self.changes: list[Change] = []
        self.redraw = False
        self._settings, self._next_id = settings, next_id
        self._raised_s: dict[int, float] = {}
        self._escalate_s: dict[int, float] = {}

    def restore(self, alarms: Iterable[Alarm], now: Now) -> None:
        """The wall clock may have jumped since, so it can shorten a wait for escalation but never extend it."""
        for alarm in alarms:
            self.open[alarm.key if alarm.key not in self.open else f"{alarm.key}/{alarm.id}"] = alarm
            self._raised_s[alarm.id] = min(now.monotonic_at(alarm.raised_ms), now.monotonic_s)
            self._escalate_s[alarm.id] = self._raised_s[alarm.id] + self._patience_s(alarm)
        self.redraw = True

    def ranked(self) -> list[Alarm]:
        return sorted(self.open.values(), key=lambda alarm: alarm.rank)

    def elapsed_s(self, alarm: Alarm, now: Now) -> float:
        return now.monotonic_s - self._raised_s[alarm.id]

    def get(self, alarm_id: int) -> Alarm:
        for alarm in self.open.values():
            if alarm.id == alarm_id:
                return alarm
        raise MibesError(f"Alarm {alarm_id} is not open.")

    def raise_(self, kind: Kind, key: str, text: str, now: Now, **fields: Any) -> Alarm:
        alarm = Alarm(
            id=self._next_id, kind=kind, key=key, text=text, raised_ms=round(now.utc_s * 1000), **fields
        )
        self.open[key], self._next_id = alarm, self._next_id + 1
        self._raised_s[alarm.id] = now.monotonic_s
        self._escalate_s[alarm.id] = now.monotonic_s + self._patience_s(alarm)
        self.note(alarm, "raised", now, detail=text)
        log.warning("Alarm %d (%s) was raised%s", alarm.id, kind, f": {text}" if kind == "fault" else ".")
        return alarm

    def record(self, kind: Kind, text: str, by: str, note: str, now: Now, **fields: Any) -> Alarm:
        """Something real that raised no alarm when it happened. It is closed from the start, and never sounds."""
        closed: dict[str, Any] = {
            "key": f"missed:{self._next_id}",
            "state": "closed",
            "closed_by": by,
            "outcome": "real",
        }
        alarm = Alarm(
            id=self._next_id, kind=kind, text=text, raised_ms=round(now.utc_s * 1000), **closed, **fields
        )
        self._next_id += 1
        self.note(alarm, "recorded", now, by, f"{text} {note}".strip())
        return alarm

    def again(self, alarm: Alarm, now: Now) -> None:
        """Someone who calls again after being acknowledged is still waiting, so the alarm sounds again."""
        alarm.presses += 1
        self.note(alarm, "repeated", now, detail=f"{alarm.presses} times")
        if self._transit(alarm, "raised again", now, notified=False, acknowledged_by=None):
            self._escalate_s[alarm.id] = now.monotonic_s + self._patience_s(alarm)

    def move(self, alarm: Alarm, place: Place, time_ms: int, now: Now) -> None:
        if place == (alarm.zone, alarm.room, alarm.runner_up, alarm.located_by):
            return
        moved = (place.zone, place.room) != (alarm.zone, alarm.room)
        alarm.zone, alarm.room, alarm.runner_up, alarm.located_by = place
        self.redraw = True
        if moved:
            if alarm.state != "acknowledged":
                alarm.settled_ms = time_ms
            self.note(alarm, "moved", now, detail=f"to {alarm.whereabouts}, by the {place.located_by}")

    def acknowledge(self, alarm_id: int, by: str, now: Now) -> None:
        self._transit(self.get(alarm_id), "acknowledged", now, by, acknowledged_by=by)

    def close(self, alarm_id: int, by: str, outcome: Outcome, note: str, now: Now) -> Alarm:
        alarm = self.get(alarm_id)
        self._transit(alarm, "closed", now, by, note, closed_by=by, outcome=outcome)
        return alarm

    def fault(self, key: str, text: str | None, now: Now, **fields: Any) -> None:
        """Raise the fault if it is not open yet or, with no text, clear it."""
        alarm = self.open.get(key)
        if text and not alarm:
            self.raise_("fault", key, text, now, **fields)
        elif alarm and not text and alarm.kind == "fault":
            self._transit(alarm, "cleared", now)

    def escalate_due(self, now: Now) -> None:
        for alarm in self.open.values():
            if now.monotonic_s >= self._escalate_s[alarm.id]:
                self._transit(alarm, "escalated", now)

    def note(self, alarm: Alarm, event: str, now: Now, by: str = BRIDGE, detail: str = "") -> None:
        self.changes.append(Change(round(now.utc_s * 1000), event, by, detail, alarm.model_copy()))
        self.redraw = True

    def _transit(
        self, alarm: Alarm, event: str, now: Now, by: str = BRIDGE, detail: str = "", **fields: Any
    ) -> bool:
        sources, target = TRANSITIONS[event]
        if alarm.state not in sources:
            return False
        for name, value in {"state": target, **fields}.items():
            setattr(alarm, name, value)
        self.note(alarm, event, now, by, detail)
        if target == "closed":
            self.open = {key: other for key, other in self.open.items() if other is not alarm}
            del self._raised_s[alarm.id], self._escalate_s[alarm.id]
        return True

    def _patience_s(self, alarm: Alarm) -> float:
        return (
            self._settings.escalate_faults_after_s
            if alarm.kind == "fault"
            else self._settings.escalate_after_s
        )
