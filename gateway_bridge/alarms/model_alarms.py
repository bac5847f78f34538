"""Turn the nodes' advisories into alarms, each once, and staff's outcomes into verdicts."""

from collections.abc import Mapping
from dataclasses import replace

from gateway_bridge.alarms.lifecycle import OpenAlarms
from gateway_bridge.alarms.records import Alarm
from gateway_bridge.location.rooms import Locator
from gateway_bridge.now import Now
from mibes.core.layout import zone_of
from mibes.messaging.payloads import Advisory, Trouble, Watched, Watching
from mibes.site import Site
from mibes.tasks.fall.impacts import SAME_FALL_S

REMEMBERED = 64  # for each tag or patient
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
        self, site: Site, alarms: OpenAlarms, locator: Locator, saved: Mapping[str, list[int]]
    ) -> None:
        self.since: dict[str, str] = {}  # by node, as `Watching.since`
        self._site = site
        self._alarms = alarms
        self._locator = locator
        self._seen = dict(saved)  # by key, the source times of its advisories
        self._changed: set[str] = set()

    def take_changes(self) -> dict[str, list[int] | None]:
        changed, self._changed = self._changed, set()
        return {key: self._seen.get(key) for key in changed}

    def take(self, advisory: Advisory, node: str, now: Now) -> None:
        key = f"fall:{advisory.tag}" if advisory.kind == "fall" else f"vitals:{node}:{advisory.patient}"
        if not self._is_news(key, advisory.time_ms):
            return
        cause = node, advisory.time_ms
        if alarm := self._alarms.by_key.get(key):
            causes = (*alarm.causes, cause)[:MOST_CAUSES]
            self._alarms.again(replace(alarm, causes=causes), now)
        elif advisory.kind == "fall" and (tag := advisory.tag) is not None:
            followed, listed = self._locator.tags.get(tag), self._site.file.tags
            self._alarms.raise_alarm(
                "fall",
                key,
                f"{self._site.tag_name(tag)} may have fallen.",
                now,
                tag=tag,
                unknown=bool(listed and tag not in listed),
                settled_ms=followed and followed.time_ms,
                causes=(cause,),
                **self._locator.place_of(tag)._asdict(),
            )
        else:
            text = f"Patient {advisory.patient} is at raised risk of sepsis."
            room = ", ".join(filter(None, [node, advisory.bed]))
            self._alarms.raise_alarm("vitals", key, text, now, zone=zone_of(node), room=room, causes=(cause,))

    def has_seen(self, key: str, time_ms: int) -> bool:
        return any(abs(time_ms - earlier_ms) < 1000 * SAME_FALL_S for earlier_ms in self._seen.get(key, []))

    def _is_news(self, key: str, time_ms: int) -> bool:
        seen = self._seen.get(key, [])
        if self.has_seen(key, time_ms):
            return False
        if len(self._seen) >= MOST_KEYS:
            del self._seen[oldest := min(self._seen, key=lambda other: self._seen[other][-1])]
            self._changed.add(oldest)
        self._seen[key] = [*seen, time_ms][-REMEMBERED:]
        self._changed.add(key)
        return True

    def watching(self, beat: Watching, node: str, now: Now) -> None:
        self.since[node] = beat.since
        tasks: tuple[Watched, ...] = ("fall", "vitals")
        for task in tasks:
            for trouble, words in TROUBLES.items():
                text = (
                    f"Node {node} {words.format(task=task)}." if beat.troubles.get(task) == trouble else None
                )
                self._alarms.fault(f"{trouble}:{task}:{node}", text, now)


def verdict_of(alarm: Alarm) -> bool | None:
    """Whether its impacts were falls. If an alarm of several impacts was real, nobody knows which one it was."""
    if alarm.kind != "fall":
        return None
    if alarm.outcome == "real" and len(alarm.causes) == 1:
        return True
    return False if alarm.outcome == "false" else None
