"""Score a detector as it would run: any alarm within an episode counts."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.learning.examples import Examples
from mibes.learning.plan import Plan
from mibes.learning.scoring import Decisions, Logits, Scoring, Tally
from mibes.tasks.fall import impacts
from mibes.tasks.fall.aftermath import NOTE_MARGIN
from mibes.tasks.fall.dataset import LONG_S

NEVER = -30.0  # the logit of a row that is no impact
LEVELS = np.arange(-10, 10.01, 0.125)  # the thresholds to choose from
SOFTNESS = 1.0  # in logits. A few validation people cannot place a threshold more finely
# A false alarm costs this many missed falls: in a share of staged trials, and in each hour of daily wear.
FALSE_TRIAL_COST, FALSE_HOURLY_COST = 2.0, 0.02
FEWEST_FALLS = 5
RULE_G = 3.0


class Counts(NamedTuple):
    quiet: float  # episodes with no fall and no alarm
    disturbed: float  # with no fall, but an alarm
    missed: float
    caught: float
    false_alarms: float
    hours: float  # without a fall
    wear_false_alarms: float
    wear_hours: float
    wear_notes: float


class FallScoring(Scoring[Any]):
    rule_words = f'"fall" for any impact of {RULE_G:g} g or more'
    headline = "balanced_accuracy"
    compared = "balanced_accuracy"
    recall = "sensitivity"
    percentages = ("sensitivity", "specificity", "balanced_accuracy")
    counts = ("falls",)

    def size(self, plan: Plan[Any]) -> int:
        return len(Counts._fields)

    def tally(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Tally:
        return tally_of(examples, _margins(examples, logits))

    def confusion(self, tally: Tally, plan: Plan[Any]) -> NDArray[np.float64]:
        return tally[:4].reshape(2, 2)

    def metrics(self, tally: Tally, plan: Plan[Any]) -> dict[str, float]:
        c = Counts(*tally.tolist())
        ratios = {
            "sensitivity": (c.caught, c.caught + c.missed),
            "specificity": (c.quiet, c.quiet + c.disturbed),
            "false_per_hour": (c.false_alarms, c.hours),
            "wear_false_per_hour": (c.wear_false_alarms, c.wear_hours),
            "wear_notes_per_hour": (c.wear_notes, c.wear_hours),
        }
        scores = {name: part / whole for name, (part, whole) in ratios.items() if whole}
        if "sensitivity" in scores and "specificity" in scores:
            scores["balanced_accuracy"] = (scores["sensitivity"] + scores["specificity"]) / 2
            scores["falls"] = c.caught + c.missed
        return scores

    def decisions(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Decisions:
        starts = [run.start for run in examples.runs()]
        highest = np.maximum.reduceat(_margins(examples, logits), starts)
        return Decisions(examples.label[starts], (highest >= 0).astype(np.int64), highest)

    def merit(self, metrics: Mapping[str, float]) -> float | None:
        """A site's verdicts are mostly on what the model in use raised, so any quieter model would look
        more specific. Sensitivity therefore counts four times as much."""
        if "balanced_accuracy" not in metrics or metrics["falls"] < FEWEST_FALLS:
            return None
        return (4 * metrics["sensitivity"] + metrics["specificity"]) / 5


def _margins(examples: Examples, logits: Logits | None) -> NDArray[np.float32]:
    if logits is None:
        return np.asarray(examples.source["peak_g"][examples.index] - np.float32(RULE_G))
    return logits[:, 0]


def tally_of(examples: Examples, margins: NDArray[np.float32]) -> Tally:
    """`margins` are logits less the threshold."""
    rows = examples.source[["time_s", "peak_g", "length_s", "fall"]][examples.index]
    counts = np.zeros(len(Counts._fields))
    for run in examples.runs():
        first = rows[run.start]
        times_s = rows["time_s"][run]
        alarms = len(impacts.alarms(times_s[margins[run] >= 0]))
        counts[2 * int(first["fall"]) + bool(alarms)] += 1
        if first["fall"]:
            continue
        # An episode's hours are counted at its opening row, so that they count once if it is cut in two.
        hours = first["length_s"] / 3600 if first["peak_g"] == 0 else 0
        counts[4:6] += alarms, hours
        if first["length_s"] >= LONG_S:
            notes = len(impacts.alarms(times_s[margins[run] >= NOTE_MARGIN])) - alarms
            counts[6:] += alarms, hours, notes
    return counts


def calibration_tally(examples: Examples, logits: NDArray[np.float32]) -> Tally:
    return np.concatenate([tally_of(examples, logits - level) for level in LEVELS.astype(np.float32)])


def threshold(calibration: Tally) -> float:
    """The level of least cost, smoothed over its neighbours. With too few falls or none without, it is 0."""
    c = Counts(*calibration.reshape(len(LEVELS), -1).T)
    falls, others = np.add(c.caught, c.missed), np.add(c.quiet, c.disturbed)
    if falls.min() < FEWEST_FALLS or not others.min():
        return 0.0
    cost = c.missed / falls + FALSE_TRIAL_COST * c.disturbed / others
    cost += FALSE_HOURLY_COST * c.wear_false_alarms / np.maximum(c.wear_hours, 1)
    weights = np.exp(-np.square((LEVELS[:, None] - LEVELS) / SOFTNESS) / 2)
    return float(LEVELS[(weights @ cost / weights.sum(axis=1) + 0.002 * np.abs(LEVELS)).argmin()])


def highest_other(calibration: Tally) -> float:
    """The highest level at which something without a fall alarms. With nothing of the kind to go by, the top one."""
    counts = Counts(*calibration.reshape(len(LEVELS), -1).T)
    alarming = LEVELS[np.greater(counts.disturbed, 0)]
    return float(alarming[-1] if len(alarming) else LEVELS[-1])
