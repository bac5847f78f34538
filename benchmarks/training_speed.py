"""Local training, and a study of the paper's five configurations, beside a plain PyTorch loop."""

import copy
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rigs import plain_training
from rigs.common import finish, target
from sklearn.model_selection import StratifiedKFold
from torch.utils.data import DataLoader, TensorDataset

from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.scaling import moments, scale_of
from mibes.tasks.radio.simulation.walks import write_paper_log
from mibes.training.local_round import train_locally
from mibes.training.network import Network
from mibes_lab.studies.design import PAPERS_FIVE, Design
from mibes_lab.studies.run import run_study
from strategies.rules import shares_of, strategy_of
from strategies.weighting import Counts

RECIPE = {"inputs": "paper", "epochs": 12, "rounds": 4}
task = get_task("status")


def timed(job: Callable[[], object]) -> float:
    started_s = time.perf_counter()
    job()
    return time.perf_counter() - started_s


def loader(examples: Examples, plan: Plan[Any]) -> DataLoader[Any]:
    rows = TensorDataset(torch.from_numpy(task.inputs(examples, plan)), torch.from_numpy(examples.label))
    return DataLoader(rows, plan.settings.batch, shuffle=True)


def local(examples: Examples, plan: Plan[Any]) -> tuple[float, float]:
    """The better of three times, each way."""
    model = plain_training.network(plan.settings.network)
    network = Network(plan)
    rng = np.random.default_rng(0)
    options = {"server_round": 1, "proximal_mu": 0.001, "centre": network.weights, "rng": rng}
    return (
        min(
            timed(lambda: plain_training.train(model, loader(examples, plan), plan.settings, 0.001))
            for _ in range(3)
        ),
        min(timed(lambda: train_locally(network, examples, plan, **options)) for _ in range(3)),
    )


def plain_study(examples: Examples, plan: Plan[Any]) -> None:
    for training, test in StratifiedKFold(5, shuffle=True, random_state=42).split(
        examples.label, examples.label
    ):
        zones = [examples.select(training[examples.node[training] == zone]) for zone in range(3)]
        counts = [Counts(str(place), len(zone), int(zone.severe.sum())) for place, zone in enumerate(zones)]
        for changes in PAPERS_FIVE.values():
            settings = make_settings("status", RECIPE | changes)
            strategy = strategy_of(settings)
            proximal_mu = settings.proximal_mu if strategy.proximal else 0
            model = plain_training.network(settings.network)
            for _ in range(settings.rounds):
                copies = [copy.deepcopy(model) for _ in zones]
                for own, zone in zip(copies, zones, strict=True):
                    plain_training.train(own, loader(zone, plan), settings, proximal_mu)
                shares = list(zip(shares_of(strategy, counts).tolist(), copies, strict=True))
                model.load_state_dict(
                    {key: sum(w * own.state_dict()[key] for w, own in shares) for key in model.state_dict()}
                )
                with torch.no_grad():
                    model.eval()(torch.from_numpy(task.inputs(examples.select(test), plan)))


def main(folder: Path) -> None:
    write_paper_log(folder / "log.csv", seed=42, rows=4000)
    dataset = task.read([folder / "log.csv"])
    plan = Plan("status", dataset.layout, make_settings("status", RECIPE))
    examples = task.examples(dataset.whole, plan)
    plan = replace(plan, scale=scale_of(moments(examples.source[:, :4])))
    for network, times in (("mlp", 1.8), ("transformer", 2.5)):
        plain_s, fast_s = local(examples, plan.with_settings(network=network, epochs=6))
        target(
            f"{network}, {fast_s:.2f} s against {plain_s:.2f} s on one thread",
            plain_s / fast_s,
            at_least=times,
        )
    design = Design(
        "status",
        (folder / "log.csv",),
        RECIPE,
        split="stratified",
        sections=("comparison",),
        methods=tuple(PAPERS_FIVE),
    )
    fast_s, plain_s = (
        timed(lambda: run_study(design, folder / "out")),
        timed(lambda: plain_study(examples, plan)),
    )
    target(
        f"The study, {fast_s:.0f} s with its baselines and report, against {plain_s:.0f} s",
        plain_s / fast_s,
        at_least=2,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as made:
        main(Path(made))
    finish()
