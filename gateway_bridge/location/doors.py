"""Which side of each door every tag is on: by the released model, and otherwise by the rule.

The bridge does this itself, as it has every window, and an exit is then watched even while a node is away.
"""

import logging
from collections import deque
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

import numpy as np

from gateway_bridge.location.rooms import MAX_TAGS
from mibes.model import Model
from mibes.records import Window
from mibes.site import Site
from mibes.tasks.door import features
from mibes.tasks.door.crossings import Side
from mibes.tasks.door.task import DoorSettings, DoorTask, inputs_of, new_side
from mibes.tracks import LiveTrack, Track

log = logging.getLogger(__name__)

SHOWN = 10


class Crossing(NamedTuple):
    door: str
    tag: int
    inside: bool
    time_ms: int


class Doorways:
    def __init__(self, site: Site, saved: Mapping[str, bool]) -> None:
        self.trouble = ""
        self.latest: deque[Crossing] = deque(maxlen=SHOWN)
        self._site = site
        self._model: Model | None = None
        self._tracks: dict[int, LiveTrack] = {}  # the longest silent first
        self._waiting: list[tuple[Window, Track]] = []
        self._changes: dict[str, bool | None] = {}
        self._sides: dict[tuple[str, int], Side] = {
            (key.partition(":")[0], int(key.partition(":")[2])): new_side(None, inside)
            for key, inside in saved.items()
        }

    def use(self, model: Model | None, trouble: str = "") -> None:
        if model and (
            model.plan.task != "door" or not DoorTask().suits(model.plan.layout, self._site.layout)
        ):
            model, trouble = None, "it was made for other doors"
        self._model, self.trouble = model, trouble
        self._sides = {key: new_side(self._settings, side.inside) for key, side in self._sides.items()}

    @property
    def _settings(self) -> DoorSettings | None:
        return self._model.plan.settings if self._model else None

    def add(self, window: Window) -> None:
        if not self._site.layout.doors or not window.readings:
            return
        track = self._tracks.pop(window.tag, None) or LiveTrack(self._site.layout, features.LOOK_BACK_S)
        self._tracks[window.tag] = track
        self._waiting += [(window, past) for past in track.add(window, hold_s=features.HOLD_S)]
        if len(self._tracks) > MAX_TAGS:
            del self._tracks[oldest := next(iter(self._tracks))]
            for door in self._site.file.doors:
                if self._sides.pop((door, oldest), None):
                    self._changes[f"{door}:{oldest}"] = None

    def update(self) -> list[Crossing]:
        """Judge every second added since the last call. Finding a tag's side for the first time is no crossing."""
        waiting, self._waiting, crossings = self._waiting, [], []
        if not waiting:
            return []
        pasts = np.stack([past for _, past in waiting], axis=1)
        for door in self._site.layout.doors:
            past = features.sides(pasts, door, self._site.layout)
            odds = self._odds(past, door.name)
            for row in np.flatnonzero(features.judgeable(past)).tolist():
                window = waiting[row][0]
                if (side := self._sides.get((door.name, window.tag))) is None:
                    side = self._sides[door.name, window.tag] = new_side(self._settings)
                before = side.inside
                side.step(odds[row])
                if side.inside != before:
                    self._changes[f"{door.name}:{window.tag}"] = side.inside
                    if before is not None:
                        crossings.append(Crossing(door.name, window.tag, not before, window.time_ms))
        self.latest += crossings
        return crossings

    def take_changes(self) -> dict[str, bool | None]:
        changes, self._changes = self._changes, {}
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
                "decided_by": "model" if self._model else "rule",
            }
        return views

    def _odds(self, past: Track, door: str) -> list[float]:
        if self._model:
            try:
                place = [known.name.casefold() for known in self._model.plan.layout.doors].index(
                    door.casefold()
                )
                logits = self._model.score(inputs_of(past, np.full(past.shape[1], place), self._model.plan))
                return list(np.asarray_chkfinite(logits[:, 1] - logits[:, 0]).tolist())
            except Exception as error:  # whatever a model does, the rule must take over
                log.exception("The door model failed")
                self.use(None, f"it failed with {type(error).__name__}")
        return list(features.rule_logits(past).tolist())
