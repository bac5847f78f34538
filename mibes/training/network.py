"""A task's torch network, with all that training changes in one flat vector.

One vector is one array to send, screen and average, and one tensor for the optimiser to step. The trainable
parameters come first, and then the module's buffers, such as BatchNorm's running means. Frozen parameters are in
neither, as every machine builds the same ones from the plan's seed.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.core.registry import task_entry
from mibes.learning import own_code
from mibes.learning.lookup import get_task
from mibes.learning.plan import Plan

# These networks are too small to gain from threads, and one thread gives the same sums on every machine.
torch.set_num_threads(1)


class SolvableModule(torch.nn.Module, ABC):
    """The network of a task that is `Solved`."""

    @abstractmethod
    def hidden(self, rows: torch.Tensor) -> torch.Tensor:
        """What its fixed part makes of these inputs."""

    @abstractmethod
    def solve(self, totals: Mapping[str, NDArray[Any]], plan: Plan[Any]) -> None:
        """Set its parameters, in place, from the task's `start_sums` over all nodes."""


class Network:
    def __init__(self, plan: Plan[Any], weights: NDArray[np.float32] | None = None) -> None:
        """Without `weights`, the starting weights of the plan's seed."""
        self.input_count = get_task(plan.task).input_count(plan)
        self.module = _build(plan)
        trainable = [parameter for parameter in self.module.parameters() if parameter.requires_grad]
        self.flat = torch.nn.utils.parameters_to_vector(trainable).detach()
        self.flat.grad = self.gradient = torch.zeros_like(self.flat)

        # Each parameter becomes a view of the flat vector, and autograd then adds into the flat gradient.
        sizes = [parameter.numel() for parameter in trainable]
        views = zip(self.flat.split(sizes), self.gradient.split(sizes), strict=True)  # type: ignore[no-untyped-call]
        for parameter, (values, gradient) in zip(trainable, views, strict=True):
            parameter.data = values.view_as(parameter)
            parameter.grad = gradient.view_as(parameter)
        if weights is not None:
            self.load(weights)

    @property
    def trainable_count(self) -> int:
        return len(self.flat)

    @property
    def weights(self) -> NDArray[np.float32]:
        buffers = [buffer.detach().flatten().float() for buffer in self._buffers()]
        return torch.cat([self.flat, *buffers]).numpy()

    def load(self, weights: NDArray[np.float32]) -> None:
        targets = [self.flat, *self._buffers()]
        parts = torch.split(torch.tensor(weights), [target.numel() for target in targets])
        for target, part in zip(targets, parts, strict=True):
            target.copy_((part if target.is_floating_point() else part.round()).view_as(target))

    def score(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        self.module.eval()
        with torch.no_grad():
            logits: NDArray[np.float32] = self.module(torch.from_numpy(inputs)).numpy()
        return logits

    def hidden(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        with torch.no_grad():
            values: NDArray[np.float32] = self.solvable.hidden(torch.from_numpy(inputs)).numpy()
        return values

    @property
    def solvable(self) -> SolvableModule:
        if not isinstance(self.module, SolvableModule):
            raise MibesError("The task has a solved start, but its network is not a SolvableModule.")
        return self.module

    def _buffers(self) -> list[torch.Tensor]:
        """Those that the module would save. They are looked up each time, as a module may replace its own."""
        saved = self.module.state_dict()
        return [buffer for name, buffer in self.module.named_buffers() if name in saved]


def _build(plan: Plan[Any]) -> torch.nn.Module:
    task = get_task(plan.task)
    name = plan.settings.network
    sizes = task.input_count(plan), task.output_count(plan)
    if own_code.is_own(name):
        found = own_code.resolve(name)
        torch.manual_seed(plan.settings.seed)
        return _checked(
            name,
            copy.deepcopy(found) if isinstance(found, torch.nn.Module) else _called(name, found, sizes),
            sizes,
        )
    networks = resolve_name(task_entry(plan.task).networks)
    if name not in networks:
        raise MibesError(f"{plan.task} has no network {name!r}. Use one of: {', '.join(networks)}.")
    torch.manual_seed(plan.settings.seed)
    module: torch.nn.Module = networks[name](*sizes, **task.network_sizes(plan))
    return module


def _called(name: str, builder: Any, sizes: tuple[int, int]) -> object:
    try:
        return builder(*sizes)
    except TypeError as error:
        raise MibesError(
            f"The network {name} must take the counts of inputs and of outputs: {error}."
        ) from error


def _checked(name: str, module: object, sizes: tuple[int, int]) -> torch.nn.Module:
    inputs, outputs = sizes
    wanted = f"The network {name} must be a torch module that turns {inputs} inputs into {outputs} logits"
    if not isinstance(module, torch.nn.Module):
        raise MibesError(f"{wanted}, and is a {type(module).__name__}.")
    if isinstance(module, torch.nn.Sequential) and isinstance(
        module[-1], torch.nn.Softmax | torch.nn.Sigmoid
    ):
        raise MibesError(f"{wanted}. Leave out its last layer, which makes them probabilities.")
    try:
        with torch.no_grad():
            shape = tuple(module.eval()(torch.zeros(2, inputs)).shape)
    except RuntimeError as error:
        raise MibesError(f"{wanted}: {error}") from error
    if shape != (2, outputs):
        raise MibesError(f"{wanted} a row, and gave the shape {shape} for 2 rows.")
    return module
