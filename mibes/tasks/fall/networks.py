"""Two views of an impact: a dense network on its summaries, and convolutions on its series."""

import torch
from torch import Tensor, nn

from mibes.tasks.fall.features import SERIES, SLOTS, SUMMARIES
from mibes.training.dropout import Dropout

CHANNELS = 24
PHASES = 5  # that are left once the convolutions and the pooling have shortened the series


def mlp(inputs: int, outputs: int, width: int) -> nn.Module:
    return nn.Sequential(
        Dropout(0.1),
        nn.Linear(inputs, width),
        nn.ReLU(),
        Dropout(0.2),
        nn.Linear(width, 64),
        nn.ReLU(),
        nn.Linear(64, outputs),
    )


def _convolutions(outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Unflatten(1, (SERIES, SLOTS)),
        nn.Conv1d(SERIES, CHANNELS, 6, stride=2, padding=2),
        nn.ReLU(),
        nn.Conv1d(CHANNELS, 2 * CHANNELS, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.Conv1d(2 * CHANNELS, 2 * CHANNELS, 4, stride=2, padding=1),
        nn.ReLU(),
        nn.MaxPool1d(3),
        nn.Flatten(),
        Dropout(0.2),
        nn.Linear(2 * CHANNELS * PHASES, 64),
        nn.ReLU(),
        nn.Linear(64, outputs),
    )


class Pair(nn.Module):
    """The mean of both views. They are fooled by different things, so long as each learns without the other."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.dense = mlp(SUMMARIES, outputs, width)
        self.convolutions = _convolutions(outputs)

    def forward(self, rows: Tensor) -> Tensor:
        summaries = rows[:, :SUMMARIES]
        series = rows[:, SUMMARIES:]
        if self.training:  # a batch is in random order, so each view gets a random half
            half = len(rows) // 2
            return torch.cat([self.dense(summaries[:half]), self.convolutions(series[half:])])
        logits: Tensor = (self.dense(summaries) + self.convolutions(series)) / 2
        return logits


NETWORKS = {"pair": Pair, "mlp": mlp}
