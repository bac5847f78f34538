"""Decide who is paged about which alarm.

| The alarm                           | goes to                                       |
|-------------------------------------|-----------------------------------------------|
| is a new call on a covered floor    | those who cover it                            |
| is a new call anywhere else         | everyone who has an address of their own      |
| is a call that has escalated        | all of those, and the site's `notify` list    |
| is a fault that has escalated       | those on duty, and the site's `notify` list   |
"""

import threading
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gateway_bridge.alarms.records import Alarm
from gateway_bridge.engine import Engine
from gateway_bridge.jobs import Submit
from gateway_bridge.now import Now
from gateway_bridge.outputs.live_feed import Shown
from gateway_bridge.outputs.pager import Pager
from gateway_bridge.rota import Duty, Rota, concerns
from gateway_bridge.supervision import Worker
from mibes.core.errors import MibesError
from mibes.messaging.notify import Address
from mibes.site.schema import AlarmsSection

STUCK_AFTER_S = 120.0


class Recipient(NamedTuple):
    pager: Pager
    worker: Worker
    duty: Duty | None  # None for one of the site's own addresses


class Paging:
    def __init__(self, engine: Engine, submit: Submit) -> None:
        self.recipients: dict[tuple[str, str], Recipient] = {}  # by the address's name and its URL
        self.rota = Rota()
        self._engine = engine
        self._submit = submit
        self._reached: dict[int, set[Pager]] = {}  # by alarm
        self._changing = threading.Lock()

    def use(self, settings: AlarmsSection, rota: Rota) -> None:
        """Not on the main loop, as the first address loads apprise. A pager whose address stays keeps its thread."""
        wanted: dict[tuple[str, str], Duty | None] = {
            (f"notify address {number}", url.get_secret_value()): None
            for number, url in enumerate(settings.notify, start=1)
        }
        wanted |= {(f"the address of {duty.name}", duty.address): duty for duty in rota.staff if duty.address}
        with self._changing:
            recipients = {}
            for key, duty in wanted.items():
                with suppress(MibesError):  # each was checked when it was entered
                    known = self.recipients.get(key) or self._started(*key, settings)
                    recipients[key] = known._replace(duty=duty)
            for key in self.recipients.keys() - recipients.keys():
                self.recipients[key].worker.stopping.set()
            self.recipients = recipients
            self.rota = rota

    # On the main loop

    def tick(self, now: Now) -> None:
        if not self.recipients:
            return
        alarms = self._engine.alarms
        waiting = [
            Shown(alarm, alarms.raised_s(alarm))
            for alarm in alarms.by_key.values()
            if alarm.state == "escalated" or (alarm.state == "raised" and alarm.is_emergency)
        ]
        escalated = [alarm.id for alarm, _ in waiting if alarm.state == "escalated"]
        self._reached = {alarm_id: self._reached.get(alarm_id, set()) for alarm_id in escalated}
        covered = self.rota.covered
        for pager, _, duty in self.recipients.values():
            pager.settings = alarms.settings
            pager.waiting = [shown for shown in waiting if self._is_for(duty, shown.alarm, covered)]

    def _is_for(self, duty: Duty | None, alarm: Alarm, covered: frozenset[str]) -> bool:
        if alarm.kind == "fault":
            return duty is None or bool(duty.floors)
        if alarm.state == "escalated":
            return True
        return duty is not None and concerns(duty.floors, self._engine.floor_of(alarm), covered)

    def _started(self, name: str, url: str, settings: AlarmsSection) -> Recipient:
        pager = Pager(self._engine.site.file.name, settings, Address(url, name), self._on_paged)
        worker = Worker(f"pages {name}", pager.run, stuck_after_s=STUCK_AFTER_S)
        worker.start()
        return Recipient(pager, worker, None)

    def _on_paged(self, pager: Pager, alarms: list[Alarm]) -> None:
        self._submit(partial(self._note_paged, pager, alarms))

    def _note_paged(self, pager: Pager, paged: list[Alarm], now: Now) -> None:
        alarms = self._engine.alarms
        for earlier in paged:
            alarm = alarms.by_key.get(earlier.key)
            if alarm is None or alarm.id != earlier.id:
                continue
            if alarm.state == earlier.state == "escalated":
                reached = self._reached.setdefault(alarm.id, set())
                reached.add(pager)
                due = {
                    each.pager
                    for each in self.recipients.values()
                    if self._is_for(each.duty, alarm, frozenset())
                }
                alarm = replace(alarm, notified=due <= reached)
            alarms.note(alarm, "notified", now, detail=pager.address.name)
