"""The room model: a ridge over random features of the last half minute, and a radio map of the last second."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from mibes.learning.plan import Plan
from mibes.tasks.radio.tracks import SPREAD_DB
from mibes.tasks.room.radio_map import EMPTY, RadioMap, kept_clusters, solve_map
from mibes.training import networks
from mibes.training.network import SolvableModule
from mibes.training.random_features import RandomFeatures

TAG_OFFSET_DB = (
    2.0  # how much stronger or weaker one tag, or one way of wearing it, is at all anchors together
)
SILENT_SHARE = 0.4  # of its usual weight, for a second in which nothing new was heard


class MapLikelihood(nn.Module):
    def __init__(self, rooms: int, anchors: int) -> None:
        super().__init__()
        clusters = kept_clusters(rooms, anchors)
        self.log_share = nn.Parameter(torch.full((rooms, clusters), EMPTY))
        self.chance_logit = nn.Parameter(torch.zeros(rooms * clusters, anchors))
        self.level = nn.Parameter(torch.zeros(rooms * clusters, anchors))
        self.log_variance = nn.Parameter(torch.zeros(rooms * clusters, anchors))

    def load(self, solved: RadioMap) -> None:
        chance_logit = np.log(solved.chance / (1 - solved.chance))
        values = (solved.log_share, chance_logit, solved.level, np.log(solved.variance))
        for parameter, value in zip(self.parameters(), values, strict=True):
            parameter.data.copy_(torch.from_numpy(value).reshape(parameter.shape))

    def forward(self, alive: Tensor, heard: Tensor, levels: Tensor) -> Tensor:
        """The log likelihood of each room, up to a constant."""
        precision = torch.exp(-self.log_variance)
        pulled = self.level * precision
        if_heard = self.chance_logit - (self.log_variance + self.level * pulled) / 2
        if_missed = -functional.softplus(self.chance_logit)
        likelihood = (
            alive @ if_missed.T + heard @ if_heard.T + levels @ pulled.T - levels.square() @ precision.T / 2
        )

        # An offset that all anchors share is integrated out.
        total_precision = heard @ precision.T + (SPREAD_DB / TAG_OFFSET_DB) ** 2
        surplus = levels @ precision.T - heard @ pulled.T
        likelihood = likelihood + (surplus.square() / total_precision - total_precision.log()) / 2
        return torch.logsumexp(torch.unflatten(likelihood, 1, self.log_share.shape) + self.log_share, dim=2)


class RidgeAndMap(SolvableModule):
    """A row ends with three values for each anchor, which are the map's. The rest is the ridge's."""

    def __init__(
        self, inputs: int, outputs: int, anchors: int, units: int, ridge_weight: float, map_weight: float
    ) -> None:
        super().__init__()
        self._widths = [inputs - 3 * anchors, anchors, anchors, anchors]
        self._ridge_weight = ridge_weight
        self._map_weight = map_weight
        self.ridge = RandomFeatures(self._widths[0], outputs, units)
        self.radio_map = MapLikelihood(outputs, anchors)

    def hidden(self, rows: Tensor) -> Tensor:
        return self.ridge.hidden(rows[:, : self._widths[0]])

    def solve(self, totals: Mapping[str, NDArray[Any]], plan: Plan[Any]) -> None:
        self.ridge.solve(totals, plan.settings.ridge)
        self.radio_map.load(solve_map(totals))

    def forward(self, rows: Tensor) -> Tensor:
        features, alive, heard, levels = torch.split(rows, self._widths, dim=1)
        is_heard = heard.amax(dim=1, keepdim=True)
        by_ridge = self.ridge(features) * (SILENT_SHARE + (1 - SILENT_SHARE) * is_heard)
        by_map = self.radio_map(alive, heard, levels) * is_heard
        logits: Tensor = self._ridge_weight * by_ridge + self._map_weight * by_map
        return logits


NETWORKS = {"ridge": RidgeAndMap, **networks.NETWORKS}
