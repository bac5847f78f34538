"""One node's round under differential privacy: gradient descent on all its groups, each bounded, with noise."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.func import functional_call, grad, vmap

from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task
from mibes.learning.plan import Plan
from mibes.learning.splits import stable_hash
from mibes.learning.task import SCORING_BATCH
from mibes.privacy.noise import bounded_sum, noised
from mibes.training.losses import focal_loss
from mibes.training.network import Network

MOST_GRADIENT_VALUES = 2**22  # that are held at once, over several groups
GOLDEN_RATIO = (5**0.5 - 1) / 2  # stepping by this spreads a group's draws evenly over the rounds


class Groups(NamedTuple):
    """A row for each group."""

    inputs: Tensor  # shape (groups, draws, inputs)
    labels: Tensor
    weights: Tensor

    def chunks(self, size: int) -> Iterator["Groups"]:
        starts = range(0, len(self.weights), size)
        return (Groups._make(column[start : start + size] for column in self) for start in starts)


def draw_groups(examples: Examples, plan: Plan[Any], server_round: int) -> Groups:
    """Examples are drawn by their emphasis. What is drawn for one group never depends on another."""
    task = get_task(plan.task)
    settings = plan.settings
    order = np.argsort(examples.group, kind="stable")
    names, starts = np.unique(examples.group[order], return_index=True)
    shown = np.broadcast_to(task.emphasis(examples, plan), len(examples))[order]
    ends = np.cumsum(shown)
    sizes = np.add.reduceat(shown, starts)

    phases = np.array([stable_hash(name) / 2**64 for name in names.tolist()]) + GOLDEN_RATIO * server_round
    shares = (np.arange(settings.group_draws) + phases[:, None] % 1) / settings.group_draws
    places = (ends - shown)[starts, None] + (sizes[:, None] * shares).astype(np.int64)
    drawn = examples.select(order[np.searchsorted(ends, places.ravel(), side="right")])

    inputs = np.zeros((len(drawn), task.input_count(plan)), np.float32)
    for start, block in zip(range(0, len(drawn), SCORING_BATCH), drawn.blocks(SCORING_BATCH), strict=True):
        inputs[start : start + len(block)] = task.inputs(block, plan)
    weights = sizes / settings.group_size if settings.group_size else np.ones(len(names))
    return Groups(
        torch.from_numpy(inputs.reshape(*places.shape, inputs.shape[1])),
        torch.from_numpy(drawn.label.reshape(places.shape)),
        torch.from_numpy(weights.astype(np.float32)),
    )


def bounded_gradient(network: Network, groups: Groups, plan: Plan[Any]) -> NDArray[np.float64]:
    """Summed over the groups, none of which adds more than `group_clip` to its length."""
    module = network.module.eval()  # so that no buffer learns from the records
    trainable = {name: value.detach() for name, value in module.named_parameters() if value.requires_grad}

    def loss(parameters: dict[str, Tensor], inputs: Tensor, labels: Tensor, weight: Tensor) -> Tensor:
        return weight * focal_loss(functional_call(module, parameters, (inputs,)), labels, plan.settings)

    total = np.zeros(network.trainable_count)
    for chunk in groups.chunks(max(1, MOST_GRADIENT_VALUES // len(total))):
        gradients = vmap(grad(loss), in_dims=(None, 0, 0, 0))(trainable, *chunk)
        by_group = torch.cat([gradient.reshape(len(gradient), -1) for gradient in gradients.values()], dim=1)
        total += bounded_sum(by_group.numpy(), plan.settings.group_clip)
    return total


def train_privately(
    network: Network,
    examples: Examples,
    plan: Plan[Any],
    *,
    server_round: int,
    proximal_mu: float,
    group_count: int,
    cost: float,
) -> None:
    """Train `network` in place. `group_count` has noise in it, and the steps share `cost` between them."""
    settings = plan.settings
    groups = draw_groups(examples, plan, server_round)
    weights = network.flat.numpy()
    sent = weights.copy()
    for _ in range(settings.steps):
        total = noised(bounded_gradient(network, groups, plan), settings.group_clip, cost / settings.steps)
        gradient = total / group_count + settings.weight_decay * weights + proximal_mu * (weights - sent)
        weights -= settings.round_rate(server_round) * gradient
