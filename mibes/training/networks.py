"""The networks of a task that brings none of its own."""

from torch import nn

from mibes.training.transformer import transformer


def mlp(inputs: int, outputs: int) -> nn.Module:
    """Small enough to train on a Raspberry Pi in seconds."""
    return nn.Sequential(nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, outputs))


NETWORKS = {"mlp": mlp, "transformer": transformer}
