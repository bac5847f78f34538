"""torch's fused AdamW, through its function. The class imports torch's compiler, which would take 70 MB of a Pi."""

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class FlatAdamW:
    def __init__(self, weights: Tensor, weight_decay: float) -> None:
        self._weights = weights
        self._weight_decay = weight_decay
        self._mean = torch.zeros_like(weights)
        self._mean_square = torch.zeros_like(weights)
        self._steps = torch.zeros(())

    def step(self, gradient: Tensor, learning_rate: float) -> None:
        adamw(
            params=[self._weights],
            grads=[gradient],
            exp_avgs=[self._mean],
            exp_avg_sqs=[self._mean_square],
            max_exp_avg_sqs=[],
            state_steps=[self._steps],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
