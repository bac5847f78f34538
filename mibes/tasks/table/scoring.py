"""Scores for any number of classes. With more than two, F1, recall and AUROC are means over the classes."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.learning import binary_scores
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.plan import Plan
from mibes.learning.scoring import Decisions, Logits, Scoring, Tally, softmax

BINS = 256
LOGIT_SPAN = 12.0


def class_count(plan: Plan[Any]) -> int:
    return len(plan.facts["classes"])


def probabilities(logits: Logits) -> NDArray[np.float32]:
    """A column for each class, also where two classes share one logit."""
    return softmax(np.hstack([np.zeros_like(logits), logits]) if logits.shape[1] == 1 else logits)


class TableScoring(Scoring[Any]):
    """A tally is the confusion matrix, and then histograms of each class's odds in others' rows and in its own."""

    rule_words = "the first class, always"
    compared = "mcc"

    def outcomes(self, plan: Plan[Any]) -> int:
        return class_count(plan)

    def size(self, plan: Plan[Any]) -> int:
        return class_count(plan) * (class_count(plan) + 2 * BINS)

    def tally(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Tally:
        count = class_count(plan)
        truth, shares = self._known(examples, logits, plan)
        confusion = np.bincount(count * truth + shares.argmax(axis=1), minlength=count**2)
        clipped = shares.astype(np.float64).clip(1e-7, 1 - 1e-7)
        odds = np.log(clipped / (1 - clipped))
        bins = ((odds / LOGIT_SPAN + 1) * BINS / 2).clip(0, BINS - 1).astype(np.int64)
        cells = (2 * np.arange(count) + (truth[:, None] == np.arange(count))) * BINS + bins
        return np.concatenate(
            [confusion, np.bincount(cells.ravel(), minlength=2 * count * BINS)], dtype=np.float64
        )

    def confusion(self, tally: Tally, plan: Plan[Any]) -> NDArray[np.float64]:
        return tally[: class_count(plan) ** 2].reshape(class_count(plan), -1)

    def metrics(self, tally: Tally, plan: Plan[Any]) -> dict[str, float]:
        matrix = self.confusion(tally, plan)
        total = float(matrix.sum())
        if not total:
            return {}
        right, true, answered = matrix.diagonal(), matrix.sum(axis=1), matrix.sum(axis=0)
        counted = np.array([False, True]) if len(matrix) == 2 else true + answered > 0
        spread = math.sqrt((total**2 - answered @ answered) * (total**2 - true @ true))
        scores = {
            "accuracy": float(right.sum()) / total,
            "recall": float(np.mean((right / true.clip(min=1))[counted])),
            "f1": float(np.mean((2 * right / (true + answered).clip(min=1))[counted])),
            "mcc": float(right.sum() * total - true @ answered) / spread if spread else 0.0,
        }
        areas = [
            binary_scores.outranking(others, own) / (others.sum() * own.sum())
            for others, own in tally[matrix.size :].reshape(-1, 2, BINS)[counted]
            if others.any() and own.any()
        ]
        return scores | ({"auroc": float(np.mean(areas))} if areas else {})

    def decisions(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Decisions:
        truth, shares = self._known(examples, logits, plan)
        scores = shares[:, 1] if shares.shape[1] == 2 else shares
        return Decisions(truth, shares.argmax(axis=1), None if logits is None else scores)

    def _known(
        self, examples: Examples, logits: Logits | None, plan: Plan[Any]
    ) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        is_known = examples.label != UNLABELLED
        truth = examples.label[is_known]
        if logits is None:
            return truth, np.eye(class_count(plan), dtype=np.float32)[np.zeros_like(truth)]
        return truth, probabilities(logits[is_known])
