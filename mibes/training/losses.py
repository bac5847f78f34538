"""Focal loss (Lin et al., 2017) with its slope. On a batch's few logits, numpy is quicker than torch."""

import numpy as np
from numpy.typing import NDArray

from mibes.learning.settings import Settings

Floats = NDArray[np.float32]


def targets_of(labels: NDArray[np.int64], outputs: int, settings: Settings) -> tuple[Floats, Floats]:
    """Smoothed targets, and each example's weight. With one logit, alpha weighs the positives."""
    smoothing, alpha = settings.label_smoothing, settings.focal_alpha
    hard = labels[:, None] == (np.arange(outputs) if outputs > 1 else 1)
    weights = np.where(hard, alpha, 1 - alpha) if outputs == 1 else np.ones((len(labels), 1))
    return (hard * (1 - smoothing) + smoothing / max(outputs, 2)).astype(np.float32), weights.astype(
        np.float32
    )


def focal_loss(logits: Floats, targets: Floats, weights: Floats, gamma: float) -> tuple[float, Floats]:
    """The batch's mean loss, and its slope by each logit."""
    if logits.shape[1] == 1:
        # Written so that a confident, right answer does not round to no surprise at all.
        against, towards = np.logaddexp(0, logits), np.logaddexp(0, -logits)
        surprise = targets * towards + (1 - targets) * against
        slope = (1 - targets) * np.exp(-towards) - targets * np.exp(-against)
    else:
        shifted = logits - logits.max(axis=1, keepdims=True)
        odds = np.exp(shifted)
        total = odds.sum(axis=1, keepdims=True)
        surprise, slope = (
            np.log(total) - (targets * shifted).sum(axis=1, keepdims=True),
            odds / total - targets,
        )
    weights = steepness = weights / np.float32(len(logits))
    if gamma:
        miss = np.maximum(-np.expm1(-surprise), 1e-12)  # the floor keeps the slope finite for a gamma below 1
        weights = weights * miss**gamma
        steepness = weights * (1 + gamma * surprise * (1 - miss) / miss)
    return float(np.vdot(weights, surprise)), slope * steepness
