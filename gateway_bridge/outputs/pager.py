"""One address's pages, sent from a thread of its own."""

import time
from collections.abc import Callable
from typing import NamedTuple

from gateway_bridge.alarms.records import Alarm, duration_words
from gateway_bridge.outputs.live_feed import Shown
from gateway_bridge.supervision import Worker
from mibes.messaging.notify import Address
from mibes.site.schema import AlarmsSection

LOOK_S = 0.05
FAULTS_A_PAGE = 10

Stage = tuple[int, str, int | None]  # each stage of an alarm's wait is paged afresh


class Page(NamedTuple):
    alarms: list[Alarm]
    title: str
    body: str
    urgent: bool


def _stage(alarm: Alarm) -> Stage:
    return alarm.id, alarm.state, alarm.unanswered_ms


class Pager:
    """A new call is paged once. An escalated one is paged again and again until it is answered, and a fault once."""

    def __init__(
        self,
        site_name: str,
        settings: AlarmsSection,
        address: Address,
        on_paged: Callable[["Pager", list[Alarm]], None],
    ) -> None:
        self.address = address
        # The main loop keeps these two up to date.
        self.settings = settings
        self.waiting: list[Shown] = []
        self._heading = f"MIBES {site_name}"
        self._on_paged = on_paged
        self._paged_s: dict[Stage, float] = {}

    def run(self, worker: Worker) -> None:
        while worker.wait(LOOK_S):
            now_s = time.monotonic()
            if page := self._next_page(now_s):
                self._send(page, now_s)
            elif self.address.is_failing:
                # Only a message that arrives can show that the address works again.
                words = "Earlier pages did not reach this address. It is working again."
                self.address.send(self._heading, words, urgent=False)
            if self.address.is_failing:
                self._wait_to_retry(worker)

    def _next_page(self, now_s: float) -> Page | None:
        waiting = self.waiting
        stages = {_stage(alarm) for alarm, _ in waiting}
        self._paged_s = {stage: at_s for stage, at_s in self._paged_s.items() if stage in stages}
        unanswered = f"{self._heading}: nobody has answered"

        calls = [
            shown for shown in waiting if shown.alarm.kind != "fault" and self._is_due(shown.alarm, now_s)
        ]
        if calls:
            alarms = [alarm for alarm, _ in calls]
            is_new = all(alarm.state == "raised" for alarm in alarms)
            body = "\n".join(self._line_for(shown, now_s) for shown in calls)
            return Page(
                alarms, f"{self._heading}: a call for help" if is_new else unanswered, body, urgent=True
            )

        untold = [alarm for alarm, _ in waiting if _stage(alarm) not in self._paged_s and not alarm.notified]
        if not untold:
            return None
        lines = [self._text_of(fault) for fault in untold[:FAULTS_A_PAGE]]
        if len(untold) > FAULTS_A_PAGE:
            lines.append(f"And {len(untold) - FAULTS_A_PAGE} more faults. See the console.")
        return Page(untold, unanswered, "\n".join(lines), urgent=False)

    def _wait_to_retry(self, worker: Worker) -> None:
        """A call that comes meanwhile does not wait out the back-off of an earlier failure."""
        known = self._call_stages()
        retry_at_s = time.monotonic() + self.address.retry_after_s
        while time.monotonic() < retry_at_s and self._call_stages() <= known and worker.wait(LOOK_S):
            pass

    def _call_stages(self) -> set[Stage]:
        return {_stage(alarm) for alarm, _ in self.waiting if alarm.kind != "fault"}

    def _is_due(self, alarm: Alarm, now_s: float) -> bool:
        paged_s = self._paged_s.get(_stage(alarm))
        return paged_s is None or (
            alarm.state == "escalated" and now_s - paged_s >= self.settings.repeat_every_s
        )

    def _text_of(self, alarm: Alarm) -> str:
        return alarm.text if self.settings.names_in_pages else alarm.text_without_name

    def _line_for(self, shown: Shown, now_s: float) -> str:
        alarm = shown.alarm
        where = alarm.last_heard_words(round(time.time() * 1000)) or f"Go to {alarm.whereabouts}."
        line = f"{self._text_of(alarm)} {where}"
        if _stage(alarm) in self._paged_s:
            line += f" Waiting for {duration_words(now_s - shown.raised_s)}."
        return line

    def _send(self, page: Page, now_s: float) -> None:
        if self.address.send(page.title, page.body, urgent=page.urgent):
            self._paged_s |= {_stage(alarm): now_s for alarm in page.alarms}
            self._on_paged(self, page.alarms)
