"""The ward as the bridge knows it: sightings and people's actions in, changes to alarms out. It does no I/O."""

from collections.abc import Callable, Mapping
from typing import Any

from gateway_bridge.alarms.actions import Action, MissedFall
from gateway_bridge.alarms.device_faults import Health
from gateway_bridge.alarms.journal import Memories
from gateway_bridge.alarms.lifecycle import Alarm, Book, Change
from gateway_bridge.alarms.model_alarms import Advisories, verdicts_on
from gateway_bridge.alarms.presses import Presses
from gateway_bridge.delivery.label_import import site_room
from gateway_bridge.intake.sightings import Batch, Origin, Sighting
from gateway_bridge.location.doors import Crossing, Doorways
from gateway_bridge.location.rooms import Locator
from gateway_bridge.now import Now
from mibes.errors import MibesError, Rejected
from mibes.records import Label, Verdict, Window
from mibes.site import Site

RECENT_S = 3.0
CONFIRMED_MS = 15_000  # how much of an alarm a confirmed room labels


class Engine:
    def __init__(self, site: Site, book: Book, memory: Callable[[str], Mapping[str, Any]], now: Now) -> None:
        self.site, self.book, self.locator = site, book, Locator(site)
        self.health = Health(site, book, memory("devices"), now)
        self.advisories = Advisories(site, book, self.locator, memory("advisories"))
        self.doorways = Doorways(site, memory("sides"))
        # For the bridge to take
        self.labels: list[Label] = []
        self.verdicts: list[tuple[str, Verdict]] = []
        self.crossings: list[Crossing] = []
        self._presses = Presses(
            {int(tag): saved for tag, saved in memory("presses").items()}, now.monotonic_s
        )

    def take(self, batch: Batch, now: Now) -> list[Window]:
        """Returns the batch's windows, marked with the anchors that are dead."""
        for sighting in batch.sightings:
            self._sight(sighting, now)
        for beat in batch.beats:
            self.health.on_beat(beat, now)
        if batch.unverified:
            self.health.unverified(now)
        windows = batch.windows
        if dead := self.health.dead_anchors:
            windows = [
                w._replace(dead=tuple(set(dead) - {reading.anchor for reading in w.readings}))
                for w in windows
            ]
        for window in windows:
            self.doorways.add(window)
            if self.locator.add(window, now.monotonic_s):
                self._follow(window.tag, now)
        return windows

    def tick(self, now: Now) -> None:
        for tag in self.locator.update():
            self._follow(tag, now)
        for crossing in self.doorways.update():
            self._cross(crossing, now)
        self.health.tick(now)
        self.book.escalate_due(now)
        for key, task, trouble in (
            ("model", "room", self.locator.trouble),
            ("model:door", "door", self.doorways.trouble),
        ):
            self.book.fault(
                key, trouble and f"The {task} model is not in use: {trouble}. The rule answers.", now
            )

    def occupancy(self, now: Now) -> dict[str, dict[str, Any]]:
        """By door. A tag that is no longer heard is nowhere."""
        limit_s = self.site.file.alarms.tag_missing_after_s
        return self.doorways.view(
            {tag for tag, f in self.locator.tags.items() if now.monotonic_s - f.heard_s < limit_s}
        )

    def take_changes(self) -> tuple[list[Change], Memories]:
        memories: dict[tuple[str, str], object] = {
            ("presses", str(t)): p for t, p in self._presses.take_changes().items()
        }
        memories |= {("devices", device): watched for device, watched in self.health.changes.items()}
        memories |= {("advisories", key): times for key, times in self.advisories.take_changes().items()}
        memories |= {("sides", key): side for key, side in self.doorways.take_changes().items()}
        changes, self.book.changes, self.health.changes = self.book.changes, [], {}
        return changes, memories

    def act(self, request: Action, now: Now) -> None:
        if isinstance(request, MissedFall):
            tag, time_ms, node, _ = request.impact
            if self.advisories.has_seen(f"fall:{tag}", time_ms):
                raise MibesError(f"That fall was not missed: {request.words} raised an alarm.")
            text = f"{self.site.tag_name(tag)} had a fall that was missed: {request.words}."
            missed = self.book.record(
                "fall", text, request.by, request.note, now, tag=tag, causes=[(node, time_ms)]
            )
            self.verdicts += verdicts_on(missed, now)
            return
        if request.outcome is None:
            self.book.acknowledge(request.alarm, request.by, now)
            return
        try:
            room = request.room and site_room(self.site, request.room)
        except Rejected as error:
            raise MibesError(str(error)) from None
        note = " ".join(filter(None, [room and f"Found in {room}.", request.note]))
        alarm = self.book.close(request.alarm, request.by, request.outcome, note, now)
        self.health.retire(alarm.key)
        self.verdicts += verdicts_on(alarm, now)
        if room and alarm.tag is not None and alarm.settled_ms is not None:
            followed = self.locator.tags.get(alarm.tag)
            start_ms = alarm.settled_ms - 1000
            end_ms = min(start_ms + CONFIRMED_MS, followed.time_ms) if followed else start_ms + CONFIRMED_MS
            label = Label(alarm.tag, start_ms, max(end_ms, start_ms + 1000), room, f"alarm-{alarm.id}")
            self.labels.append(label._replace(entered_ms=round(now.utc_s * 1000)))

    def _sight(self, sighting: Sighting, now: Now) -> None:
        window, tag = sighting.window, sighting.window.tag
        recent = sighting.heard_s is not None and now.monotonic_s - sighting.heard_s < RECENT_S
        if not window.status:
            if self._presses.at_rest(sighting):
                self.book.fault(f"not-reset:{tag}", None, now)
        elif self._presses.is_new(sighting, alarm_open=f"button:{tag}" in self.book.open):
            self._press(sighting, now)
        elif f"button:{tag}" not in self.book.open and recent and self._presses.still_held(sighting):
            text = f"{self.site.tag_name(tag)} has not been reset. Press its button five times, quickly."
            self.book.fault(f"not-reset:{tag}", text, now, tag=tag)
        if sighting.origin is Origin.DEVICE:
            self.health.on_sighting(sighting, now)

    def _press(self, sighting: Sighting, now: Now) -> None:
        window, tag = sighting.window, sighting.window.tag
        self.book.fault(f"not-reset:{tag}", None, now)
        # A seven-column row is a gateway's verdict on this very press.
        trust_row = sighting.origin is Origin.PAPER and window.rssi_dbm is not None
        place = self.locator.at_press(window, now.monotonic_s, trust_row=trust_row)
        if alarm := self.book.open.get(f"button:{tag}"):
            self.book.again(alarm, now)
            self._follow(tag, now)
            return
        listed = self.site.file.tags
        unknown = not self.locator.knows(window.anchor) or bool(listed and tag not in listed)
        text = f"{self.site.tag_name(tag)} called for help."
        self.book.raise_(
            "button",
            f"button:{tag}",
            text,
            now,
            tag=tag,
            unknown=unknown,
            settled_ms=window.time_ms,
            **place._asdict(),
        )

    def _cross(self, crossing: Crossing, now: Now) -> None:
        self.crossings.append(crossing)
        tag, listed = crossing.tag, self.site.file.tags.get(crossing.tag)
        if crossing.inside or not (listed and listed.at_risk and self.site.file.doors[crossing.door].exit):
            return
        if alarm := self.book.open.get(f"door:{tag}"):
            self.book.again(alarm, now)
        else:
            text = f"{self.site.tag_name(tag)} left by the exit {crossing.door}."
            self.book.raise_(
                "door", f"door:{tag}", text, now, tag=tag, **self.locator.place_of(tag)._asdict()
            )

    def _follow(self, tag: int, now: Now) -> None:
        for alarm in self._emergencies_of(tag):
            followed = self.locator.tags[tag]
            self.book.move(alarm, followed.place, followed.time_ms, now)

    def _emergencies_of(self, tag: int) -> list[Alarm]:
        return [
            alarm for kind in ("button", "fall", "door") if (alarm := self.book.open.get(f"{kind}:{tag}"))
        ]
