"""Whether two arms really differ."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from mibes.learning.scoring import Decisions
from mibes_lab.studies.outcome import Interval, Outcome, middle_95

SIGNIFICANT = 0.05

Key = TypeVar("Key")


class Paired(NamedTuple):
    t_p: float | None = None
    wilcoxon_p: float | None = None
    cohens_d: float | None = None


def paired(differences: NDArray[np.float64]) -> Paired:
    """From a row of the units' differences for each seed. With one seed, the t test is the usual paired one.

    With more, the variance between seeds is added to that between units, with Satterthwaite's degrees of freedom.
    """
    differences = differences[:, np.isfinite(differences).all(axis=0)]
    by_unit = differences.mean(axis=0)
    if len(by_unit) < 2:
        return Paired()
    if not by_unit.any():
        return Paired(1.0, 1.0, 0.0)
    deviation = float(by_unit.std(ddof=1))
    wilcoxon_p = float(stats.wilcoxon(by_unit).pvalue)
    if deviation < 1e-12:
        return Paired(wilcoxon_p=wilcoxon_p)
    samples = [means for means in (by_unit, differences.mean(axis=1)) if len(means) > 1]
    variances = np.array([means.var(ddof=1) / len(means) for means in samples])
    freedom = variances.sum() ** 2 / (variances**2 / [len(means) - 1 for means in samples]).sum()
    t_p = 2 * stats.t.sf(abs(by_unit.mean()) / math.sqrt(variances.sum()), freedom)
    return Paired(float(t_p), wilcoxon_p, float(by_unit.mean()) / deviation)


def mcnemar_p(ours: Decisions, theirs: Decisions) -> float:
    """The exact test, on decisions that only one of the two got right."""
    we_are_right = ours.answer == ours.truth
    they_are_right = theirs.answer == theirs.truth
    disputed = int((we_are_right != they_are_right).sum())
    won = int((we_are_right & ~they_are_right).sum())
    return float(stats.binomtest(won, disputed).pvalue) if disputed else 1.0


def holm(p_values: Mapping[Key, float]) -> dict[Key, float]:
    """Holm's correction (1979), after which the chance of any false finding among them is what one's was."""
    corrected = {}
    highest = 0.0
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[key]))
        corrected[key] = highest
    return corrected


@dataclass(frozen=True)
class Contrast:
    difference: float
    interval: Interval | None
    tests: Paired
    mcnemar_p: float
    holm_p: float | None = None

    @classmethod
    def between(cls, ours: Outcome, theirs: Outcome) -> "Contrast":
        metric = ours.task.scoring.compared
        return cls(
            ours.metrics.get(metric, math.nan) - theirs.metrics.get(metric, math.nan),
            middle_95(ours.resampled - theirs.resampled),
            paired(ours.unit_scores - theirs.unit_scores),
            mcnemar_p(ours.verdicts, theirs.verdicts),
        )

    @property
    def p(self) -> float | None:
        return self.tests.wilcoxon_p if self.tests.t_p is None else self.tests.t_p

    @property
    def words(self) -> str:
        """A difference counts only if both the interval and the test show it."""
        p = self.p if self.holm_p is None else self.holm_p
        if self.interval is None or p is None:
            return "too little data to tell"
        if p >= SIGNIFICANT or self.interval[0] <= 0 <= self.interval[1]:
            return "within noise"
        return "better" if self.difference > 0 else "worse"


def contrasts(pairs: Mapping[Key, tuple[Outcome, Outcome]]) -> dict[Key, Contrast]:
    """Corrected for how many there are."""
    found = {key: Contrast.between(*pair) for key, pair in pairs.items()}
    corrected = holm({key: each.p for key, each in found.items() if each.p is not None})
    return {key: replace(each, holm_p=corrected.get(key)) for key, each in found.items()}
