"""One node's round: focal loss, the FedProx term, clipping, and AdamW on a cosine schedule."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task
from mibes.learning.plan import Plan
from mibes.learning.settings import Settings
from mibes.training.losses import focal_loss
from mibes.training.network import Network
from mibes.training.optimiser import FlatAdamW

DEADLINE_SHARE = 0.6  # of the round's deadline; the rest is for starting up and for the network
BATCHES_A_DRAW = 16  # inputs are built for this many batches at a time


class Batch(NamedTuple):
    progress: float  # how far through the round it comes, from 0 up to 1
    inputs: torch.Tensor
    labels: torch.Tensor


def cosine(progress: float) -> float:
    return (1 + math.cos(math.pi * progress)) / 2


def batches(examples: Examples, plan: Plan[Any], rng: np.random.Generator) -> Iterator[Batch]:
    settings = plan.settings
    task = get_task(plan.task)
    epochs = 1 if settings.steps else settings.epochs
    draw_size = BATCHES_A_DRAW * settings.batch
    for epoch in range(epochs):
        order = rng.permutation(len(examples))
        if settings.steps:
            order = np.resize(order, settings.steps * settings.batch)
        elif len(order) % settings.batch == 1:
            order = np.resize(order, len(order) + 1)  # BatchNorm cannot take a batch of one
        for start in range(0, len(order), draw_size):
            drawn = examples.select(order[start : start + draw_size])
            inputs = torch.from_numpy(task.inputs(drawn, plan, rng))
            labels = torch.from_numpy(drawn.label)
            for offset in range(0, len(drawn), settings.batch):
                rows = slice(offset, offset + settings.batch)
                progress = (start + offset) / len(order) if settings.steps else epoch / epochs
                yield Batch(progress, inputs[rows], labels[rows])


def train_locally(
    network: Network,
    examples: Examples,
    plan: Plan[Any],
    *,
    server_round: int,
    proximal_mu: float,
    centre: NDArray[np.float32],
    rng: np.random.Generator,
    correction: NDArray[np.float32] | None = None,
) -> float:
    """Train `network` in place, and return the mean loss.

    The proximal term pulls towards `centre`. A `correction` is added to the weights, an equal part at each step.
    """
    settings: Settings = plan.settings
    torch.manual_seed(int(rng.integers(2**63)))
    network.module.train()
    flat = network.flat
    gradient = network.gradient
    home = torch.tensor(centre[: network.trainable_count])
    optimiser = FlatAdamW(flat, settings.weight_decay)
    rate = settings.round_rate(server_round)
    steps = settings.steps or settings.epochs * math.ceil(len(examples) / settings.batch)
    nudge = None if correction is None else torch.tensor(correction[: network.trainable_count] / steps)
    deadline_s = time.monotonic() + max(DEADLINE_SHARE * settings.round_timeout_s, 1)
    losses = []
    with _flushing_denormals():
        for batch in batches(examples, plan, rng):
            # The gradient starts as that of the proximal term, mu/2 * |w - centre|^2, and autograd adds the loss's.
            torch.sub(flat, home, out=gradient).mul_(proximal_mu)
            loss = focal_loss(network.module(batch.inputs), batch.labels, settings)
            loss.backward()  # type: ignore[no-untyped-call]
            norm = math.sqrt(gradient.dot(gradient))
            if norm > settings.clip_norm:
                gradient.mul_(settings.clip_norm / norm)
            optimiser.step(gradient, rate * cosine(batch.progress))
            if nudge is not None:
                flat.add_(nudge)
            losses.append(loss.item())
            if time.monotonic() > deadline_s:
                break  # a slow node sends what it has, and is not still busy in the next round
    return float(np.mean(losses))


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Once a model is confident, its gradients are tiny, and arithmetic on denormal numbers is slow."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
