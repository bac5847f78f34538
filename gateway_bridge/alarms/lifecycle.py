"""The open alarms, and how each moves from state to state. Nothing here does any I/O.

An alarm is `raised`, and sounds. If nobody answers, it is `escalated`, and people are paged. Once it is
`acknowledged` it is quiet, but an emergency that then stays open is raised again as a reminder. Only a person
closes an emergency, while a fault also clears when its cause ends. A quiet note never escalates.
`TRANSITIONS` lists every move.
"""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from gateway_bridge.alarms.records import (
    BRIDGE,
    NOTICE,
    TESTED,
    Alarm,
    Change,
    Kind,
    Outcome,
    State,
    local_time,
)
from gateway_bridge.location.place import Place
from gateway_bridge.now import Now
from mibes.site.schema import AlarmsSection

log = logging.getLogger(__name__)

REMEMBERED_CLOSED = 200
RETURNS_WITHIN_MS = 600_000  # a fault that comes back this soon after a person closed it says why

UNANSWERED: tuple[State, ...] = ("raised", "escalated")
OPEN: tuple[State, ...] = (*UNANSWERED, "acknowledged")
# For each event: the states in which it can happen, and the state that it leads to.
TRANSITIONS: dict[str, tuple[tuple[State, ...], State]] = {
    "escalated": (("raised",), "escalated"),
    "acknowledged": (UNANSWERED, "acknowledged"),
    "unacknowledged": (("acknowledged",), "raised"),
    "raised again": (("acknowledged",), "raised"),
    "reminded": (("acknowledged",), "raised"),
    "closed": (OPEN, "closed"),
    "cleared": (OPEN, "closed"),
    "reopened": (("closed",), "raised"),
}
NOT_ACKNOWLEDGED: dict[str, Any] = {"acknowledged_by": None, "acknowledged_ms": None, "notified": False}
NOT_CLOSED: dict[str, Any] = {
    "closed_by": None,
    "closed_ms": None,
    "outcome": None,
    "found_in": None,
    "labelled_ms": None,
}


@dataclass
class _Timers:
    """An open alarm's times on the monotonic clock."""

    raised_s: float
    unanswered_s: float
    acknowledged_s: float


