"""A dense network with a linear path beside it, which is all that a small table may need; and that path alone."""

from torch import Tensor, nn

from mibes.training.dropout import Dropout


def linear(inputs: int, outputs: int, width: int = 0) -> nn.Module:
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    return layer


class Dense(nn.Module):
    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.straight = linear(inputs, outputs)
        self.bent = nn.Sequential(
            nn.Linear(inputs, width), nn.ReLU(), Dropout(0.2), nn.Linear(width, outputs)
        )

    def forward(self, rows: Tensor) -> Tensor:
        logits: Tensor = self.straight(rows) + self.bent(rows)
        return logits


NETWORKS = {"mlp": Dense, "linear": linear}
