"""The room model is small enough to train on a Raspberry Pi in seconds."""

from torch import nn

from mibes.tasks.status.networks import transformer


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, outputs))


NETWORKS = {"mlp": mlp, "transformer": transformer}
