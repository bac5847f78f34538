"""Turn the nodes' advisories into alarms, each once, and staff's outcomes into verdicts."""

from collections.abc import Mapping
from dataclasses import replace

from gateway_bridge.alarms.lifecycle import OpenAlarms
from gateway_bridge.alarms.records import Alarm
from gateway_bridge.alarms.wearers import Wearers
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
        if self.has_seen(key, advisory.time_ms, self.same_event_ms(task)):
            return
        cause = node, advisory.time_ms
        if alarm := self._alarms.open_for(key, None if tag is None else self._wearers.id_of(tag), now):
            self._alarms.again(replace(alarm, causes=(*alarm.causes, cause)[:MOST_CAUSES]), now)
        elif tag is None:
            text = self._text(task, f"Patient {advisory.patient}")
            bed = ", ".join(filter(None, [node, advisory.bed]))
            self._alarms.raise_alarm(task, key, text, now, zone=zone_of(node), room=bed, causes=(cause,))
        else:
            followed = self._locator.tags.get(tag)
            self._alarms.raise_alarm(
                task,
                key,
                self._text(task, self._wearers.label(tag)),
                now,
                **self._wearers.fields(tag),
                unknown=self._wearers.register.is_stranger(tag),
                settled_ms=followed and followed.time_ms,
                causes=(cause,),
                **self._locator.place_of(tag)._asdict(),
            )
        self.remember(key, advisory.time_ms)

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

    def _text(self, task: str, who: str) -> str:
        """A node may still be watching for a task that the bridge's own site file no longer lists."""
        live = self._tasks.get(task)
        return live.alarm_text(who) if live else f"{who} raised an alarm of the {task} task."


def verdict_of(alarm: Alarm) -> bool | None:
    """Whether its causes were real. If an alarm with several was real, nobody knows which one it was."""
    if alarm.outcome == "real" and len(alarm.causes) == 1:
        return True
    return False if alarm.outcome == "false" else None
