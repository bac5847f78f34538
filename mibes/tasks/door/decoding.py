"""From each second's evidence to a steady side of the door.

| The tag is                          | so its side                                                      |
|-------------------------------------|------------------------------------------------------------------|
| at the door                         | follows the model or the rule, and a change is a crossing        |
| clearly nearer to another anchor    | follows that anchor's room, which puts a wrong count right       |
| anywhere between                    | stays as it is                                                   |
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.tasks.door.features import judgeable
from mibes.tasks.door.settings import DoorSettings
from mibes.tasks.radio.tracks import Track

ELSEWHERE_DB = -6.0
JUST_LEFT_S = 15  # someone who hurries through is far from the door before their side is clear


class Steadying(NamedTuple):
    smoothing: float
    margin: float
    at_door_db: float  # the least lead of the door's anchors over all others


# The rule knows nothing of the building, so it waits for more evidence than a model does.
RULE = Steadying(smoothing=0.3, margin=0.33, at_door_db=14.0)
MODEL_AT_DOOR_DB = 6.0


class Evidence(NamedTuple):
    inside_logit: float | None  # None if the door's anchors cannot judge
    lead_db: float
    rival_side: float


def evidence_of(logits: Sequence[float], past: Track, nearness: NDArray[np.float32]) -> list[Evidence]:
    """`past` is of the door's own two anchors."""
    rows = zip(logits, judgeable(past).tolist(), nearness.tolist(), strict=True)
    return [Evidence(logit if is_judgeable else None, *near) for logit, is_judgeable, near in rows]


class Side:
    """Smooths the probability of being inside, and changes side only once it is past a half by a margin."""

    def __init__(self, settings: DoorSettings | None, inside: bool | None = None) -> None:
        """Without settings, the rule's. `inside` is None until a side is clear."""
        self.inside = inside
        self._steadying = (
            Steadying(settings.smoothing, settings.margin, MODEL_AT_DOOR_DB) if settings else RULE
        )
        self._belief = 0.5 if inside is None else float(inside)
        self._away_s = math.inf

    def step(self, evidence: Evidence) -> bool:
        """Returns whether the tag has just crossed. Finding its side for the first time is no crossing."""
        smoothing, margin, at_door_db = self._steadying
        logit, lead_db, rival_side = evidence
        self._away_s += 1
        if logit is not None and lead_db >= at_door_db:
            self._away_s = 0
            probability = (1 + math.tanh(logit / 2)) / 2
        elif lead_db <= ELSEWHERE_DB:
            probability = rival_side
        elif self.inside is None:
            probability = 0.5 if logit is None else (1 + math.tanh(logit / 2)) / 2
        else:
            probability = float(self.inside)

        was_inside = self.inside
        self._belief += smoothing * (probability - self._belief)
        if abs(self._belief - 0.5) > margin:
            self.inside = self._belief > 0.5
        has_changed = was_inside is not None and self.inside != was_inside
        return has_changed and logit is not None and self._away_s <= JUST_LEFT_S
