"""The ward as the bridge knows it: sightings and people's actions in, changes to alarms out. It does no I/O."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from gateway_bridge.alarms.answering import Answering
from gateway_bridge.alarms.beds import Beds
from gateway_bridge.alarms.damage import DamageNotices
from gateway_bridge.alarms.device_faults import Health
from gateway_bridge.alarms.exit_watch import ExitWatch
from gateway_bridge.alarms.journal import Memories
from gateway_bridge.alarms.lifecycle import OpenAlarms
from gateway_bridge.alarms.model_alarms import CURRENT_S, Advisories
from gateway_bridge.alarms.outages import first_free_id
from gateway_bridge.alarms.pendant_tests import PendantTests
from gateway_bridge.alarms.presses import Presses
from gateway_bridge.alarms.recall import Recalled
from gateway_bridge.alarms.records import NOTE, NOTICE, TESTED, Alarm, Change
from gateway_bridge.alarms.wearers import Wearers
from gateway_bridge.buttons.presses import Buttons
from gateway_bridge.intake.offsets import Offsets
from gateway_bridge.intake.shedding import MAX_PROTECTED
from gateway_bridge.intake.sightings import UNCONFIRMED, Batch, Origin, Sighting
from gateway_bridge.location.doors import Crossing, Doorways
from gateway_bridge.location.rooms import Locator
from gateway_bridge.location.scoring import DoorAnswers, RoomAnswers
from gateway_bridge.now import Now
from gateway_bridge.people.register import Register
from mibes.core.errors import MibesError
from mibes.core.records import Window
from mibes.core.registry import task_names
from mibes.learning.release.released_model import Model
from mibes.site import Site
from mibes.site.schema import ButtonSection

RECENT_S = 3.0
LEAVING_MS = 30 * 60_000  # how long after being marked as away a resident may go out with no alarm


class Engine:
    def __init__(self, site: Site, recalled: Recalled, register: Register, now: Now) -> None:
        memory = recalled.memory
        self.site = site
        self.alarms = OpenAlarms(site.file.alarms, first_free_id(recalled, now))
        by_closing = sorted(recalled.alarms.values(), key=lambda alarm: (alarm.closed_ms or 0, alarm.id))
        self.wearers = Wearers(register)
        self.floors = site.file.floors_by_zone
        self.alarms.restore(map(self._with_resident, by_closing), now)
        self.locator = Locator(site)
        self.doorways = Doorways(site, memory["sides"])
        self.health = Health(site, self.alarms, self.wearers, memory["devices"], now)
        self.damage = DamageNotices(self.alarms, memory["damage"])
        self.advisories = Advisories(site, self.alarms, self.locator, self.wearers, memory["advisories"])
        self.answering = Answering(
            site, self.alarms, self.locator, self.health, self.advisories, self.wearers
        )
        self.beds = Beds(self.alarms, self.advisories)
        self.buttons = Buttons(memory["buttons"])
        self.tests = PendantTests(memory["tested"], memory["unconfirmed"])
        self._exits = ExitWatch(site, self.alarms)
        self._following_kinds = ["button", *task_names(), *(NOTE + task for task in site.watched)]
        self._deaf_to_buttons = tuple(site.file.anchors.keys() - site.file.receivers.keys())
        self._offsets = Offsets(site.file)
        self._notices: dict[str, str | None] = {}  # by task
        self._presses = Presses(
            {int(tag): saved for tag, saved in memory["presses"].items()}, now.monotonic_s
        )
        faults = [alarm for alarm in self.alarms.by_key.values() if alarm.kind == "fault"]
        outdated = {
            fault.tag for fault in faults if fault.tag is not None and not self._is_current(fault, fault.tag)
        }
        self.health.follow_register(outdated, now)
        if recalled.loss:
            text = f"The alarm log {recalled.loss}. If nobody moved its files, replace the disk."
            self.alarms.fault(f"damaged:log:{now.utc_ms}", text, now)

    def take(self, batch: Batch, now: Now) -> list[Window]:
        """Returns the batch's windows, with their offsets, and marked with the anchors that are dead."""
        for sighting in batch.sightings:
            self._sight(sighting._replace(window=self._offsets.corrected(sighting.window)), now)
        for beat in batch.beats:
            self.health.on_beat(beat, now)
        if batch.unverified:
            self.health.unverified(now)
        windows = [self._offsets.corrected(window) for window in batch.windows]
        if self.health.dead_anchors or self.buttons.by_tag:
            windows = [self._with_dead_anchors(window) for window in windows]
        for window in windows:
            self._exits.hear(window, now)
            followed = self.locator.tags.get(window.tag)
            is_back = followed is not None and now.monotonic_s - followed.heard_s > CURRENT_S
            if self.locator.add(window, now.monotonic_s) or is_back:
                self._follow(window.tag, now)
        return windows

    def take_rooms(self, answers: RoomAnswers, now: Now) -> None:
        for tag in self.locator.take_answers(answers, now.monotonic_s):
            self._follow(tag, now)
        self._model_fault("model", "room", answers.trouble, now)
        self._model_notice("room", answers.model, now)

    def take_doors(self, answers: DoorAnswers, now: Now) -> list[Crossing]:
        crossings = self.doorways.take_answers(answers, now.monotonic_s)
        for crossing in crossings:
            self._cross(crossing, now)
        self._model_fault("model:door", "door", answers.trouble, now)
        self._model_notice("door", answers.model, now)
        return crossings

    def use_register(self, register: Register, now: Now) -> None:
        before = self.wearers.register.by_tag
        self.wearers.register = register
        tags = before.keys() | register.by_tag.keys()
        self.health.follow_register({tag for tag in tags if before.get(tag) != register.by_tag.get(tag)}, now)

    def use_buttons(self, by_tag: Mapping[int, ButtonSection]) -> None:
        self.buttons.use(by_tag)
        self.health.patience_s = {
            str(tag): button.silent_after_s for tag, button in by_tag.items() if button.silent_after_s
        }

    def start_test(self, tag: int, by: str, now: Now) -> None:
        if any(alarm.tag == tag for alarm in self.alarms.emergencies()):
            raise MibesError(f"{self.wearers.label(tag)} has a call open. Answer that first.")
        self.tests.start(tag, by, now)

    def confirm_test(self, tag: int, by: str, now: Now) -> None:
        self.tests.confirm(tag, by, now)
        fields = self.wearers.fields(tag) | self.locator.place_of(tag)._asdict()
        text = f"{self.wearers.label(tag)} had their pendant tested."
        self.alarms.record(TESTED, "button", text, by, "", now, outcome="test", **fields)

    def floor_of(self, alarm: Alarm) -> str | None:
        return self.floors.get(alarm.zone or "")

    def tick(self, now: Now) -> None:
        for tag, pressed_ms in self.tests.take_calls(now).items():
            age_s = max(now.utc_ms - pressed_ms, 0) / 1000
            self._call(tag, age_s, now, remark="Nobody confirmed that this press was a test.")
        self.health.tick(now)
        self._exits.tick(self.health.dead_anchors, now)
        self.alarms.tick(now)

    def occupancy(self, now: Now) -> dict[str, dict[str, Any]]:
        """By door. A tag that is no longer heard is nowhere."""
        limit_s = self.site.file.alarms.tag_missing_after_s
        tags = self.locator.tags
        return self.doorways.view({tag for tag in tags if now.monotonic_s - tags[tag].heard_s < limit_s})

    def tags_to_protect(self) -> frozenset[int]:
        """Those that must be followed even in a flood: first the calling, then the at-risk, then the listed."""
        listed = self.wearers.register.by_tag
        calling = [alarm.tag for alarm in reversed(self.alarms.emergencies()) if alarm.tag is not None]
        at_risk = [tag for tag in listed if listed[tag].at_risk]
        return frozenset(islice(dict.fromkeys([*calling, *at_risk, *listed]), MAX_PROTECTED))

    def take_changes(self) -> tuple[list[Change], Memories]:
        by_subject: dict[str, dict[Any, Any]] = {
            "presses": self._presses.take_changes(),
            "devices": self.health.changes,
            "damage": self.damage.changes,
            "advisories": self.advisories.take_changes(),
            "sides": self.doorways.take_changes(),
            "buttons": self.buttons.changes,
            "tested": self.tests.passed_changes,
            "unconfirmed": self.tests.unconfirmed_changes,
        }
        memories = {
            (subject, str(key)): value
            for subject, values in by_subject.items()
            for key, value in values.items()
        }
        changes = self.alarms.changes
        self.alarms.changes = []
        self.health.changes = {}
        self.damage.changes = {}
        self.buttons.changes = {}
        self.tests.passed_changes = {}
        self.tests.unconfirmed_changes = {}
        return changes, memories

    def _with_resident(self, alarm: Alarm) -> Alarm:
        """An alarm from before there was a register has only a name."""
        if alarm.tag is None or alarm.resident is not None or self.wearers.label(alarm.tag) not in alarm.text:
            return alarm
        return replace(alarm, resident=self.wearers.id_of(alarm.tag))

    def _is_current(self, alarm: Alarm, tag: int) -> bool:
        return alarm.resident == self.wearers.id_of(tag) and (
            alarm.kind != "fault" or self.wearers.is_expected(tag)
        )

    def _with_dead_anchors(self, window: Window) -> Window:
        heard = {reading.anchor for reading in window.readings}
        # An anchor that cannot hear a bought button says nothing of how far away that is.
        unable = self._deaf_to_buttons if window.tag in self.buttons.by_tag else ()
        return window._replace(dead=tuple(sorted({*self.health.dead_anchors, *unable} - heard)))

    def _model_fault(self, key: str, task: str, trouble: str, now: Now) -> None:
        text = f"The {task} model is not in use: {trouble}. The rule answers." if trouble else None
        self.alarms.fault(key, text, now)

    def _model_notice(self, task: str, model: Model | None, now: Now) -> None:
        """It is raised when it changes, so one that a person has closed stays closed."""
        text = (
            f"The {task} model is out of date. {' '.join(model.notices)}" if model and model.notices else None
        )
        if task in self._notices and self._notices[task] == text:
            return
        self._notices[task] = text
        key = NOTICE + task
        shown = self.alarms.by_key.get(key)
        if shown and shown.text != text:
            self.alarms.fault(key, None, now)
        self.alarms.fault(key, text, now)

    def _sight(self, sighting: Sighting, now: Now) -> None:
        if sighting.origin is Origin.BUTTON:
            if sighting.window.status:
                self._press(sighting, now.monotonic_s - (sighting.heard_s or now.monotonic_s), now)
        elif sighting.window.status:
            self._sight_in_alarm(sighting, now)
        elif self._presses.at_rest(sighting):
            self.alarms.fault(f"not-reset:{sighting.window.tag}", None, now)
        if sighting.origin in (Origin.DEVICE, Origin.BUTTON):
            self.health.on_sighting(sighting, now)

    def _sight_in_alarm(self, sighting: Sighting, now: Now) -> None:
        tag = sighting.window.tag
        key = f"button:{tag}"
        alarm = self.alarms.by_key.get(key)
        age_s = None if sighting.heard_s is None else max(now.monotonic_s - sighting.heard_s, 0)
        if self._presses.is_new(sighting, alarm_open=alarm is not None):
            # Only the notice of a press says how old it is. A window's stamp is on another device's clock.
            is_notice = sighting.flags & UNCONFIRMED
            self._press(sighting, age_s if age_s and is_notice else 0, now)
        elif alarm:
            if age_s and sighting.flags & UNCONFIRMED and self._presses.is_latest(sighting):
                self.alarms.backdate(alarm, age_s, now)
        elif age_s is not None and age_s < RECENT_S and self._presses.still_held(sighting):
            self._not_reset(tag, now)

    def _not_reset(self, tag: int, now: Now) -> None:
        key = f"not-reset:{tag}"
        is_under_another_key = any(
            alarm.tag == tag for alarm in self.alarms.emergencies() if alarm.kind == "button"
        )
        if key in self.alarms.by_key or is_under_another_key or self.tests.excuses(tag, now):
            return
        text = (
            f"{self.wearers.label(tag)} is still calling, though the call was closed. If nobody has been, "
            "reopen it. Otherwise reset the tag: press its button five times, quickly."
        )
        closed = self.alarms.last_closed(f"button:{tag}")
        self.alarms.fault(key, text, now, **self.wearers.fields(tag), reopens=closed and closed.id)

    def _press(self, sighting: Sighting, age_s: float, now: Now) -> None:
        window = sighting.window
        tag = window.tag
        self.alarms.fault(f"not-reset:{tag}", None, now)
        # A seven-column row is a gateway's verdict on this very press.
        trust_row = sighting.origin is Origin.PAPER and window.rssi_dbm is not None
        self.locator.at_press(window, now.monotonic_s, trust_row=trust_row)
        if not self.tests.takes(tag, age_s, now):
            self._call(
                tag, age_s, now, settled_ms=window.time_ms, unknown=not self.locator.knows(window.anchor)
            )

    def _call(self, tag: int, age_s: float, now: Now, *, unknown: bool = False, **fields: Any) -> None:
        register = self.wearers.register
        wearer = (
            register.wearer_at(tag, now.utc_ms - round(1000 * age_s)) if age_s else register.by_tag.get(tag)
        )
        resident = wearer.id if wearer else None
        if alarm := self.alarms.open_for(f"button:{tag}", resident, now):
            self.alarms.again(alarm, now, age_s=age_s)
            self._follow(tag, now)
            return
        self.alarms.raise_alarm(
            "button",
            f"button:{tag}",
            f"{wearer.label(tag) if wearer else f'Tag {tag}'} called for help.",
            now,
            age_s=age_s,
            tag=tag,
            resident=resident,
            unknown=unknown or (not wearer and register.is_stranger(tag)),
            **self.locator.place_of(tag)._asdict(),
            **fields,
        )

    def _cross(self, crossing: Crossing, now: Now) -> None:
        tag = crossing.tag
        wearer = self.wearers.register.by_tag.get(tag)
        is_exit = self.site.file.doors[crossing.door].exit
        if crossing.inside or not is_exit or not wearer or not wearer.at_risk:
            return
        # Someone whose mark is older has come back, and nobody has said so.
        if wearer.away_ms is not None and 0 <= now.utc_ms - wearer.away_ms < LEAVING_MS:
            return
        if alarm := self.alarms.open_for(f"door:{tag}", wearer.id, now):
            self.alarms.again(alarm, now)
            return
        text = f"{wearer.label(tag)} left by the exit {crossing.door}."
        fields = self.wearers.fields(tag) | self.locator.place_of(tag)._asdict()
        self.alarms.raise_alarm("door", f"door:{tag}", text, now, **fields)

    def _follow(self, tag: int, now: Now) -> None:
        for kind in self._following_kinds:
            alarm = self.alarms.by_key.get(f"{kind}:{tag}")
            if alarm and self._is_current(alarm, tag) and (followed := self.locator.tags.get(tag)):
                self.alarms.move(alarm, followed.place, followed.time_ms, now)
