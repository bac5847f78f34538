"""Levels of urgency, the Challenge's utility, and the counts behind the metrics."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.learning.binary_scores import average_precision, outranking
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.plan import Plan
from mibes.learning.scoring import Decisions, Logits, Scoring, Tally
from mibes.tasks.vitals.live import Urgency
from mibes.tasks.vitals.measures import partial_news2

LEVELS: tuple[Urgency, ...] = ("routine", "watch", "urgent")
ROUTINE, WATCH, URGENT = range(3)
NEWS2_THRESHOLDS = (3, 5)
# Before onset
URGENT_H = 6
WATCH_H = 24
REARM_H = 6  # a patient who has not been urgent for longer than this can alarm again

# Histograms of the risk's logit
BINS = 256
LOWEST = -12.0
STEP = 1 / 16
EDGES = LOWEST + STEP * np.arange(BINS)
BANDS_H = (3, 6, 9, 12, 18, 24, 30, 36, 42, 48, 60, 72, 96, 144)  # from the start of the stay


class Counts(NamedTuple):
    gained: float
    lost: float
    attainable: float
    alarms: float
    false_alarms: float


HISTOGRAMS_SIZE = (len(BANDS_H) + 1) * 2 * BINS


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


def bins_of(logits: NDArray[np.float32]) -> NDArray[np.int64]:
    return np.asarray(((logits - LOWEST) // STEP).clip(0, BINS - 1), np.int64)


class VitalsScoring(Scoring[Any]):
    """Its logits have two columns: the risk's logit, and the level that the patient's site gives that risk.

    A tally is the confusion matrix, `Counts`, and then histograms of the risk by band of hours and by outcome.
    """

    rule_words = "the partial NEWS2, which is urgent from 5 points"
    headline = "auroc"
    compared = "auroc"
    recall = "sensitivity"
    percentages = ("sensitivity", "false_share")

    def size(self, plan: Plan[Any]) -> int:
        return 9 + len(Counts._fields) + HISTOGRAMS_SIZE

    def tally(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Tally:
        is_known = examples.label != UNLABELLED
        risk_logits, levels = (_rule_logits(examples) if logits is None else logits)[is_known].T
        examples = examples.select(is_known)
        worth = worth_of_alert(examples.source.rows["to_onset_h"][examples.index])
        is_alert = levels == URGENT
        alarms = starts_alarm(examples, is_alert)
        counts = Counts(
            gained=worth[is_alert].clip(min=0).sum(),
            lost=-worth[is_alert].clip(max=0).sum(),
            attainable=worth.clip(min=0).sum(),
            alarms=alarms.sum(),
            false_alarms=(alarms & (examples.label == ROUTINE)).sum(),
        )
        bands = np.searchsorted(BANDS_H, examples.source.rows["earlier"][examples.index], side="right")
        cells = (2 * bands + (examples.label == URGENT)) * BINS + bins_of(risk_logits)
        confusion = np.bincount(3 * examples.label + levels.astype(np.int64), minlength=9)
        return np.concatenate([confusion, counts, np.bincount(cells, minlength=HISTOGRAMS_SIZE)])

    def confusion(self, tally: Tally, plan: Plan[Any]) -> NDArray[np.float64]:
        return tally[:9].reshape(3, 3)

    def metrics(self, tally: Tally, plan: Plan[Any]) -> dict[str, float]:
        confusion = self.confusion(tally, plan)
        counts = Counts(*tally[9:-HISTOGRAMS_SIZE].tolist())
        bands = tally[-HISTOGRAMS_SIZE:].reshape(-1, 2, BINS)
        others, urgent = bands.sum(axis=0)
        pairs_in_a_band = bands.sum(axis=2).prod(axis=1).sum()
        ratios = {
            "auroc": (outranking(others, urgent), others.sum() * urgent.sum()),
            "auprc": (average_precision(others, urgent), bool(urgent.any())),
            "utility": (counts.gained - counts.lost, counts.attainable),
            "auroc_same_hour": (sum(outranking(*band) for band in bands), pairs_in_a_band),
            "sensitivity": (confusion[URGENT, URGENT], confusion[URGENT].sum()),
            "false_per_day": (24 * counts.false_alarms, confusion.sum()),
            "false_share": (counts.false_alarms, counts.alarms),
        }
        return {name: float(part / whole) for name, (part, whole) in ratios.items() if whole}

    def decisions(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Decisions:
        """Urgent against the rest."""
        is_known = examples.label != UNLABELLED
        scores, levels = (_rule_logits(examples) if logits is None else logits)[is_known].T
        return Decisions(
            examples.severe[is_known].astype(np.int64), (levels == URGENT).astype(np.int64), scores
        )


def _rule_logits(examples: Examples) -> Logits:
    """Any scale that keeps the points in order will do."""
    points = partial_news2(examples.source.rows["value"][examples.index])
    levels = (points[:, None] >= NEWS2_THRESHOLDS).sum(axis=1)
    return np.column_stack([points / 2 - 6, levels]).astype(np.float32)
