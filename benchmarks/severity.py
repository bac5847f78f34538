"""Does severity weighting help? Three forms, on falls and vitals, as severe events get rarer and gather in one zone.

Everything is scored on validation people, by AUROC, which needs no threshold. Test people take no part.
Usage: python benchmarks/severity.py DATA OUT
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats
from sklearn.metrics import roc_auc_score

from mibes.learning.examples import TEST, TRAINING, VALIDATION, Examples
from mibes.learning.lookup import get_task, make_settings, read_dataset
from mibes.learning.plan import Plan
from mibes_lab.federation import baselines
from mibes_lab.federation.workers import cores, worker_pool
from mibes_lab.reports import charts
from mibes_lab.studies.statistics import holm

SEEDS = range(5)
FORMS = {
    "size": {"beta": 0.0},
    "as printed, with equal zones": {"equal_zones": True},
    "as printed, at both levels": {},
    "normalised": {"normalised_severity": True},
}
FALL_SETS = ("wrist", "wrist-2g", "daily-wear")
SOURCES = {"fall": [f"falls/{name}" for name in FALL_SETS], "vitals": ["vitals/cinc2019"]}
SHORTER = {"fall": {"rounds": 8, "steps": 15}, "vitals": {"rounds": 8, "steps": 20}}


class Scarcity(NamedTuple):
    share: float  # of the severe events that are kept
    is_gathered: bool  # all are moved into one zone

    def __str__(self) -> str:
        return f"{self.share:.0%}, {'one zone' if self.is_gathered else 'spread'}"


SCARCITIES = (Scarcity(1, False), Scarcity(0.1, False), Scarcity(0.1, True), Scarcity(0.02, True))


def made_scarce(training: Examples, scarcity: Scarcity, seed: int) -> Examples:
    """An event is a staged fall, or the stay of a patient with sepsis. Each seed gathers them in another zone."""
    events = [run for run in training.runs() if training.severe[run].any()]
    order = np.random.default_rng(seed).permutation(len(events))
    is_kept = np.ones(len(training), bool)
    node = training.node.copy()
    home = np.unique(node)[seed % len(np.unique(node))]
    for rank, place in enumerate(order):
        is_kept[events[place]] = rank < scarcity.share * len(events)
        if scarcity.is_gathered:
            node[events[place]] = home
    return replace(training, node=node).select(is_kept)


def divided(name: str, data: Path) -> tuple[Plan[Any], Examples, Examples]:
    """For falls, the people whom `train` would test on are left out, and a third of the others validate."""
    settings = make_settings(name, {})
    dataset = read_dataset(name, [data / source for source in SOURCES[name]], settings)
    plan = dataset.plan(name, settings, ())
    examples = get_task(name).examples(dataset.whole, plan)
    if not dataset.presplit:
        others = dataset.groups[: -round(len(dataset.groups) / 5)]
        sides = [~np.isin(examples.group, others), np.isin(examples.group, others[::3])]
        examples = replace(examples, part=np.select(sides, [TEST, VALIDATION], TRAINING).astype(np.int8))
    return plan, examples.select(examples.part == TRAINING), examples.select(examples.part == VALIDATION)


def scores_of(name: str, data: Path, seed: int) -> list[dict[str, Any]]:
    plan, training, validation = divided(name, data)
    rows = []
    for scarcity, (form, changes) in product(SCARCITIES, FORMS.items()):
        own_plan = replace(plan, settings=make_settings(name, SHORTER[name] | changes | {"seed": seed}))
        shares = baselines.natural_shares(made_scarce(training, scarcity, seed), own_plan)
        state = baselines.run_on_shares(lambda _, shares=shares: shares, own_plan)
        logits = baselines.logits_of(state, validation)
        truth, _, scores = get_task(name).scoring.decisions(validation, logits, state.plan)
        auroc = roc_auc_score(truth, scores)
        rows.append({"task": name, "events": str(scarcity), "form": form, "seed": seed, "auroc": auroc})
    return rows


def against_size(scores: pd.DataFrame) -> pd.DataFrame:
    """Paired by seed, with Holm's correction over the whole table."""
    wide = scores.pivot_table("auroc", ["task", "events", "seed"], "form", sort=False)
    gains = wide.drop(columns="size").sub(wide["size"], axis=0).melt(ignore_index=False, value_name="gain")
    table = gains.groupby(["task", "events", "form"], sort=False)["gain"].agg(
        gain="mean", sd="std", p=lambda gain: stats.ttest_1samp(gain, 0).pvalue
    )
    return table.assign(holm_p=pd.Series(holm(table["p"].fillna(1).to_dict()))).sort_index(
        level=0, sort_remaining=False
    )


def draw(scores: pd.DataFrame, out: Path) -> None:
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    chart = charts.Chart(figure)
    chart.axes.remove()
    for axes, (name, own) in zip(figure.subplots(1, 2), scores.groupby("task"), strict=True):
        for place, form in enumerate(FORMS):
            points = own[own["form"] == form].groupby("events", sort=False)["auroc"].agg(["mean", "std"])
            across = np.arange(len(points)) + 0.1 * place - 0.15
            axes.errorbar(
                across, points["mean"], points["std"], fmt="o", label=form, color=charts.COLOURS[place]
            )
        axes.set_xticks(range(len(points)), points.index.str.replace(", ", "\n"))
        axes.set(title=name, xlabel="Severe events kept", ylabel="Validation AUROC")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    chart.save(out, "severity")


def main(data: Path, out: Path) -> None:
    with worker_pool(cores()) as pool:
        jobs = [pool.submit(scores_of, name, data, seed) for name in SOURCES for seed in SEEDS]
        scores = pd.DataFrame([row for job in jobs for row in job.result()])
    out.mkdir(exist_ok=True)
    scores.to_csv(out / "severity.csv", index=False)
    print(scores.pivot_table("auroc", ["task", "events"], "form", sort=False).round(3).to_string())
    print(against_size(scores).round(4).to_string())
    draw(scores, out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
