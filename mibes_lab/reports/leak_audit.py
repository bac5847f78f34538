"""The leak audit: does any one column, by its values or by its blanks alone, give the label away?

scikit-learn takes a second to import, so only the process that does the audit imports it.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mibes.learning.study_hints import Candidates

LEAK_MCC = 0.8
FLATTERY_MCC = 0.3  # what a random split may gain over the honest ones before it is worth a warning
FOLDS = 5
FEWEST_ROWS = 40
MOST_ROWS = 50_000

Splits = list[tuple[NDArray[np.int64], NDArray[np.int64]]]


@dataclass(frozen=True)
class ColumnAudit:
    """The MCC of a small decision tree that sees this column alone."""

    name: str
    blanks: float  # from whether the cell is blank, and nothing else
    random: float
    by_group: float
    chronological: float  # trained on the first 70% and scored on the rest
    signal: bool

    @property
    def leaks(self) -> bool:
        return not self.signal and max(self.blanks, self.by_group, self.chronological) >= LEAK_MCC

    @property
    def finding(self) -> str | None:
        honest = max(self.by_group, self.chronological)
        if self.leaks and self.blanks >= LEAK_MCC:
            return f"{self.name} gives the label away by whether it is blank (MCC {self.blanks:.2f})."
        if self.leaks:
            return f"{self.name} gives the label away by its values alone (MCC {honest:.2f})."
        if not self.signal and self.random - max(honest, 0) >= FLATTERY_MCC:
            return (
                f"A random split flatters {self.name}: alone it scores MCC {self.random:.2f}, against "
                f"{self.chronological:.2f} in time order. Neighbouring rows are alike, so split by group."
            )
        return None


def audit(candidates: Candidates | None) -> list[ColumnAudit]:
    """Empty when there are too few rows, or only one class, to tell anything."""
    from sklearn.model_selection import GroupKFold, KFold

    if candidates is None:
        return []
    rows = np.arange(0, len(candidates.label), len(candidates.label) // MOST_ROWS + 1)
    label, group = candidates.label[rows], candidates.group[rows]
    if len(label) < FEWEST_ROWS or len(set(label.tolist())) < 2:
        return []
    order, cut, groups = np.arange(len(label)), round(0.7 * len(label)), len(set(group.tolist()))
    random = list(KFold(FOLDS, shuffle=True, random_state=0).split(order))
    chronological = [(order[:cut], order[cut:])]
    by_group = (
        list(GroupKFold(min(FOLDS, groups)).split(order, groups=group)) if groups > 1 else chronological
    )
    return [
        ColumnAudit(
            name,
            _score(np.isnan(values[rows]).astype(np.float64), label, random),
            _score(values[rows], label, random),
            _score(values[rows], label, by_group),
            _score(values[rows], label, chronological),
            signal=name in candidates.signals,
        )
        for name, values in candidates.columns.items()
    ]


def _score(values: NDArray[np.float64], label: NDArray[np.int64], splits: Splits) -> float:
    from sklearn.metrics import matthews_corrcoef
    from sklearn.tree import DecisionTreeClassifier

    # Ranks, because a tree works in 32 bits, which cannot tell two Unix times apart. Blanks rank last.
    ranks = np.unique(values, return_inverse=True)[1].reshape(-1, 1)
    truth, answers = [], []
    for training, test in splits:
        tree = DecisionTreeClassifier(min_samples_leaf=5, max_leaf_nodes=128, random_state=0)
        answers.append(tree.fit(ranks[training], label[training]).predict(ranks[test]))
        truth.append(label[test])
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a test part may hold one class
        return float(matthews_corrcoef(np.concatenate(truth), np.concatenate(answers)))
