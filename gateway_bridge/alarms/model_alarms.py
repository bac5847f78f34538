"""Turn the nodes' advisories into alarms, each once, and staff's outcomes into verdicts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gateway_bridge.alarms.lifecycle import OpenAlarms
from gateway_bridge.alarms.records import NOTE, SILENT_BED, Alarm
from gateway_bridge.alarms.wearers import Wearers
from gateway_bridge.location.place import Place
from gateway_bridge.location.rooms import Locator
from gateway_bridge.now import Now
from mibes.core.layout import zone_of
from mibes.core.registry import task_names
from mibes.learning.live import LiveTask, live_tasks
from mibes.messaging.payloads import Advisory, Trouble, Watching
from mibes.site import Site

REMEMBERED = 64  # times for each tag or patient
MOST_KEYS = 5000
MOST_CAUSES = 20
CURRENT_S = 10.0  # after a longer silence, a tag's room is only where it was last heard
COVERED_MS = 60_000  # a note this close to an alarm adds nothing to it
TROUBLES: dict[Trouble, str] = {
    "no-model": "has no {task} model, so it raises no {task} alarms. Release one with `mibes models add`",
    "bad-model": "cannot use its {task} model, so {task} alarms may be missed. See its log",
    "disk": "cannot store what it gets for the {task} task. See its log",
    "refused": "is refusing some messages for the {task} task. See its log",
}


class Advisories:
    def __init__(
        self,
        site: Site,
        alarms: OpenAlarms,
        locator: Locator,
        wearers: Wearers,
        saved: Mapping[str, list[int]],
    ) -> None:
        self.since: dict[str, str] = {}  # by node, as `Watching.since`
        self._wearers = wearers
        self._tasks = live_tasks(site)
        self._alarms = alarms
        self._locator = locator
        self._seen = dict(saved)  # by key, the source times of its advisories
        self._changed: set[str] = set()

    def take_changes(self) -> dict[str, list[int] | None]:
        changes = {key: self._seen.get(key) for key in self._changed}
        self._changed = set()
        return changes

    def take(self, advisory: Advisory, node: str, now: Now) -> None:
        task = advisory.kind
        tag = advisory.tag
        key = f"{task}:{node}:{advisory.patient}" if tag is None else f"{task}:{tag}"
        if advisory.quiet:
            if self.has_seen(key, advisory.time_ms, COVERED_MS):
                return
            key = NOTE + key
        event_key = f"{key}:{advisory.reason}" if advisory.reason else key
        if self.has_seen(event_key, advisory.time_ms, self.same_event_ms(task)):
            return
        self.remember(event_key, advisory.time_ms)

        cause = node, advisory.time_ms
        text = self._text(advisory)
        if alarm := self._alarms.open_for(key, None if tag is None else self._wearers.id_of(tag), now):
            is_another_reason = tag is None and text not in alarm.text
            alarm = replace(alarm, text=f"{alarm.text} {text}") if is_another_reason else alarm
            self._alarms.again(replace(alarm, causes=(*alarm.causes, cause)[:MOST_CAUSES]), now)
        else:
            fields = bed_place(node, advisory.bed)._asdict() if tag is None else self._about_wearer(tag, now)
            self._alarms.raise_alarm(task, key, text, now, quiet=advisory.quiet, causes=(cause,), **fields)

    def _about_wearer(self, tag: int, now: Now) -> dict[str, Any]:
        followed = self._locator.tags.get(tag)
        unheard_s = now.monotonic_s - followed.heard_s if followed else 0
        return {
            **self._wearers.fields(tag),
            **self._locator.place_of(tag)._asdict(),
            "unknown": self._wearers.register.is_stranger(tag),
            "settled_ms": followed and followed.time_ms,
            "last_heard_ms": now.utc_ms - round(1000 * unheard_s) if unheard_s > CURRENT_S else None,
        }

    def retire(self, fault_key: str, now: Now) -> None:
        """A silent bed's fault stays away until its patient has been observed again."""
        if fault_key.startswith(SILENT_BED):
            self.remember(fault_key, now.utc_ms)

    def retired_ms(self, fault_key: str) -> int:
        return self._seen.get(fault_key, [0])[-1]

    def same_event_ms(self, task: str) -> float:
        return 1000 * self._tasks.get(task, LiveTask).same_event_s

    def has_seen(self, key: str, time_ms: int, within_ms: float) -> bool:
        return any(abs(time_ms - earlier_ms) < within_ms for earlier_ms in self._seen.get(key, []))

    def remember(self, key: str, time_ms: int) -> None:
        if key not in self._seen and len(self._seen) >= MOST_KEYS:
            oldest = min(self._seen, key=lambda other: self._seen[other][-1])
            del self._seen[oldest]
            self._changed.add(oldest)
        self._seen[key] = [*self._seen.get(key, []), time_ms][-REMEMBERED:]
        self._changed.add(key)

    def watching(self, beat: Watching, node: str, now: Now) -> None:
        self.since[node] = beat.since
        for task in {*task_names(), *beat.troubles}:
            for trouble, words in TROUBLES.items():
                text = (
                    f"Node {node} {words.format(task=task)}." if beat.troubles.get(task) == trouble else None
                )
                self._alarms.fault(f"{trouble}:{task}:{node}", text, now)

    def _text(self, advisory: Advisory) -> str:
        """A node may still be watching for a task that the bridge's own site file no longer lists."""
        who = f"Patient {advisory.patient}" if advisory.tag is None else self._wearers.label(advisory.tag)
        live = self._tasks.get(advisory.kind)
        if live is None:
            return f"{who} raised an alarm of the {advisory.kind} task."
        words = live.note_words if advisory.quiet else live.reasons.get(advisory.reason or "")
        return f"{who} {words}." if words else live.alarm_text(who)


def bed_place(node: str, bed: str | None) -> Place:
    return Place(zone_of(node), ", ".join(filter(None, [node, bed])))


def verdict_of(alarm: Alarm) -> bool | None:
    """Whether its causes were real. If an alarm with several was real, nobody knows which one it was."""
    if alarm.outcome == "real" and len(alarm.causes) == 1:
        return True
    return False if alarm.outcome == "false" else None