class OpenAlarms:
    def __init__(self, settings: AlarmsSection, next_id: int) -> None:
        self.by_key: dict[str, Alarm] = {}
        self.recently_closed: dict[int, Alarm] = {}  # those that a person closed, by id, the oldest first
        self.next_id = next_id
        self.changes: list[Change] = []  # for the bridge to take
        self.needs_redraw = True
        self.settings = settings
        self._timers: dict[int, _Timers] = {}

    def restore(self, alarms: Iterable[Alarm], now: Now) -> None:
        """Take in stored alarms. Those that are already known are left as they are."""
        for alarm in alarms:
            if alarm.id in self._timers or alarm.id in self.recently_closed:
                continue
            self.next_id = max(self.next_id, alarm.id + 1)
            if alarm.key in self.by_key and alarm.state != "closed":
                alarm = replace(alarm, key=f"{alarm.key}/{alarm.id}")
            self._keep(alarm, now)

    # Questions

    def ranked(self) -> list[Alarm]:
        return sorted(self.by_key.values(), key=lambda alarm: alarm.rank)

    def emergencies(self) -> list[Alarm]:
        return [alarm for alarm in self.by_key.values() if alarm.is_emergency]

    def find(self, alarm_id: int) -> Alarm | None:
        """Among the open and the recently closed."""
        found = (alarm for alarm in self.by_key.values() if alarm.id == alarm_id)
        return next(found, self.recently_closed.get(alarm_id))

    def last_closed(self, key: str) -> Alarm | None:
        return next((alarm for alarm in reversed(self.recently_closed.values()) if alarm.key == key), None)

    def raised_s(self, alarm: Alarm) -> float:
        """When it began, on the monotonic clock."""
        return self._timers[alarm.id].raised_s

    # What the bridge does

    def open_for(self, key: str, resident: int | None, now: Now) -> Alarm | None:
        """One from whoever wore the tag before stays open as theirs, and frees the key for the new wearer."""
        alarm = self.by_key.get(key)
        if alarm is None or alarm.resident == resident:
            return alarm
        del self.by_key[key]
        self.note(
            replace(alarm, key=f"{key}/{alarm.id}"), "set apart", now, detail="Its tag has changed hands."
        )
        return None

    def raise_alarm(
        self, kind: Kind, key: str, text: str, now: Now, *, age_s: float = 0, **fields: Any
    ) -> None:
        """`age_s` is how long the report took to get here."""
        raised_ms = now.utc_ms - round(1000 * age_s)
        alarm = Alarm(id=self._take_id(), kind=kind, key=key, text=text, raised_ms=raised_ms, **fields)
        self.note(alarm, "raised", now, detail=text)
        log.warning(
            "Alarm %d (%s) was raised%s",
            alarm.id,
            kind,
            f": {alarm.text_without_name}" if kind == "fault" else ".",
        )

    def backdate(self, alarm: Alarm, age_s: float, now: Now) -> None:
        """A later report has shown that the press was made before the first one arrived."""
        timers = self._timers[alarm.id]
        pressed_s = now.monotonic_s - age_s
        if alarm.presses > 1 or pressed_s > timers.raised_s - 1:
            return
        timers.raised_s = pressed_s
        if alarm.unanswered_ms is None:
            timers.unanswered_s = pressed_s
        earlier = replace(alarm, raised_ms=now.utc_ms - round(1000 * age_s))
        self.note(earlier, "backdated", now, detail=f"pressed {age_s:.0f} s ago")

    def again(self, alarm: Alarm, now: Now, *, age_s: float = 0) -> Alarm:
        """Someone who calls again after being acknowledged is still waiting, so the alarm sounds again."""
        alarm = replace(alarm, presses=alarm.presses + 1, version=alarm.version + 1)
        alarm = self.note(alarm, "repeated", now, detail=f"{alarm.presses} times")
        if alarm.state != "acknowledged":
            return alarm
        remark = f"Called again after {alarm.acknowledged_by} acknowledged it."
        return self._sound_again(alarm, "raised again", remark, now, age_s=age_s)

    def move(self, alarm: Alarm, place: Place, time_ms: int, now: Now) -> None:
        if alarm.last_heard_ms is not None:
            alarm = replace(alarm, last_heard_ms=None)
            self._keep(alarm, now)
        if place == alarm.place:
            return
        moved = replace(alarm, **place._asdict())
        if (place.zone, place.room) == (alarm.zone, alarm.room):
            self._keep(moved, now)  # only the runner-up has changed, which is not worth a line of the audit
            return
        if alarm.state != "acknowledged":
            moved = replace(moved, settled_ms=time_ms, sent_to=None, left_ms=None)
        elif alarm.left_ms is None:
            moved = replace(moved, sent_to=alarm.room, left_ms=time_ms)
        source = f", by the {place.located_by}" if place.located_by else ""
        self.note(moved, "moved", now, detail=f"to {moved.whereabouts}{source}")

    def fault(self, key: str, text: str | None, now: Now, **fields: Any) -> None:
        """Raise the fault if it is not open yet or, with no text, clear it."""
        alarm = self.by_key.get(key)
        if text and not alarm:
            self.raise_alarm("fault", key, text, now, remark=self._why_it_returned(key, now), **fields)
        elif alarm and not text and alarm.kind == "fault":
            self._transit(replace(alarm, closed_ms=now.utc_ms), "cleared", now)

    def set_faults(self, prefixes: tuple[str, ...], texts: Mapping[str, str], now: Now) -> None:
        """Of the faults whose keys start with any of `prefixes`, just those in `texts` are now open."""
        for key in [key for key in self.by_key if key.startswith(prefixes) and key not in texts]:
            self.fault(key, None, now)
        for key, text in texts.items():
            self.fault(key, text, now)

    def forget_closed(self, resident: int) -> None:
        """Also those with a name but no resident, which may be theirs from before there was a register."""
        for alarm in list(self.recently_closed.values()):
            if alarm.resident == resident or (alarm.resident is None and alarm.named):
                del self.recently_closed[alarm.id]
        self.needs_redraw = True

    def tick(self, now: Now) -> None:
        settings = self.settings
        for alarm in [alarm for alarm in self.by_key.values() if not alarm.quiet]:
            timers = self._timers[alarm.id]
            is_fault = alarm.kind == "fault"
            patience_s = settings.escalate_faults_after_s if is_fault else settings.escalate_after_s
            is_overdue = now.monotonic_s - timers.unanswered_s >= patience_s
            is_forgotten = now.monotonic_s - timers.acknowledged_s >= settings.remind_after_s
            if alarm.state == "raised" and is_overdue and not alarm.key.startswith(NOTICE):
                self._transit(replace(alarm, has_escalated=True), "escalated", now)
            elif alarm.state == "acknowledged" and is_forgotten and not is_fault:
                remark = f"Still open after {alarm.acknowledged_by} acknowledged it."
                self._sound_again(alarm, "reminded", remark, now)

    # What people do

    def acknowledge(self, alarm: Alarm, by: str, now: Now) -> Alarm:
        self._timers[alarm.id].acknowledged_s = now.monotonic_s
        answered = replace(alarm, acknowledged_by=by, acknowledged_ms=now.utc_ms, remark=None)
        return self._transit(_with_first_answer(answered, by, now), "acknowledged", now, by)

    def unacknowledge(self, alarm: Alarm, by: str, now: Now) -> Alarm:
        """The wait goes on from where it was, so a call that is overdue escalates at once."""
        if alarm.answered_ms == alarm.acknowledged_ms:
            alarm = replace(alarm, answered_by=None, answered_ms=None)
        return self._transit(replace(alarm, **NOT_ACKNOWLEDGED), "unacknowledged", now, by)

    def close(self, alarm: Alarm, by: str, outcome: Outcome, detail: str, now: Now) -> Alarm:
        closed = replace(alarm, closed_by=by, closed_ms=now.utc_ms, outcome=outcome, remark=None)
        return self._transit(_with_first_answer(closed, by, now), "closed", now, by, detail)

    def reopen(self, alarm: Alarm, by: str, detail: str, now: Now) -> Alarm:
        if alarm.answered_ms == alarm.closed_ms:  # it was closed by mistake, so nobody has answered yet
            alarm = replace(alarm, answered_by=None, answered_ms=None)
        waiting = replace(
            alarm, unanswered_ms=now.utc_ms, remark=f"Reopened by {by}.", **NOT_ACKNOWLEDGED, **NOT_CLOSED
        )
        return self._transit(waiting, "reopened", now, by, detail)

    def record(
        self, prefix: str, kind: Kind, text: str, by: str, note: str, now: Now, **fields: Any
    ) -> Alarm:
        """Something that raised no alarm when it happened. It is closed from the start, and never sounds."""
        alarm_id = self._take_id()
        alarm = Alarm(
            id=alarm_id,
            kind=kind,
            key=f"{prefix}{alarm_id}",
            state="closed",
            text=text,
            raised_ms=now.utc_ms,
            closed_by=by,
            closed_ms=now.utc_ms,
            **fields,
        )
        return self.note(alarm, "recorded", now, by, f"{text} {note}".strip())

    # Every change ends here

    def note(self, alarm: Alarm, event: str, now: Now, by: str = BRIDGE, detail: str = "") -> Alarm:
        """Make `alarm` the present state of its id, with a line in the audit log."""
        alarm = replace(alarm, revision=alarm.revision + 1)
        self._keep(alarm, now)
        self.changes.append(Change(now.utc_ms, event, by, detail, alarm))
        return alarm

    def _transit(self, alarm: Alarm, event: str, now: Now, by: str = BRIDGE, detail: str = "") -> Alarm:
        sources, target = TRANSITIONS[event]
        if alarm.state not in sources:
            raise ValueError(f"an alarm that is {alarm.state} cannot be {event}")
        # The mere passing of time must not make a nurse's tap fail.
        version = alarm.version if event in ("escalated", "reminded") else alarm.version + 1
        return self.note(replace(alarm, state=target, version=version), event, now, by, detail)

    def _sound_again(self, alarm: Alarm, event: str, remark: str, now: Now, *, age_s: float = 0) -> Alarm:
        self._timers[alarm.id].unanswered_s = now.monotonic_s - age_s
        unanswered_ms = now.utc_ms - round(1000 * age_s)
        waiting = replace(alarm, unanswered_ms=unanswered_ms, remark=remark, **NOT_ACKNOWLEDGED)
        return self._transit(waiting, event, now)

    def _keep(self, alarm: Alarm, now: Now) -> None:
        self.needs_redraw = True
        if alarm.state != "closed":
            self.recently_closed.pop(alarm.id, None)
            self.by_key[alarm.key] = alarm
            if alarm.id not in self._timers:
                self._timers[alarm.id] = _timers_of(alarm, now)
            return
        if self._timers.pop(alarm.id, None):
            del self.by_key[alarm.key]
        if alarm.closed_by and not alarm.key.startswith(TESTED):
            self.recently_closed[alarm.id] = alarm
            if len(self.recently_closed) > REMEMBERED_CLOSED:
                del self.recently_closed[next(iter(self.recently_closed))]

    def _take_id(self) -> int:
        self.next_id += 1
        return self.next_id - 1

    def _why_it_returned(self, key: str, now: Now) -> str | None:
        earlier = self.last_closed(key)
        if not earlier or not earlier.closed_ms or now.utc_ms - earlier.closed_ms > RETURNS_WITHIN_MS:
            return None
        closing = f"{earlier.closed_by} closed this on {local_time(earlier.closed_ms)}"
        return f"{closing}, but its cause is still there. It clears by itself once that is mended."


def _with_first_answer(alarm: Alarm, by: str, now: Now) -> Alarm:
    return alarm if alarm.answered_ms else replace(alarm, answered_by=by, answered_ms=now.utc_ms)


def _timers_of(alarm: Alarm, now: Now) -> _Timers:
    """The wall clock may have jumped since the alarm was stored, which can shorten a wait but never extend it."""

    def monotonic_s(time_ms: int | None) -> float:
        return min(now.monotonic_at(time_ms or alarm.raised_ms), now.monotonic_s)

    return _Timers(
        raised_s=monotonic_s(alarm.raised_ms),
        unanswered_s=monotonic_s(alarm.unanswered_ms),
        acknowledged_s=monotonic_s(alarm.acknowledged_ms),
    )
