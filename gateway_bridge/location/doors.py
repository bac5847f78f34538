"""Which side of each door every tag is on, from the evidence that the door's model or rule gives each second."""

from collections import deque
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

from gateway_bridge.location.scoring import DoorAnswers
from mibes.core.records import MAX_FOLLOWED_TAGS
from mibes.site import Site
from mibes.tasks.door.decoding import Side
from mibes.tasks.door.live import DoorEvidence
from mibes.tasks.door.settings import DoorSettings

SHOWN = 10


class Crossing(NamedTuple):
    door: str
    tag: int
    inside: bool
    time_ms: int


class _LastHeard(NamedTuple):
    time_ms: int
    monotonic_s: float


class Doorways:
    def __init__(self, site: Site, saved: Mapping[str, bool]) -> None:
        self.trouble = ""
        self.latest: deque[Crossing] = deque(maxlen=SHOWN)
        self._site = site
        self._settings: DoorSettings | None = None  # those of the model, if one is in use
        self._changes: dict[str, bool | None] = {}
        self._sides: dict[tuple[str, int], Side] = {}  # by door and tag, the longest unheard first
        self._heading_out: dict[tuple[str, int], _LastHeard] = {}
        for key, inside in saved.items():
            door, _, tag = key.partition(":")
            self._sides[door, int(tag)] = Side(None, inside)

    def take_answers(self, answers: DoorAnswers, now_s: float) -> list[Crossing]:
        self.trouble = answers.trouble
        settings = answers.model.plan.settings if answers.model else None
        if settings != self._settings:
            self._settings = settings
            self._sides = {key: Side(self._settings, side.inside) for key, side in self._sides.items()}
        crossings = [crossing for evidence in answers.evidence if (crossing := self._step(evidence, now_s))]
        crossings += self._gone_out_of_range(now_s)
        self.latest += crossings
        return crossings

    def take_changes(self) -> dict[str, bool | None]:
        changes = self._changes
        self._changes = {}
        return changes

    def view(self, heard: Container[int]) -> dict[str, dict[str, Any]]:
        views = {}
        for name, door in self._site.file.doors.items():
            inside = sorted(
                tag for (at, tag), side in self._sides.items() if at == name and side.inside and tag in heard
            )
            views[name] = {
                "occupancy": len(inside),
                "inside": inside,
                "exit": door.exit,
                "decided_by": "model" if self._settings else "rule",
            }
        return views

    def _step(self, second: DoorEvidence, now_s: float) -> Crossing | None:
        door, tag, time_ms, evidence = second
        side = self._sides.pop((door, tag), None) or Side(self._settings)
        self._sides[door, tag] = side
        if len(self._sides) > MAX_FOLLOWED_TAGS * len(self._site.file.doors):
            oldest_door, oldest_tag = next(iter(self._sides))
            del self._sides[oldest_door, oldest_tag]
            self._changes[f"{oldest_door}:{oldest_tag}"] = None

        was_inside = side.inside
        has_crossed = side.step(evidence)
        if side.inside != was_inside:
            self._changes[f"{door}:{tag}"] = side.inside
        if side.is_heading_out:
            self._heading_out[door, tag] = _LastHeard(time_ms, now_s)
        return Crossing(door, tag, not was_inside, time_ms) if has_crossed else None

    def _gone_out_of_range(self, now_s: float) -> list[Crossing]:
        crossings = []
        for (door, tag), last in list(self._heading_out.items()):
            side = self._sides.get((door, tag))
            if side and side.after_silence(now_s - last.monotonic_s):
                self._changes[f"{door}:{tag}"] = False
                crossings.append(Crossing(door, tag, inside=False, time_ms=last.time_ms))
            if not side or not side.is_heading_out:
                del self._heading_out[door, tag]
        return crossings
