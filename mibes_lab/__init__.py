"""Tools for the laptop: training and studies from Python, a simulated ward, replay and reports."""

from mibes.core.errors import MibesError
from mibes_lab.api import predict, study, train
from strategies.rules import Strategy

__all__ = ["MibesError", "Strategy", "predict", "study", "train"]
