"""Carry out people's actions on alarms, and work out what each teaches the models. Nothing here does any I/O."""

from dataclasses import replace

from gateway_bridge.alarms.actions import NEAR_MS, Action, MissedEvent, NotInMemory, Overtaken, Request
from gateway_bridge.alarms.device_faults import Health
from gateway_bridge.alarms.lifecycle import OpenAlarms
from gateway_bridge.alarms.model_alarms import Advisories, verdict_of
from gateway_bridge.alarms.records import MISSED, TESTED, Alarm, local_time
from gateway_bridge.alarms.wearers import Wearers
from gateway_bridge.location.rooms import Locator
from gateway_bridge.now import Now
from mibes.core.errors import MibesError, Rejected
from mibes.core.records import WINDOW_MS, Label, Verdict
from mibes.site import Site

CONFIRMED_MS = 15_000  # how much of an alarm a confirmed room labels


class Answering:
    def __init__(
        self,
        site: Site,
        alarms: OpenAlarms,
        locator: Locator,
        health: Health,
        advisories: Advisories,
        wearers: Wearers,
    ) -> None:
        # For the bridge to take
        self.labels: list[Label] = []
        self.verdicts: list[tuple[str, Verdict]] = []  # with the node that each is for
        self._site = site
        self._alarms = alarms
        self._locator = locator
        self._health = health
        self._advisories = advisories
        self._wearers = wearers
        self._last_entered_ms = 0

    def act(self, action: Action, now: Now, stored: Alarm | None = None) -> Alarm:
        """Returns the alarm as it then stands. `stored` is the log's copy of one that was closed long ago."""
        if isinstance(action, MissedEvent):
            return self._record_missed(action, now)
        before = self._alarms.find(action.alarm) or stored
        if before is None:
            raise NotInMemory(f"Alarm {action.alarm} is not open, and is not in the log.")
        _check_still_applies(action, before)
        after = self._carry_out(action, before, now)
        self._teach(before, after, now)
        return after

    def _carry_out(self, request: Request, alarm: Alarm, now: Now) -> Alarm:
        is_acknowledged = alarm.state == "acknowledged"
        match request.verb:
            case "acknowledge":
                return alarm if is_acknowledged else self._alarms.acknowledge(alarm, request.by, now)
            case "unacknowledge":
                return self._alarms.unacknowledge(alarm, request.by, now) if is_acknowledged else alarm
            case "close":
                return self._close(request, alarm, now)
            case "reopen":
                return self._reopen(request, alarm, now)
            case "note":
                return self._add_to_record(request, alarm, now)

    def _close(self, request: Request, alarm: Alarm, now: Now) -> Alarm:
        alarm, finding = self._with_room(alarm, request.room)
        detail = f"{finding} {request.note}".strip()
        if request.retire or not alarm.can_retire:
            self._health.retire(alarm.key, now)
            self._advisories.retire(alarm.key, now)
        return self._alarms.close(alarm, request.by, request.outcome or "real", detail, now)

    def _reopen(self, request: Request, alarm: Alarm, now: Now) -> Alarm:
        if alarm.kind == "fault":
            raise MibesError(
                "A fault cannot be reopened. It comes back by itself if its cause is still there."
            )
        if alarm.key.startswith((MISSED, TESTED)):
            raise MibesError(f"Alarm {alarm.id} is a record of something that raised no alarm.")
        has_same_wearer = alarm.tag is None or alarm.resident == self._wearers.id_of(alarm.tag)
        if not has_same_wearer:
            own_key = f"{alarm.kind}:{alarm.tag}/{alarm.id}"
            return self._alarms.reopen(replace(alarm, key=own_key), request.by, request.note, now)
        if later := self._alarms.by_key.get(alarm.key):
            raise Overtaken(
                f"There is a newer call from the same person, alarm {later.id}, which is open.", alarm
            )
        if alarm.kind == "button":
            self._alarms.fault(f"not-reset:{alarm.tag}", None, now)
        if alarm.tag in self._locator.tags:
            alarm = replace(alarm, **self._locator.tags[alarm.tag].place._asdict())
        return self._alarms.reopen(alarm, request.by, request.note, now)

    def _add_to_record(self, request: Request, alarm: Alarm, now: Now) -> Alarm:
        if alarm.state != "closed" and (request.outcome or request.room):
            raise Overtaken(f"Alarm {alarm.id} is open. Give its outcome and room when you close it.", alarm)
        amended, finding = self._with_room(alarm, request.room)
        if request.outcome and request.outcome != alarm.outcome:
            amended = replace(amended, outcome=request.outcome)
            finding = f"The outcome was {alarm.outcome}. {finding}".strip()
        detail = f"{finding} {request.note}".strip()
        if amended == alarm:
            return self._alarms.note(alarm, "noted", now, request.by, detail)
        return self._alarms.note(
            replace(amended, version=alarm.version + 1), "corrected", now, request.by, detail
        )

    def _with_room(self, alarm: Alarm, room: str | None) -> tuple[Alarm, str]:
        """The alarm with the room that staff confirmed, and words for the audit log."""
        if not room:
            return alarm, ""
        try:
            found_in = self._site.layout.room_named(room)
        except Rejected as error:
            raise MibesError(str(error)) from None
        labelled_ms = alarm.labelled_ms or self._time_to_label(alarm, found_in)
        return replace(alarm, found_in=found_in, labelled_ms=labelled_ms), f"Found in {found_in}."

    def _time_to_label(self, alarm: Alarm, found_in: str) -> tuple[int, int] | None:
        """Where someone was found says where they called from only if they had stayed there."""
        if alarm.tag is None or alarm.settled_ms is None or alarm.kind == "door":
            return None
        if alarm.left_ms is not None and found_in != alarm.sent_to:
            return None
        start_ms = alarm.settled_ms - WINDOW_MS
        end_ms = min(start_ms + CONFIRMED_MS, (alarm.left_ms or 2**62) - WINDOW_MS)
        if followed := self._locator.tags.get(alarm.tag):
            end_ms = min(end_ms, followed.time_ms)
        return start_ms, max(end_ms, start_ms + WINDOW_MS)

    def _record_missed(self, missed: MissedEvent, now: Now) -> Alarm:
        task, tag, event = missed.task, missed.tag, missed.event
        advisories = self._advisories
        same_event_ms = advisories.same_event_ms(task)
        if event and advisories.has_seen(f"{task}:{tag}", event.time_ms, same_event_ms):
            raise MibesError(f"That {task} was not missed: {missed.words} raised an alarm.")
        key = f"missed:{task}:{tag}"
        time_ms = (event or missed).time_ms
        if advisories.has_seen(key, time_ms, same_event_ms if event else NEAR_MS):
            raise MibesError(f"That {task} has already been recorded.")
        advisories.remember(key, time_ms)

        wearer = self._wearers.register.wearer_at(tag, time_ms)
        text = (
            f"{wearer.label(tag) if wearer else f'Tag {tag}'} had a {task} that was missed: {missed.words}."
        )
        causes = ((event.node, event.time_ms),) if event else ()
        about = {"tag": tag, "resident": wearer and wearer.id, "causes": causes, "outcome": "real"}
        alarm = self._alarms.record(MISSED, task, text, missed.by, missed.note, now, **about)
        self._teach(replace(alarm, outcome=None), alarm, now)
        return alarm

    def _teach(self, before: Alarm, after: Alarm, now: Now) -> None:
        """Send the zones what has been learned. A correction or a reopening takes back what they were told."""
        if after.tag is None:
            return
        # Of two answers the later holds, so a correction must be later even if the clock has been set back.
        entered_ms = max(now.utc_ms, self._last_entered_ms + 1, (before.closed_ms or 0) + 1)
        self._last_entered_ms = entered_ms
        labelled_ms = after.labelled_ms or before.labelled_ms
        if labelled_ms and after.found_in != before.found_in:
            room = after.found_in or ""
            self.labels.append(Label(after.tag, *labelled_ms, room, f"alarm-{after.id}", entered_ms))
        if verdict_of(after) != verdict_of(before):
            for node, time_ms in after.causes:
                verdict = Verdict(after.tag, time_ms, verdict_of(after), entered_ms, after.kind)
                self.verdicts.append((node, verdict))


def _check_still_applies(request: Request, alarm: Alarm) -> None:
    if request.verb == "note":
        return  # adding to a record overwrites nothing, so it is never too late
    if request.verb == "reopen":
        if alarm.state != "closed":
            raise Overtaken(f"Alarm {alarm.id} is already open.", alarm)
        return
    if alarm.state == "closed":
        raise Overtaken(f"Alarm {alarm.id} is not open. {_how_it_ended(alarm)}", alarm)
    if request.version is None or request.version == alarm.version:
        return
    if alarm.state == "acknowledged":
        news = f"{alarm.acknowledged_by} has just acknowledged it."
    else:
        news = alarm.remark or (
            "They have called again." if alarm.presses > 1 else "It is waiting for an answer."
        )
    raise Overtaken(f"Nothing was done, because this call has changed. {news}", alarm)


def _how_it_ended(alarm: Alarm) -> str:
    if alarm.closed_by is None:
        return "It cleared by itself."
    when = f" on {local_time(alarm.closed_ms)}" if alarm.closed_ms else ""
    return f"{alarm.closed_by} closed it as {alarm.outcome}{when}. You can still add a note to its record."
