"""A dense network. Convolutions over the same series did no better, and took twice as long to train."""

from torch import nn

from mibes.training.dropout import Dropout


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


NETWORKS = {"mlp": mlp}
