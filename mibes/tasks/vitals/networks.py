"""Ghost_EliNet in one dimension, a plain CNN of equal size to compare it with, and a linear model."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mibes.tasks.vitals.features import HOURS, SERIES
from mibes.training.dropout import Dropout

STAGES = 3  # the hours are halved between them
USUAL_LOGIT = -1.0  # of an urgent hour, as often as training shows those
NEVER_LOGIT = -20.0


class Ghost(nn.Module):
    """A primary convolution, plus a cheap one of its output that mixes no channels."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.primary = nn.Conv1d(inputs, outputs, 3, padding=1)
        self.cheap = nn.Conv1d(outputs, outputs, 3, padding=1, groups=outputs)

    def forward(self, series: Tensor) -> Tensor:
        primary = self.primary(series)
        return functional.relu(primary + self.cheap(primary))


class LinkedEncoder(nn.Module):
    """Each stage's output skips the stages after it, and is added to the last one's."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.stages = nn.ModuleList(Ghost(width if place else SERIES, width) for place in range(STAGES))

    def forward(self, series: Tensor) -> Tensor:
        series = self.stages[0](series)
        links: Tensor = series
        for stage in self.stages[1:]:
            series = stage(functional.avg_pool1d(series, 2))
            links = functional.avg_pool1d(links, 2) + series
        return links


def _plain_encoder(width: int) -> nn.Module:
    layers: list[nn.Module] = []
    for place in range(STAGES):
        layers += [nn.AvgPool1d(2)] * bool(place) + [
            nn.Conv1d(width if place else SERIES, width, 3, padding=1),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers)


class Urgency(nn.Module):
    """The encoded series joins the context in the dense layers. The loss and the task apply the softmax."""

    def __init__(
        self, encoder: nn.Module, inputs: int, outputs: int, width: int, hidden: int, dropout: float
    ) -> None:
        super().__init__()
        self.encoder = encoder
        joined = width * HOURS // 2 ** (STAGES - 1) + inputs - SERIES * HOURS
        self.dense = nn.Sequential(
            Dropout(dropout),
            nn.Linear(joined, hidden),
            nn.ReLU(),
            Dropout(dropout),
            nn.Linear(hidden, outputs),
        )

    def forward(self, rows: Tensor) -> Tensor:
        encoded = self.encoder(rows[:, : SERIES * HOURS].reshape(-1, SERIES, HOURS))
        logits: Tensor = self.dense(torch.cat([encoded.flatten(1), rows[:, SERIES * HOURS :]], dim=1))
        return logits


class LinearRisk(nn.Module):
    """One weight for each input of the context, as noise would drown a larger network. It tells only urgent hours."""

    def __init__(self, inputs: int, outputs: int, **sizes: float) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs - SERIES * HOURS, 1)
        nn.init.zeros_(self.linear.weight)
        nn.init.constant_(self.linear.bias, USUAL_LOGIT)

    def forward(self, rows: Tensor) -> Tensor:
        urgent = self.linear(rows[:, SERIES * HOURS :])
        routine = torch.zeros_like(urgent)
        return torch.cat([routine, routine + NEVER_LOGIT, urgent], dim=1)


def ghost_elinet(inputs: int, outputs: int, width: int, hidden: int, dropout: float) -> nn.Module:
    return Urgency(LinkedEncoder(width), inputs, outputs, width, hidden, dropout)


def cnn(inputs: int, outputs: int, width: int, hidden: int, dropout: float) -> nn.Module:
    """It makes up for the cheap convolutions' parameters in its dense layer."""
    each_unit = width * HOURS // 2 ** (STAGES - 1) + inputs - SERIES * HOURS + 1 + outputs
    return Urgency(
        _plain_encoder(width), inputs, outputs, width, hidden + round(STAGES * 4 * width / each_unit), dropout
    )


NETWORKS = {"ghost-elinet": ghost_elinet, "cnn": cnn, "linear": LinearRisk}
