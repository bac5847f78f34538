"""The paper's recipe as a plain PyTorch loop: the baseline for speed, and the tests' reference."""

from collections.abc import Iterable

import torch
from torch.nn import functional

from mibes.learning.settings import Settings
from mibes.tasks.status.networks import NETWORKS


class PlainEncoder(torch.nn.TransformerEncoderLayer):
    """torch's own layer, given each row as a sequence of one token."""

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return super().forward(rows.unsqueeze(1)).squeeze(1)


def network(name: str) -> torch.nn.Module:
    """From torch's own layers alone."""
    layers = NETWORKS[name](10, 1)
    for place, layer in enumerate(layers):
        if isinstance(layer, torch.nn.TransformerEncoderLayer):
            layers[place] = PlainEncoder(64, 8, 256, 0.1, batch_first=True)
        elif isinstance(layer, torch.nn.Dropout):
            layers[place] = torch.nn.Dropout(layer.p)
    return layers


def focal_loss(logits: torch.Tensor, labels: torch.Tensor, settings: Settings) -> torch.Tensor:
    smoothing, weights = settings.label_smoothing, torch.ones(len(labels))
    if logits.shape[1] == 1:
        targets = labels * (1 - smoothing) + smoothing / 2
        surprise = functional.binary_cross_entropy_with_logits(logits[:, 0], targets, reduction="none")
        weights = torch.where(labels == 1, settings.focal_alpha, 1 - settings.focal_alpha)
    else:
        surprise = functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)
    return (weights * (1 - torch.exp(-surprise)) ** settings.focal_gamma * surprise).mean()


def train(
    model: torch.nn.Module, loader: Iterable[list[torch.Tensor]], settings: Settings, proximal_mu: float
) -> None:
    model.train()
    start = [parameter.detach().clone() for parameter in model.parameters()]
    optimiser = torch.optim.Adam(model.parameters(), lr=settings.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.epochs)
    for _ in range(settings.epochs):
        for inputs, labels in loader:
            optimiser.zero_grad()
            loss = focal_loss(model(inputs), labels, settings)
            if proximal_mu:
                pairs = zip(model.parameters(), start, strict=True)
                loss = loss + proximal_mu / 2 * sum((now - then).square().sum() for now, then in pairs)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), settings.clip_norm)
            optimiser.step()
        schedule.step()
