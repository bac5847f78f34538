"""Scores for two classes, from a histogram of logits that adds up across zones."""

import math

import numpy as np
from numpy.typing import NDArray

BINS = 1024
LOGIT_SPAN = 16.0


def histogram(labels: NDArray[np.int64], logits: NDArray[np.float32]) -> NDArray[np.float64]:
    """Counts by class and logit, flattened. A logit of 0, the decision threshold, is a bin's lower edge."""
    bins = np.clip(np.floor(logits * (BINS / 2 / LOGIT_SPAN)) + BINS // 2, 0, BINS - 1).astype(np.int64)
    return np.bincount(labels * BINS + bins, minlength=2 * BINS).astype(np.float64)


def confusion(counts: NDArray[np.float64]) -> NDArray[np.float64]:
    matrix: NDArray[np.float64] = counts.reshape(2, 2, BINS // 2).sum(axis=2)
    return matrix


def metrics(counts: NDArray[np.float64]) -> dict[str, float]:
    (tn, fp), (fn, tp) = confusion(counts).tolist()
    if not tn + fp + fn + tp:
        return {}
    spread = math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    scores = {
        "accuracy": (tp + tn) / (tn + fp + fn + tp),
        "precision": tp / max(tp + fp, 1),
        "recall": tp / max(tp + fn, 1),
        "f1": 2 * tp / max(2 * tp + fp + fn, 1),
        "mcc": (tp * tn - fp * fn) / spread if spread else 0.0,
    }
    if tp + fn and tn + fp:
        scores["auroc"] = outranking(*counts.reshape(2, BINS)) / ((tp + fn) * (tn + fp))
    return scores


def outranking(negatives: NDArray[np.float64], positives: NDArray[np.float64]) -> float:
    """From histograms in rising order: the pairs in which the positive scores higher. A tie is half of one."""
    return float(positives @ (np.cumsum(negatives) - negatives / 2))


def average_precision(negatives: NDArray[np.float64], positives: NDArray[np.float64]) -> float:
    found, flagged = np.cumsum(positives[::-1]), np.cumsum((positives + negatives)[::-1])
    return float(positives[::-1] @ (found / np.maximum(flagged, 1e-9)) / max(found[-1], 1e-9))
