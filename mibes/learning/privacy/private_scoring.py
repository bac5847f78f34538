"""Scores under differential privacy: one small confusion matrix, since noise would drown anything finer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task
from mibes.learning.plan import Plan
from mibes.learning.scoring import Decisions, Logits, Scoring, Tally
from mibes.privacy.noise import bounded_sum

BOUND = 1.0
FEWEST_GROUPS = 10  # of a class. Fewer may be nothing but noise


class PrivateScoring(Scoring[Any]):
    """A group shares one vote for each of its true classes among the answers that it got."""

    rule_words = "as it does without noise"
    headline = "balanced_accuracy"
    compared = "balanced_accuracy"
    percentages = ("balanced_accuracy",)

    def size(self, plan: Plan[Any]) -> int:
        return get_task(plan.task).scoring.outcomes(plan) ** 2

    def tally(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Tally:
        """Without its noise. No group changes it by more than BOUND."""
        outcomes = get_task(plan.task).scoring.outcomes(plan)
        groups = examples.rows_by_group()
        votes = np.zeros((len(groups), outcomes, outcomes))
        for own_votes, rows in zip(votes, groups, strict=True):
            decided = self.decisions(examples.select(rows), None if logits is None else logits[rows], plan)
            np.add.at(own_votes, (decided.truth, decided.answer), 1)
        shares = votes / np.maximum(votes.sum(axis=2, keepdims=True), 1)
        return bounded_sum(shares.reshape(len(groups), outcomes**2), BOUND)

    def metrics(self, tally: Tally, plan: Plan[Any]) -> dict[str, float]:
        votes = tally.reshape(get_task(plan.task).scoring.outcomes(plan), -1).clip(min=0)
        by_class = votes.sum(axis=1)
        if by_class.min() < FEWEST_GROUPS:
            return {}
        return {"balanced_accuracy": float(np.mean(votes.diagonal() / by_class))}

    def confusion(self, tally: Tally, plan: Plan[Any]) -> NDArray[np.float64]:
        return np.zeros((0, 0))

    def decisions(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Decisions:
        return get_task(plan.task).scoring.decisions(examples, logits, plan)


def nodes_scoring(plan: Plan[Any]) -> Scoring[Any]:
    """How the nodes score a model of this plan."""
    return PrivateScoring() if plan.settings.epsilon else get_task(plan.task).scoring
