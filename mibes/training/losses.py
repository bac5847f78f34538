"""Focal loss (Lin et al., 2017), which is cross-entropy when gamma is 0."""

import torch
from torch import Tensor
from torch.nn import functional

from mibes.learning.settings import Settings

LEAST_MISS = 1e-12  # keeps the gradient finite for a gamma below 1


def focal_loss(logits: Tensor, labels: Tensor, settings: Settings) -> Tensor:
    """The batch's mean. With one logit, alpha weighs the positive class, and 1 − alpha the other."""
    smoothing = settings.label_smoothing
    weights = None
    if logits.shape[1] == 1:
        truth = labels.float().unsqueeze(1)
        targets = truth * (1 - smoothing) + smoothing / 2 if smoothing else truth
        losses = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
        weights = torch.where(truth.bool(), settings.focal_alpha, 1 - settings.focal_alpha)
    else:
        losses = functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
    if settings.focal_gamma:
        miss = -torch.expm1(-losses)
        losses = losses * miss.clamp_min(LEAST_MISS) ** settings.focal_gamma
    return (losses if weights is None else weights * losses).mean()
