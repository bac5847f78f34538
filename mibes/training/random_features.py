"""A fixed layer of random ReLU units, and a linear layer whose weights can be solved for: see `learning/ridge.py`."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from mibes.learning.ridge import solve_ridge

BIAS_SPREAD = 0.5
SHARPNESS = 8.0  # a ridge's outputs lie between 0 and 1, and this many times them serve as logits
# Adam moves every weight alike, and there are a thousand behind each logit. This keeps its steps gentle.
OUTPUT_GAIN = 0.02


class RandomFeatures(nn.Module):
    """Its inputs should be centred, with variances that add up to 1."""

    def __init__(self, inputs: int, outputs: int, units: int) -> None:
        super().__init__()
        weight, bias = _random_layer(inputs, units, torch.initial_seed())
        self.fixed_weight = nn.Parameter(weight, requires_grad=False)
        self.fixed_bias = nn.Parameter(bias, requires_grad=False)
        self.output = nn.Linear(units, outputs)

    def hidden(self, rows: Tensor) -> Tensor:
        return functional.relu(functional.linear(rows, self.fixed_weight, self.fixed_bias))

    def forward(self, rows: Tensor) -> Tensor:
        logits: Tensor = OUTPUT_GAIN * self.output(self.hidden(rows))
        return logits

    def solve(self, totals: Mapping[str, NDArray[Any]], strength: float) -> None:
        """Set the linear layer from the nodes' `RidgeSums` of `hidden`."""
        for parameter, solved in zip(self.output.parameters(), solve_ridge(totals, strength), strict=True):
            parameter.data.copy_(torch.from_numpy(solved * SHARPNESS / OUTPUT_GAIN))


@lru_cache(1)
def _random_layer(inputs: int, units: int, seed: int) -> tuple[Tensor, Tensor]:
    """Drawn by numpy, whose numbers are the same on a PC and on a Raspberry Pi."""
    rng = np.random.default_rng(seed)
    weight = rng.standard_normal((units, inputs), np.float32)
    bias = BIAS_SPREAD * rng.standard_normal(units, np.float32)
    return torch.from_numpy(weight), torch.from_numpy(bias)
