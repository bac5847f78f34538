"""A small default, and the paper's three at their published size of 200 units."""

from functools import partial

import torch
from torch import Tensor, nn

from mibes.tasks.door.features import SERIES_S
from mibes.training.dropout import Dropout

UNITS = 200


def mlp(inputs: int, outputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


class Recurrent(nn.Module):
    """Whatever follows the two series in a row, which is the door's flag, goes to the linear layer."""

    def __init__(
        self, kinds: list[type[nn.LSTM] | type[nn.GRU]], inputs: int, outputs: int, width: int
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            kind(UNITS if place else 2, UNITS, batch_first=True) for place, kind in enumerate(kinds)
        )
        self.dropout = Dropout(0.2)
        self.linear = nn.Linear(UNITS + inputs - 2 * SERIES_S, outputs)

    def forward(self, rows: Tensor) -> Tensor:
        values = rows[:, : 2 * SERIES_S].reshape(-1, SERIES_S, 2)
        for layer in self.layers:
            values = self.dropout(layer(values)[0])
        logits: Tensor = self.linear(torch.cat([values[:, -1], rows[:, 2 * SERIES_S :]], dim=1))
        return logits


NETWORKS = {
    "mlp": mlp,
    "lstm": partial(Recurrent, [nn.LSTM]),
    "gru": partial(Recurrent, [nn.GRU]),
    "hybrid": partial(Recurrent, [nn.LSTM, nn.GRU]),
}
