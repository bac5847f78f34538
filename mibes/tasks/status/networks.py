"""The paper's two networks: 44,801 and 150,849 parameters for its ten inputs."""

import torch
from torch import nn


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Linear(inputs, 256), nn.LayerNorm(256), nn.ReLU(), nn.Dropout(0.3)),
        *(nn.Linear(256, 128), nn.LayerNorm(128), nn.ReLU(), nn.Dropout(0.3)),
        *(nn.Linear(128, 64), nn.ReLU()),
        nn.Linear(64, outputs),
    )


class Transformer(nn.Module):
    """The whole row is one token, so features do not attend to one another."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(inputs, 64), nn.Dropout(0.1))
        self.encoder = nn.Sequential(
            *(nn.TransformerEncoderLayer(64, 8, 256, 0.1, batch_first=True) for _ in range(3))
        )
        self.head = nn.Sequential(nn.LayerNorm(64), nn.Linear(64, outputs))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.head(self.encoder(self.embed(inputs).unsqueeze(1)).squeeze(1))
        return logits


NETWORKS = {"mlp": mlp, "transformer": Transformer}
