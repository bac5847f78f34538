"""From each second's evidence to a steady side of the door.

| The tag is                          | so its side                                                      |
|-------------------------------------|------------------------------------------------------------------|
| at the door                         | follows the model or the rule, and a change is a crossing        |
| clearly nearer to another anchor    | follows that anchor's room, which puts a wrong count right       |
| anywhere between                    | stays as it is                                                   |
| heard no more, after heading out    | is outside, as it left the anchors' range before that was clear  |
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
SURE_LOGIT = 20.0
OUTWARD_LOGIT = -2.0
OUTWARD_S = 2  # in a row, as one second may be a single stray packet
# How long such seconds are remembered, since just outside, the inside anchor may still be the stronger.
HEADING_OUT_S = 8
GONE_S = 10  # no burst of lost packets silences every anchor for so long


class Evidence(NamedTuple):
    inside_logit: float | None  # None if the door's anchors cannot judge
    lead_db: float
    rival_side: float


def evidence_of(logits: Sequence[float], past: Track, nearness: NDArray[np.float32]) -> list[Evidence]:
    """`past` is of the door's own two anchors."""
    rows = zip(logits, judgeable(past).tolist(), nearness.tolist(), strict=True)
    return [Evidence(logit if is_judgeable else None, *near) for logit, is_judgeable, near in rows]


def _probability(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2


class _ModelsSide:
    """Smooths the probability of being inside, and changes side only once it is past a half by a margin."""

    at_door_db = 6.0  # the least lead of the door's anchors over all others

    def __init__(self, settings: DoorSettings, inside: bool | None) -> None:
        self._settings = settings
        self._belief = 0.5 if inside is None else float(inside)

    def after(self, inside_logit: float | None, inside: bool | None) -> bool | None:
        as_before = 0.5 if inside is None else float(inside)
        probability = as_before if inside_logit is None else _probability(inside_logit)
        self._belief += self._settings.smoothing * (probability - self._belief)
        return self._belief > 0.5 if abs(self._belief - 0.5) > self._settings.margin else inside


class _RulesSide:
    """The rule knows nothing of the building, where a body or a wall can favour the wrong anchor for seconds.

    So doubt about the present side builds up slowly, and a small lead adds little to it.
    """

    at_door_db = 12.0
    FIRST_SIDE_LOGIT = 2.0
    INERTIA_LOGIT = 2.0
    TRUST = 0.45
    CLEAR_LOGIT = 12.0  # no body or wall gives such a lead, so it counts double
    SMOOTHING = 0.07
    MOST_DOUBT = 0.35

    def __init__(self) -> None:
        self._doubt = 0.0

    def after(self, inside_logit: float | None, inside: bool | None) -> bool | None:
        if inside is None:
            if inside_logit is None or abs(inside_logit) <= self.FIRST_SIDE_LOGIT:
                return None
            return inside_logit > 0
        against = 0.0
        if inside_logit is not None:
            other_side_logit = -inside_logit if inside else inside_logit
            against = _probability(self.TRUST * (other_side_logit - self.INERTIA_LOGIT))
            if other_side_logit >= self.CLEAR_LOGIT:
                against += 1
        self._doubt += self.SMOOTHING * (against - self._doubt)
        if self._doubt <= self.MOST_DOUBT:
            return inside
        self._doubt = 0.0
        return not inside


class Side:
    def __init__(self, settings: DoorSettings | None, inside: bool | None = None) -> None:
        """Without settings, by the rule. `inside` is None until a side is clear."""
        self._settings = settings
        self._start_on(inside)

    def _start_on(self, inside: bool | None) -> None:
        self.inside = inside
        self._judge = _ModelsSide(self._settings, inside) if self._settings else _RulesSide()
        self._away_s = math.inf
        self._outward_s = 0
        self._heading_out_s = 0  # that are left

    @property
    def is_heading_out(self) -> bool:
        """Whether it still counts as inside, though it was just now on the outer side of the door."""
        return bool(self.inside) and self._heading_out_s > 0

    def after_silence(self, silent_s: float) -> bool:
        """Returns whether the tag has just gone out, given how long no anchor at all has heard it."""
        has_gone = self.is_heading_out and silent_s >= GONE_S
        if has_gone:
            self._start_on(inside=False)
        return has_gone

    def step(self, evidence: Evidence) -> bool:
        """Returns whether the tag has just crossed. Finding its side for the first time is no crossing."""
        logit, lead_db, rival_side = evidence
        is_judgeable = logit is not None
        self._away_s += 1
        self._follow_heading(evidence)
        if is_judgeable and lead_db >= self._judge.at_door_db:
            self._away_s = 0
        elif lead_db <= ELSEWHERE_DB:
            logit = SURE_LOGIT if rival_side else -SURE_LOGIT
        elif self.inside is not None:
            logit = None

        was_inside = self.inside
        self.inside = self._judge.after(logit, was_inside)
        has_changed = was_inside is not None and self.inside != was_inside
        return has_changed and is_judgeable and self._away_s <= JUST_LEFT_S

    def _follow_heading(self, evidence: Evidence) -> None:
        logit, lead_db, _ = evidence
        is_outward = logit is not None and logit <= OUTWARD_LOGIT and lead_db >= self._judge.at_door_db
        self._outward_s = self._outward_s + 1 if is_outward else 0
        if not self.inside or lead_db <= ELSEWHERE_DB:
            self._heading_out_s = 0
        elif self._outward_s >= OUTWARD_S:
            self._heading_out_s = HEADING_OUT_S
        elif logit is not None and logit > OUTWARD_LOGIT:
            self._heading_out_s -= 1
