"""An arm's trials, scored over all its folds, and the statistics that compare two arms."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from mibes.learning.lookup import get_task
from mibes.learning.scoring import Decisions, Tally
from mibes_lab.study.membership import Attack, attack
from mibes_lab.study.trials import StudyData

RESAMPLES = 1000
MOST_UNITS = 200  # beyond this, units are resampled in bundles
SIGNIFICANT = 0.05


class Outcome:
    def __init__(self, setting: StudyData, trials: Sequence[Mapping[str, NDArray[Any]]]) -> None:
        """A trial's arrays for each fold. The rule's are empty."""
        self.plan, self.task, self._trials = setting.plan, get_task(setting.plan.task), trials
        self._tests = [setting.examples.select(fold.test) for fold in setting.folds]
        self.folds: list[Tally] = []
        units = []
        for fold, test, trial in zip(setting.folds, self._tests, trials, strict=True):
            bundles = np.unique(fold.units, return_inverse=True)[1] % (MOST_UNITS // len(trials))
            tallies = [
                self.task.scoring.tally(test.select(rows), trial["logits"][rows], self.plan)
                if trial
                else self.task.scoring.tally(test.select(rows), None, self.plan)
                for rows in (bundles == bundle for bundle in np.unique(bundles))
            ]
            units += tallies
            self.folds.append(np.sum(tallies, axis=0))
        self.units = np.array(units)
        self._resampled: dict[bytes, float] = {}
        self.metrics = self.task.scoring.metrics(self.units.sum(axis=0), self.plan)
        self.confusion = self.task.scoring.confusion(self.units.sum(axis=0), self.plan)

    def score(self, tally: Tally) -> float:
        return self.task.scoring.metrics(tally, self.plan).get(self.task.scoring.compared, math.nan)

    def resampled(self, counts: NDArray[np.int64]) -> float:
        """Every bootstrap of a study draws the same counts, so each score is worked out once."""
        if (key := counts.tobytes()) not in self._resampled:
            self._resampled[key] = self.score(np.einsum("u,ut->t", counts.astype(np.float64), self.units))
        return self._resampled[key]

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        return interval(len(self.units), self.resampled, self.plan.settings.seed)

    @cached_property
    def verdicts(self) -> Decisions:
        parts = [
            self.task.scoring.decisions(test, trial.get("logits"), self.plan)
            for test, trial in zip(self._tests, self._trials, strict=True)
        ]
        truth, answer, scores = zip(*parts, strict=True)
        return Decisions(
            np.concatenate(truth),
            np.concatenate(answer),
            None if scores[0] is None else np.concatenate(scores),
        )

    @cached_property
    def attack(self) -> Attack | None:
        return attack(self._trials) if "suspects" in self._trials[0] else None

    @property
    def recall_by_round(self) -> dict[int, float]:
        tallies = np.sum([trial.get("by_round", []) for trial in self._trials], axis=0)
        by_round = {
            number: self.task.scoring.metrics(tally, self.plan)
            for number, tally in enumerate(tallies, start=1)
        }
        return {
            number: metrics[self.task.scoring.recall]
            for number, metrics in by_round.items()
            if self.task.scoring.recall in metrics
        }

    @property
    def megabytes(self) -> list[float] | None:
        """Down and up, in a round, over all clients."""
        return (
            (np.mean([trial["traffic"] for trial in self._trials], axis=0) / 1e6).tolist()
            if "traffic" in self._trials[0]
            else None
        )


def interval(
    units: int, statistic: Callable[[NDArray[np.int64]], float], seed: int
) -> tuple[float, float] | None:
    """95%, by the percentile bootstrap. `statistic` is given how often each unit was drawn."""
    if units < 2:
        return None
    with warnings.catch_warnings(action="ignore"):  # about statistics that never vary
        drawn = stats.bootstrap(
            (np.arange(units),),
            lambda picks: statistic(np.bincount(picks, minlength=units)),
            n_resamples=RESAMPLES,
            method="percentile",
            vectorized=False,
            rng=seed,
        ).bootstrap_distribution
    drawn = drawn[np.isfinite(drawn)]
    return (float(np.percentile(drawn, 2.5)), float(np.percentile(drawn, 97.5))) if len(drawn) else None


class Paired(NamedTuple):
    t_p: float | None = None
    wilcoxon_p: float | None = None
    cohens_d: float | None = None


def paired(differences: NDArray[np.float64]) -> Paired:
    differences = differences[np.isfinite(differences)]
    if len(differences) < 2:
        return Paired()
    if not differences.any():
        return Paired(1.0, 1.0, 0.0)
    deviation, wilcoxon_p = float(differences.std(ddof=1)), float(stats.wilcoxon(differences).pvalue)
    if deviation < 1e-12:
        return Paired(wilcoxon_p=wilcoxon_p)
    return Paired(
        float(stats.ttest_1samp(differences, 0).pvalue), wilcoxon_p, float(differences.mean()) / deviation
    )


def mcnemar_p(ours: Decisions, theirs: Decisions) -> float:
    """The exact test, on decisions that only one of the two got right."""
    right, also = ours.answer == ours.truth, theirs.answer == theirs.truth
    disputed = int((right != also).sum())
    return float(stats.binomtest(int((right & ~also).sum()), disputed).pvalue) if disputed else 1.0


@dataclass(frozen=True)
class Contrast:
    difference: float
    interval: tuple[float, float] | None
    tests: Paired
    mcnemar_p: float

    @classmethod
    def between(cls, ours: Outcome, theirs: Outcome) -> "Contrast":
        def gap(counts: NDArray[np.int64]) -> float:
            return ours.resampled(counts) - theirs.resampled(counts)

        by_unit = np.array(
            [ours.score(a) - theirs.score(b) for a, b in zip(ours.units, theirs.units, strict=True)]
        )
        spread = interval(len(by_unit), gap, ours.plan.settings.seed)
        return cls(
            gap(np.ones(len(by_unit), np.int64)),
            spread,
            paired(by_unit),
            mcnemar_p(ours.verdicts, theirs.verdicts),
        )

    @property
    def words(self) -> str:
        """A difference counts only if both the interval and the t test show it."""
        p = self.tests.wilcoxon_p if self.tests.t_p is None else self.tests.t_p
        if self.interval is None or p is None:
            return "too little data to tell"
        if p >= SIGNIFICANT or self.interval[0] <= 0 <= self.interval[1]:
            return "within noise"
        return "better" if self.difference > 0 else "worse"
