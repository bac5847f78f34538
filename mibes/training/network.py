"""A task's torch network, with all its parameters in one flat vector.

One vector is one array to send, screen and average, and one tensor for the optimiser to step.
"""

from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mibes.learning.lookup import TASKS, get_task
from mibes.learning.plan import Plan

# These networks are too small to gain from threads, and one thread gives the same sums on every machine.
torch.set_num_threads(1)


class Network:
    def __init__(self, plan: Plan[Any], weights: NDArray[np.float32] | None = None) -> None:
        """Without `weights`, the starting weights of the plan's seed."""
        task = get_task(plan.task)
        self.input_count = task.input_count(plan)
        torch.manual_seed(plan.settings.seed)
        build = resolve_name(TASKS[plan.task].networks)[plan.settings.network]
        self.module: torch.nn.Module = build(
            self.input_count, task.output_count(plan), **task.network_sizes(plan)
        )
        parameters = list(self.module.parameters())
        self.flat = torch.nn.utils.parameters_to_vector(parameters).detach()
        self.gradient = torch.zeros_like(self.flat)
        sizes = [parameter.numel() for parameter in parameters]
        for parameter, data, grad in zip(
            parameters, torch.split(self.flat, sizes), torch.split(self.gradient, sizes), strict=True
        ):
            parameter.data, parameter.grad = data.view_as(parameter), grad.view_as(parameter)
        if weights is not None:
            self.flat.copy_(torch.tensor(weights))

    @property
    def weights(self) -> NDArray[np.float32]:
        return self.flat.numpy().copy()

    def score(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        self.module.eval()
        with torch.no_grad():
            logits: NDArray[np.float32] = self.module(torch.from_numpy(inputs)).numpy()
        return logits
