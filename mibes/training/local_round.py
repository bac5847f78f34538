"""One node's round: focal loss, the FedProx term, clipping, and Adam on a cosine schedule."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task
from mibes.learning.plan import Plan
from mibes.learning.settings import Settings
from mibes.training.losses import Floats, focal_loss, targets_of
from mibes.training.network import Network
from mibes.training.transformer import passes

DEADLINE_SHARE = 0.6  # of the round's deadline; the rest is for starting up and for the network
BATCHES_A_DRAW = 16  # inputs are built for this many batches at a time


class Adam:
    """torch's fused kernel. Importing `torch.optim` costs 1.6 s, and Flower starts a process for each message."""

    def __init__(self, weights: torch.Tensor, gradient: torch.Tensor) -> None:
        self._steps = np.zeros((), np.float32)
        moments = [torch.zeros_like(weights)], [torch.zeros_like(weights)]
        self._tensors: tuple[Any, ...] = [weights], [gradient], *moments, [], [torch.from_numpy(self._steps)]

    def step(self, rate: float) -> None:
        self._steps += 1
        torch._fused_adam_(
            *self._tensors,
            lr=rate,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
        )


def cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def round_rate(settings: Settings, server_round: int) -> float:
    share = settings.final_rate_share
    return settings.learning_rate * (share + (1 - share) * cosine((server_round - 1) / settings.rounds))


def batches(
    examples: Examples, plan: Plan[Any], rng: np.random.Generator
) -> Iterator[tuple[float, Floats, Floats, Floats]]:
    """How far through the round each comes, from 0 up to 1, and its inputs, targets and weights."""
    settings, task = plan.settings, get_task(plan.task)
    epochs = 1 if settings.steps else settings.epochs
    for epoch in range(epochs):
        order = rng.permutation(len(examples))
        if settings.steps:
            order = np.resize(order, settings.steps * settings.batch)
        for start in range(0, len(order), BATCHES_A_DRAW * settings.batch):
            drawn = examples.select(order[start : start + BATCHES_A_DRAW * settings.batch])
            inputs = task.inputs(drawn, plan, rng)
            targets, weights = targets_of(drawn.label, task.output_count(plan), settings)
            for offset in range(0, len(drawn), settings.batch):
                rows = slice(offset, offset + settings.batch)
                progress = (start + offset) / len(order) if settings.steps else epoch / epochs
                yield progress, inputs[rows], targets[rows], weights[rows]


def train_locally(
    network: Network,
    examples: Examples,
    plan: Plan[Any],
    *,
    server_round: int,
    proximal_mu: float,
    centre: Floats,
    rng: np.random.Generator,
) -> float:
    """Train `network` in place, and return the mean loss. The proximal term pulls towards `centre`."""
    settings: Settings = plan.settings
    torch.manual_seed(int(rng.integers(2**63)))
    network.module.train()
    flat, gradient, home = network.flat, network.gradient, torch.tensor(centre)
    forward, optimiser = passes(network.module, rng.spawn(1)[0]), Adam(flat, gradient)
    rate, deadline_s = (
        round_rate(settings, server_round),
        time.monotonic() + max(DEADLINE_SHARE * settings.round_timeout_s, 1),
    )
    losses, drift = [], torch.empty_like(flat)
    with torch.no_grad(), _flushing_denormals():
        for progress, inputs, targets, weights in batches(examples, plan, rng):
            gradient.zero_()
            logits, backward = forward(torch.from_numpy(inputs))
            loss, slope = focal_loss(logits.numpy(), targets, weights, settings.focal_gamma)
            backward(torch.from_numpy(slope))
            if proximal_mu:
                gradient.add_(
                    torch.sub(flat, home, out=drift), alpha=proximal_mu
                )  # the slope of mu/2 * |w - centre|^2
            if (norm := math.sqrt(gradient.dot(gradient))) > settings.clip_norm:
                gradient.mul_(settings.clip_norm / norm)
            if settings.weight_decay:
                flat.mul_(1 - rate * cosine(progress) * settings.weight_decay)
            optimiser.step(rate * cosine(progress))
            losses.append(loss)
            if (
                time.monotonic() > deadline_s
            ):  # a slow node sends what it has, and is not still busy next round
                break
    return float(np.mean(losses))


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Once a model is confident, its gradients are tiny, and arithmetic on denormal numbers is slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
