"""From each second's evidence to a steady side of the door, and how its changes are scored."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.task import Tally

WITHIN_S = 5


class Side:
    """Smooths the probability of being inside, and changes side only once it is past a half by `margin`."""

    def __init__(self, smoothing: float, margin: float, inside: bool | None = None) -> None:
        self._smoothing, self._margin = smoothing, margin
        self._belief, self.inside = 0.5 if inside is None else float(inside), inside

    def step(self, logit: float) -> None:
        probability = (1 + math.tanh(logit / 2)) / 2
        self._belief += self._smoothing * (probability - self._belief)
        if abs(self._belief - 0.5) > self._margin:
            self.inside = self._belief > 0.5


class Counts(NamedTuple):
    """They follow the confusion matrix in a tally."""

    crossings: float
    found: float
    false: float
    lateness_s: (
        float  # of those found, each counted from WITHIN_S before its crossing so that it is not negative
    )


def changes(sides: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.flatnonzero(np.diff(sides)) + 1


def tally(examples: Examples, answers: NDArray[np.int64]) -> Tally:
    """A crossing is found by one change the right way within 5 s. Every other change is false."""
    known = examples.label != UNLABELLED
    counts = np.zeros(len(Counts._fields))
    for run in examples.runs():
        seconds = np.flatnonzero(known[run])
        truth, answer = examples.label[run][seconds], answers[run][seconds]
        unclaimed = changes(answer).tolist()
        for crossing in changes(truth):
            lags = {at: seconds[at] - seconds[crossing] for at in unclaimed if answer[at] == truth[crossing]}
            nearest = min(lags, key=lambda at: abs(lags[at]), default=None)
            if nearest is not None and abs(lags[nearest]) <= WITHIN_S:
                unclaimed.remove(nearest)
                counts += Counts(0, 1, 0, lags[nearest] + WITHIN_S)
        counts += Counts(len(changes(truth)), 0, len(unclaimed), 0)
    return np.concatenate([np.bincount(2 * examples.label[known] + answers[known], minlength=4), counts])


def metrics(tally: Tally) -> dict[str, float]:
    seconds, counts = float(tally[:4].sum()), Counts(*tally[4:].tolist())
    if not seconds:
        return {}
    scores = {
        "accuracy": float(tally[0] + tally[3]) / seconds,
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
