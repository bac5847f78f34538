"""One node's round: focal loss, the FedProx term, clipping, and Adam on a cosine schedule."""

import math
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from mibes.examples import Examples
from mibes.network import Network
from mibes.plan import Plan
from mibes.settings import Settings
from mibes.tasks import get_task

DEADLINE_SHARE = 0.6  # of the round's deadline; the rest is for starting up and for the network
BATCHES_A_DRAW = 64  # inputs are built for this many batches at a time


def focal_loss(logits: torch.Tensor, labels: torch.Tensor, settings: Settings) -> torch.Tensor:
    """Lin et al., 2017. With one logit, alpha weighs the positives and 1 − alpha the rest."""
    alpha, smoothing = settings.focal_alpha, settings.label_smoothing
    if logits.shape[1] == 1:
        targets = labels.to(logits.dtype)
        softened = targets * (1 - smoothing) + smoothing / 2
        surprise = functional.binary_cross_entropy_with_logits(logits[:, 0], softened, reduction="none")
        losses = surprise * (targets * (2 * alpha - 1) + (1 - alpha))
    else:
        losses = surprise = functional.cross_entropy(
            logits, labels, reduction="none", label_smoothing=smoothing
        )
    if settings.focal_gamma:
        # The floor keeps the slope finite for a gamma below 1.
        losses = losses * (-torch.expm1(-surprise)).clamp(min=1e-12) ** settings.focal_gamma
    return losses.mean()


class Adam:
    """As torch's. Importing `torch.optim` costs 1.6 s, and Flower starts a process for each message."""

    def __init__(self, weights: torch.Tensor) -> None:
        self._weights = weights
        self._mean, self._square = torch.zeros_like(weights), torch.zeros_like(weights)
        self._steps = 0

    def step(self, gradient: torch.Tensor, rate: float) -> None:
        self._steps += 1
        self._mean.lerp_(gradient, 0.1)
        self._square.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        correction = math.sqrt(1 - 0.999**self._steps)
        spread = self._square.sqrt().add_(1e-8 * correction)
        self._weights.addcdiv_(self._mean, spread, value=-rate * correction / (1 - 0.9**self._steps))


def cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def round_rate(settings: Settings, server_round: int) -> float:
    share = settings.final_rate_share
    return settings.learning_rate * (share + (1 - share) * cosine((server_round - 1) / settings.rounds))


def batches(
    examples: Examples, plan: Plan[Any], rng: np.random.Generator
) -> Iterator[tuple[float, torch.Tensor, torch.Tensor]]:
    """Inputs and labels, with how far through the round they come, from 0 up to 1."""
    settings, task = plan.settings, get_task(plan.task)
    passes = 1 if settings.steps else settings.epochs
    for epoch in range(passes):
        order = rng.permutation(len(examples))
        if settings.steps:
            order = np.resize(order, settings.steps * settings.batch)
        for start in range(0, len(order), BATCHES_A_DRAW * settings.batch):
            drawn = examples.select(order[start : start + BATCHES_A_DRAW * settings.batch])
            inputs, labels = torch.from_numpy(task.inputs(drawn, plan, rng)), torch.from_numpy(drawn.label)
            for offset in range(0, len(drawn), settings.batch):
                progress = (start + offset) / len(order) if settings.steps else epoch / passes
                yield (
                    progress,
                    inputs[offset : offset + settings.batch],
                    labels[offset : offset + settings.batch],
                )


def train_locally(
    network: Network,
    examples: Examples,
    plan: Plan[Any],
    *,
    server_round: int,
    proximal_mu: float,
    centre: NDArray[np.float32],
    rng: np.random.Generator,
) -> float:
    """Train `network` in place, and return the mean loss. The proximal term pulls towards `centre`."""
    settings: Settings = plan.settings
    torch.manual_seed(int(rng.integers(2**63)))
    network.module.train()
    home, gradient, optimiser = torch.tensor(centre), network.gradient, Adam(network.flat)
    rate = round_rate(settings, server_round)
    losses, deadline_s = [], time.monotonic() + max(DEADLINE_SHARE * settings.round_timeout_s, 1)
    for progress, inputs, labels in batches(examples, plan, rng):
        gradient.zero_()
        loss = focal_loss(network.module(inputs), labels, settings)
        torch.autograd.backward(loss)
        if proximal_mu:
            gradient.add_(network.flat - home, alpha=proximal_mu)  # the slope of mu/2 * |w - centre|^2
        if (norm := float(torch.linalg.vector_norm(gradient))) > settings.clip_norm:
            gradient.mul_(settings.clip_norm / norm)
        optimiser.step(gradient, rate * cosine(progress))
        losses.append(loss.item())
        if time.monotonic() > deadline_s:  # a slow node sends what it has, and is not still busy next round
            break
    return float(np.mean(losses))
