"""Follow many tags past every door, with a released model or the rule, through the features that `predict` uses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mibes.core.layout import Layout
from mibes.core.records import Window
from mibes.learning.release.released_model import Model
from mibes.tasks.door import features
from mibes.tasks.door.decoding import Evidence, evidence_of
from mibes.tasks.door.nearness import nearness
from mibes.tasks.radio.tracks import LiveTracks, Track


class DoorEvidence(NamedTuple):
    door: str
    tag: int
    time_ms: int
    evidence: Evidence


class DoorFollower:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._tracks = LiveTracks(layout, features.LOOK_BACK_S)

    def seconds(self, windows: Sequence[Window]) -> list[tuple[Window, Track]]:
        """The history at each second that these windows complete."""
        return [
            (window, second.past)
            for window in windows
            if window.readings
            for second in self._tracks.add(window)
        ]

    def evidence(self, seconds: Sequence[tuple[Window, Track]], model: Model | None) -> list[DoorEvidence]:
        if not seconds:
            return []
        pasts = np.stack([past for _, past in seconds], axis=1)
        found = []
        for door in self._layout.doors:
            past = features.sides(pasts, door, self._layout)
            logits = _model_logits(past, door.name, model) if model else features.rule_logits(past).tolist()
            each_second = evidence_of(logits, past, nearness(pasts, door, self._layout))
            for (window, _), evidence in zip(seconds, each_second, strict=True):
                found.append(DoorEvidence(door.name, window.tag, window.time_ms, evidence))
        return found


def _model_logits(past: Track, door: str, model: Model) -> list[float]:
    place = [known.name.casefold() for known in model.plan.layout.doors].index(door.casefold())
    logits = model.score(features.inputs(past, np.full(past.shape[1], place), model.plan))
    return list(np.asarray_chkfinite(features.inside_logits(logits)).tolist())
