"""Levels of urgency, the Challenge's utility, each site's thresholds, and the counts behind the metrics."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.learning.binary_scores import average_precision, outranking
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.plan import EVERYWHERE, Thresholds
from mibes.learning.task import Tally
from mibes.messaging.payloads import Urgency

LEVELS: tuple[Urgency, ...] = ("routine", "watch", "urgent")
ROUTINE, WATCH, URGENT = range(3)
URGENT_H, WATCH_H = 6, 24  # before onset
REARM_H = 6  # a patient who has not been urgent for longer than this can alarm again

BINS, LOWEST, STEP = 256, -12.0, 1 / 16  # of the risk's logit
EDGES = LOWEST + STEP * np.arange(BINS)
BANDS_H = (3, 6, 9, 12, 18, 24, 30, 36, 42, 48, 60, 72, 96, 144)  # from the start of the stay
USUAL_THRESHOLDS = (0.015, 0.025)
FEWEST_URGENT_HOURS = 100  # about ten patients. A site with fewer takes the thresholds of all sites together
SOFTNESS = 0.25  # in logits
CALIBRATION_ROWS = 4  # hours, urgent hours, and the utility that an alert would gain and lose


class Counts(NamedTuple):
    gained: float
    lost: float
    attainable: float
    alarms: float
    false_alarms: float


TALLY_SIZE = 9 + len(Counts._fields) + (len(BANDS_H) + 1) * 2 * BINS


def level_of(to_onset_h: NDArray[np.float32]) -> NDArray[np.int64]:
    return np.select(
        [to_onset_h <= URGENT_H, to_onset_h <= WATCH_H, to_onset_h > WATCH_H],
        [URGENT, WATCH, ROUTINE],
        UNLABELLED,
    )


def worth_of_alert(to_onset_h: NDArray[np.float32]) -> NDArray[np.float64]:
    """The utility of alerting in an hour, less that of staying silent (Reyna et al., 2020)."""
    after_h = -to_onset_h.astype(np.float64)
    alert = np.where(after_h < -12, -0.05, np.interp(after_h, (-12, -6, 3), (0, 1, 0)))
    return np.asarray(alert - np.interp(after_h, (-6, 3), (0, -2), right=0))


def starts_alarm(examples: Examples, urgent: NDArray[np.bool_]) -> NDArray[np.bool_]:
    index = examples.index[urgent]
    starts = np.zeros(len(examples), bool)
    starts[urgent] = np.diff(index, prepend=-np.inf) > np.minimum(
        examples.source.rows["earlier"][index], REARM_H
    )
    return starts


def _bins(logits: NDArray[np.float32]) -> NDArray[np.int64]:
    return np.asarray(((logits - LOWEST) // STEP).clip(0, BINS - 1), np.int64)


def tally(examples: Examples, logits: NDArray[np.float32], levels: NDArray[np.int64]) -> Tally:
    """The confusion matrix, `Counts`, and then histograms of the risk by band of hours and by outcome."""
    known = examples.label != UNLABELLED
    examples, logits, levels = examples.select(known), logits[known], levels[known]
    worth, alert = worth_of_alert(examples.source.rows["to_onset_h"][examples.index]), levels == URGENT
    alarms = starts_alarm(examples, alert)
    counts = Counts(
        worth[alert].clip(min=0).sum(),
        -worth[alert].clip(max=0).sum(),
        worth.clip(min=0).sum(),
        alarms.sum(),
        (alarms & (examples.label == ROUTINE)).sum(),
    )
    bands = np.searchsorted(BANDS_H, examples.source.rows["earlier"][examples.index], side="right")
    cells = (2 * bands + (examples.label == URGENT)) * BINS + _bins(logits)
    histograms = np.bincount(cells, minlength=(len(BANDS_H) + 1) * 2 * BINS)
    return np.concatenate([np.bincount(3 * examples.label + levels, minlength=9), counts, histograms])


def metrics(tally: Tally) -> dict[str, float]:
    confusion, counts = tally[:9].reshape(3, 3), Counts(*tally[9 : 9 + len(Counts._fields)].tolist())
    bands = tally[9 + len(counts) :].reshape(-1, 2, BINS)
    others, urgent = bands.sum(axis=0)
    ratios = {
        "auroc": (outranking(others, urgent), others.sum() * urgent.sum()),
        "auprc": (average_precision(others, urgent), bool(urgent.any())),
        "utility": (counts.gained - counts.lost, counts.attainable),
        "auroc_same_hour": (sum(outranking(*band) for band in bands), bands.sum(axis=2).prod(axis=1).sum()),
        "sensitivity": (confusion[URGENT, URGENT], confusion[URGENT].sum()),
        "false_per_day": (24 * counts.false_alarms, confusion.sum()),
        "false_share": (counts.false_alarms, counts.alarms),
    }
    return {name: float(part / whole) for name, (part, whole) in ratios.items() if whole}


def calibration_tally(examples: Examples, logits: NDArray[np.float32], nodes: int) -> Tally:
    worth = worth_of_alert(examples.source.rows["to_onset_h"][examples.index])
    weights = (np.ones(len(worth)), examples.label == URGENT, worth.clip(min=0), -worth.clip(max=0))
    known = examples.label != UNLABELLED
    cells = (examples.node.clip(min=0) * BINS + _bins(logits))[known]
    return np.concatenate(
        [np.bincount(cells, weight[known], nodes * BINS) for weight in weights], dtype=np.float64
    )


def thresholds(calibration: Tally, nodes: Sequence[str]) -> Thresholds:
    by_node = calibration.reshape(CALIBRATION_ROWS, len(nodes), BINS).swapaxes(0, 1)
    chosen = {
        node: _choose(counts)
        for node, counts in zip([EVERYWHERE, *nodes], [by_node.sum(axis=0), *by_node], strict=True)
    }
    return {EVERYWHERE: USUAL_THRESHOLDS} | {node: pair for node, pair in chosen.items() if pair}


def _choose(counts: Tally) -> tuple[float, float] | None:
    """Urgent is the risk of greatest utility. Watch is the risk that flags as many hours again."""
    flagged, urgent_hours, gained, lost = counts[:, ::-1].cumsum(axis=1)[:, ::-1]
    if urgent_hours[0] < FEWEST_URGENT_HOURS:
        return None
    weights = np.exp(-np.square((EDGES[:, None] - EDGES) / SOFTNESS) / 2)
    urgent = (weights @ (gained - lost) / weights.sum(axis=1)).argmax()
    watch = min((flagged <= min(2 * flagged[urgent], (flagged[0] + flagged[urgent]) / 2)).argmax(), urgent)
    low, high = (1 / (1 + np.exp(-EDGES[[watch, urgent]]))).tolist()
    return low, high
