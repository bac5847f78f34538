"""How a task's answers are scored. Scores follow from a tally: counts that add up across zones."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.learning import binary_scores
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.plan import Plan, S

Tally = NDArray[np.float64]
Logits = NDArray[np.float32]


class Decisions(NamedTuple):
    """Each decision that is scored."""

    truth: NDArray[np.int64]
    answer: NDArray[np.int64]
    scores: NDArray[np.float32] | None = None  # one for the positive class, or a column for each class


class Scoring(ABC, Generic[S]):
    """Wherever `logits` is None, the answers are those of the task's rule, which needs no training."""

    rule_words: ClassVar[str]  # completes "The rule answers ..."
    headline: ClassVar[str] = "accuracy"  # the metric shown round by round
    compared: ClassVar[str] = "accuracy"  # the metric by which methods and models are compared
    recall: ClassVar[str] = "recall"  # this task's name for recall
    # Metrics that are not shown with three decimals
    percentages: ClassVar[tuple[str, ...]] = ("accuracy", "precision", "recall")
    counts: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def size(self, plan: Plan[S]) -> int:
        """The length of a tally."""

    @abstractmethod
    def tally(self, examples: Examples, logits: Logits | None, plan: Plan[S]) -> Tally: ...

    @abstractmethod
    def metrics(self, tally: Tally, plan: Plan[S]) -> dict[str, float]:
        """Empty when nothing was scored. A metric that is undefined is left out."""

    @abstractmethod
    def confusion(self, tally: Tally, plan: Plan[S]) -> NDArray[np.float64]:
        """True class by row, answer by column."""

    @abstractmethod
    def decisions(self, examples: Examples, logits: Logits | None, plan: Plan[S]) -> Decisions: ...

    def outcomes(self, plan: Plan[S]) -> int:
        """How many different answers `decisions` may hold."""
        return 2

    def merit(self, metrics: Mapping[str, float]) -> float | None:
        """What a new model must improve to be released. None if these records cannot show it."""
        return metrics.get(self.compared)

    def show(self, value: float | None, metric: str) -> str:
        """A metric as reports and the terminal print it."""
        if value is None:
            return "–"
        if metric in self.percentages:
            return f"{value:.1%}"
        if metric in self.counts:
            return f"{value:.0f}"
        return f"{value:.1f}" if metric.endswith(("_per_hour", "_s")) else f"{value:.3f}"


class BinaryScoring(Scoring[Any]):
    """For one logit, which means the second class from 0 upwards. Override `rule_logits` to give a better rule."""

    rule_words = "the first class, always"
    compared = "mcc"

    def rule_logits(self, examples: Examples) -> Logits:
        return np.full((len(examples), 1), -1, np.float32)

    def size(self, plan: Plan[Any]) -> int:
        return 2 * binary_scores.BINS

    def tally(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Tally:
        is_known = examples.label != UNLABELLED
        logits = self.rule_logits(examples) if logits is None else logits
        return binary_scores.histogram(examples.label[is_known], logits[is_known, 0])

    def metrics(self, tally: Tally, plan: Plan[Any]) -> dict[str, float]:
        return binary_scores.metrics(tally)

    def confusion(self, tally: Tally, plan: Plan[Any]) -> NDArray[np.float64]:
        return binary_scores.confusion(tally)

    def decisions(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Decisions:
        is_known = examples.label != UNLABELLED
        scores = (self.rule_logits(examples) if logits is None else logits)[is_known, 0]
        answers = (scores >= 0).astype(np.int64)
        return Decisions(examples.label[is_known], answers, None if logits is None else scores)


def probability(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    """The logistic function, written so that it cannot overflow."""
    return np.asarray((1 + np.tanh(logits.astype(np.float64) / 2)) / 2)


def softmax(logits: Logits) -> NDArray[np.float32]:
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    shares: NDArray[np.float32] = odds / odds.sum(axis=-1, keepdims=True)
    return shares
