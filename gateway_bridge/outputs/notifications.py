"""Page people about alarms that nobody has acknowledged. Each address has a pager, with a thread of its own."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gateway_bridge.alarms.lifecycle import OpenAlarms
from gateway_bridge.alarms.records import Alarm, duration_words
from gateway_bridge.jobs import Submit
from gateway_bridge.now import Now
from gateway_bridge.outputs.live_feed import Shown
from gateway_bridge.supervision import Worker
from mibes.messaging.notify import Address
from mibes.site import Site

LOOK_S = 0.1
FAULTS_A_PAGE = 10


class Page(NamedTuple):
    alarms: list[Alarm]
    body: str
    urgent: bool


class Pager:
    """An emergency is paged again and again until it is answered, and a fault once."""

    def __init__(
        self, site: Site, address: Address, on_paged: Callable[["Pager", list[Alarm]], None]
    ) -> None:
        self.address = address
        self.escalated: list[Shown] = []  # the main loop keeps this up to date
        self._site_name = site.file.name
        self._repeat_every_s = site.file.alarms.repeat_every_s
        self._on_paged = on_paged
        self._paged_s: dict[int, float] = {}  # by alarm

    def run(self, worker: Worker) -> None:
        while worker.wait(LOOK_S):
            now_s = time.monotonic()
            if page := self.next_page(now_s):
                self._send(page, now_s)
            elif self.address.is_failing:
                # Only a message that arrives can show that the address works again.
                words = "Earlier pages did not reach this address. It is working again."
                self.address.send(f"MIBES {self._site_name}", words, urgent=False)
            if self.address.is_failing:
                self._wait_to_retry(worker)

    def next_page(self, now_s: float) -> Page | None:
        escalated = self.escalated
        still_waiting = {alarm.id for alarm, _ in escalated}
        self._paged_s = {
            alarm_id: at_s for alarm_id, at_s in self._paged_s.items() if alarm_id in still_waiting
        }

        emergencies = [
            shown for shown in escalated if shown.alarm.kind != "fault" and self._is_due(shown, now_s)
        ]
        if emergencies:
            lines = [self._line_for(shown, now_s) for shown in emergencies]
            return Page([alarm for alarm, _ in emergencies], "\n".join(lines), urgent=True)

        untold = [alarm for alarm, _ in escalated if alarm.id not in self._paged_s and not alarm.notified]
        if not untold:
            return None
        lines = [fault.text for fault in untold[:FAULTS_A_PAGE]]
        if len(untold) > FAULTS_A_PAGE:
            lines.append(f"And {len(untold) - FAULTS_A_PAGE} more faults. See the console.")
        return Page(untold, "\n".join(lines), urgent=False)

    def _wait_to_retry(self, worker: Worker) -> None:
        """An emergency that escalates meanwhile does not wait out the back-off of an earlier failure."""
        known = self._emergency_ids()
        retry_at_s = time.monotonic() + self.address.retry_after_s
        while time.monotonic() < retry_at_s and self._emergency_ids() <= known and worker.wait(LOOK_S):
            pass

    def _emergency_ids(self) -> set[int]:
        return {alarm.id for alarm, _ in self.escalated if alarm.kind != "fault"}

    def _is_due(self, shown: Shown, now_s: float) -> bool:
        paged_s = self._paged_s.get(shown.alarm.id)
        return paged_s is None or now_s - paged_s >= self._repeat_every_s

    def _line_for(self, shown: Shown, now_s: float) -> str:
        alarm = shown.alarm
        line = f"{alarm.text} Go to {alarm.whereabouts}."
        if alarm.id in self._paged_s:
            line += f" Waiting for {duration_words(now_s - shown.raised_s)}."
        return line

    def _send(self, page: Page, now_s: float) -> None:
        title = f"MIBES {self._site_name}: nobody has answered"
        if self.address.send(title, page.body, urgent=page.urgent):
            self._paged_s |= {alarm.id: now_s for alarm in page.alarms}
            self._on_paged(self, page.alarms)


class Paging:
    """The main loop's side of the pagers."""

    def __init__(self, site: Site, addresses: list[Address], alarms: OpenAlarms, submit: Submit) -> None:
        self.pagers = [Pager(site, address, self._on_paged) for address in addresses]
        self._alarms = alarms
        self._submit = submit
        self._reached: dict[int, set[Pager]] = {}  # by alarm

    def tick(self) -> None:
        if not self.pagers:
            return
        waiting = (alarm for alarm in self._alarms.by_key.values() if alarm.state == "escalated")
        escalated = [Shown(alarm, self._alarms.raised_s(alarm)) for alarm in waiting]
        self._reached = {alarm.id: self._reached.get(alarm.id, set()) for alarm, _ in escalated}
        for pager in self.pagers:
            pager.escalated = escalated

    def _on_paged(self, pager: Pager, alarms: list[Alarm]) -> None:
        self._submit(partial(self._note_paged, pager, alarms))

    def _note_paged(self, pager: Pager, paged: list[Alarm], now: Now) -> None:
        for earlier in paged:
            alarm = self._alarms.by_key.get(earlier.key)
            if alarm is None or alarm.id != earlier.id:
                continue
            reached = self._reached.setdefault(alarm.id, set())
            reached.add(pager)
            if alarm.state == "escalated" and len(reached) == len(self.pagers):
                alarm = replace(alarm, notified=True)
            self._alarms.note(alarm, "notified", now, detail=pager.address.name)
