"""Dropout from uniform draws. On a CPU, torch's own Bernoulli draws take a quarter of a small network's step."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.p:
            return values
        mask = torch.rand_like(values).ge_(self.p).div_(1 - self.p)
        return values * mask
