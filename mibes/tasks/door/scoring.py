"""Score the side of a door second by second, and count the crossings that were found or invented."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.scoring import Decisions, Logits, Scoring, Tally
from mibes.tasks.door import features
from mibes.tasks.door.decoding import Side, evidence_of
from mibes.tasks.door.settings import DoorPlan, DoorSettings
from mibes.tasks.radio import tracks

WITHIN_S = 5


class Counts(NamedTuple):
    """They follow the confusion matrix in a tally."""

    crossings: float = 0
    found: float = 0
    false: float = 0
    # Of those found, counted from WITHIN_S before each crossing so that it is not negative
    lateness_s: float = 0


class DoorScoring(Scoring[DoorSettings]):
    rule_words = "the side whose anchor is steadily the stronger, while the tag is at the door"
    compared = "crossing_f1"  # accuracy would hide flicker
    recall = "crossings_found"
    counts = ("crossings", "crossings_found")

    def size(self, plan: DoorPlan) -> int:
        return 4 + len(Counts._fields)

    def tally(self, examples: Examples, logits: Logits | None, plan: DoorPlan) -> Tally:
        return tally_of(examples, answers(examples, logits, plan))

    def confusion(self, tally: Tally, plan: DoorPlan) -> NDArray[np.float64]:
        return tally[:4].reshape(2, 2)

    def metrics(self, tally: Tally, plan: DoorPlan) -> dict[str, float]:
        seconds = float(tally[:4].sum())
        counts = Counts(*tally[4:].tolist())
        if not seconds:
            return {}
        scores = {
            "accuracy": float(self.confusion(tally, plan).trace()) / seconds,
            "crossings_found": counts.found,
            "crossings": counts.crossings,
            "false_per_hour": counts.false * 3600 / seconds,
        }
        if counts.found:
            # A label is of the middle of its second and an answer comes at its end, which adds 1 s on average.
            scores["delay_s"] = counts.lateness_s / counts.found - WITHIN_S + 1
        if counts.crossings:
            scores["crossing_f1"] = 2 * counts.found / (counts.crossings + counts.found + counts.false)
        return scores

    def decisions(self, examples: Examples, logits: Logits | None, plan: DoorPlan) -> Decisions:
        is_known = examples.label != UNLABELLED
        scores = None if logits is None else features.inside_logits(logits)[is_known]
        return Decisions(examples.label[is_known], answers(examples, logits, plan)[is_known], scores)


def answers(examples: Examples, logits: Logits | None, plan: DoorPlan) -> NDArray[np.int64]:
    """A side for each second: 1 is inside. Until there is a clear one, it is outside."""
    past = tracks.history(examples.source, examples.index, tracks.HOLD_S)
    inside_logits = features.rule_logits(past) if logits is None else features.inside_logits(logits)
    evidence = evidence_of(inside_logits.tolist(), past, past[0, :, features.NEARNESS])
    inside = np.zeros(len(examples), np.int64)
    for run in examples.runs():
        side = Side(None if logits is None else plan.settings)
        for row in range(run.start, run.stop):
            side.step(evidence[row])
            inside[row] = bool(side.inside)
    return inside


def changes(sides: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.flatnonzero(np.diff(sides)) + 1


def tally_of(examples: Examples, answered: NDArray[np.int64]) -> Tally:
    """A crossing is found by one change the right way within 5 s. Every other change is false."""
    is_known = examples.label != UNLABELLED
    counts = np.zeros(len(Counts._fields))
    for run in examples.runs():
        seconds = np.flatnonzero(is_known[run])
        truth = examples.label[run][seconds]
        answer = answered[run][seconds]
        unclaimed = changes(answer).tolist()
        for crossing in changes(truth):
            lags_s = {
                at: seconds[at] - seconds[crossing] for at in unclaimed if answer[at] == truth[crossing]
            }
            nearest = min(lags_s, key=lambda at: abs(lags_s[at]), default=None)
            if nearest is not None and abs(lags_s[nearest]) <= WITHIN_S:
                unclaimed.remove(nearest)
                counts += Counts(found=1, lateness_s=lags_s[nearest] + WITHIN_S)
        counts += Counts(crossings=len(changes(truth)), false=len(unclaimed))
    confusion = np.bincount(2 * examples.label[is_known] + answered[is_known], minlength=4)
    return np.concatenate([confusion, counts])
