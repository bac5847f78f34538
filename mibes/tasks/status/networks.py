"""The paper's two networks: 44,801 and 150,849 parameters for its ten inputs."""

from torch import nn

from mibes.training.dropout import Dropout
from mibes.training.transformer import transformer


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, 256),
        nn.LayerNorm(256),
        nn.ReLU(),
        Dropout(0.3),
        nn.Linear(256, 128),
        nn.LayerNorm(128),
        nn.ReLU(),
        Dropout(0.3),
        nn.Linear(128, 64),
        nn.ReLU(),
        nn.Linear(64, outputs),
    )


NETWORKS = {"mlp": mlp, "transformer": transformer}
