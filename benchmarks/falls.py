"""Falls on people never seen, in five folds by person, and from one set of staged falls to the other.

Usage: python benchmarks/falls.py FALLS, a folder with wrist and daily-wear.
"""

import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from common import finish, target

from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.tasks.fall.dataset import as_dataset
from mibes.tasks.fall.files import read_trials
from mibes.tasks.fall.motion import Trial
from mibes_lab.federation import baselines as methods
from mibes_lab.federation.workers import cores, worker_pool
from mibes_lab.study.folds import thinned

FOLDS = 5
WEAR = "sphere"
task = get_task("fall")


@cache
def trials(folder: Path) -> list[Trial]:
    return read_trials([folder / "wrist", folder / "daily-wear"])


def examples_of(chosen: list[Trial]) -> tuple[Examples, Plan[Any], list[str]]:
    dataset = as_dataset(chosen, simulated=False)
    plan = Plan("fall", dataset.layout, make_settings("fall", {}), hold_out=())
    return task.examples(dataset.whole, plan), plan, dataset.groups


def tallies(rest: Examples, test: Examples, plan: Plan[Any], method: str) -> np.ndarray:
    """On the staged trials, and on daily wear, with one model and one threshold."""
    training, worn = rest.select(task.divide(rest, plan).usable), np.char.startswith(test.group, WEAR)
    if method == "rule":
        return np.array([task.scoring.tally(test.select(rows), None, plan) for rows in (~worn, worn)])
    shares = methods.natural_shares(training, plan)
    if method == "a zone alone":
        logits = methods.local_logits(shares, test, plan)
    elif method == "pooled":
        logits = methods.pooled_logits(training, test, plan, len(shares))
    else:
        plan = plan.with_settings(beta=0.0) if method == "without severity" else plan
        logits = methods.logits_of(methods.run_on_shares(lambda _: shares, plan), test)
    return np.array([task.scoring.tally(test.select(rows), logits[rows], plan) for rows in (~worn, worn)])


def fold(folder: Path, method: str, kept: float, number: int) -> np.ndarray:
    """The last fold is what `train` holds back."""
    examples, plan, people = examples_of(trials(folder))
    held = np.isin(examples.group, np.array_split(people, FOLDS)[number])
    rest = thinned(examples.select(~held), kept, np.random.default_rng(number))
    return tallies(rest, examples.select(held), plan, method)


def transfer(folder: Path, other: str) -> np.ndarray:
    rest, plan, _ = examples_of([t for t in trials(folder) if not t.name.startswith(other)])
    test, _, _ = examples_of([t for t in trials(folder) if t.name.startswith(other)])
    return tallies(rest, test, plan, "federated")


def show(name: str, tally: np.ndarray) -> dict[str, float]:
    staged, worn = (task.scoring.metrics(part, None) for part in tally)
    wear = (
        f", {worn['false_per_hour']:.2f} false an hour ({tally[1, 4]:.0f} in {tally[1, 5]:.1f} h)"
        if worn
        else ""
    )
    print(f"{name}: {staged['sensitivity']:.1%} / {staged['specificity']:.1%}{wear}", flush=True)
    return staged | {"false_per_hour": worn.get("false_per_hour")}


if __name__ == "__main__":
    folder, scores = Path(sys.argv[1]), {}
    with worker_pool(cores()) as pool:
        jobs = {
            (method, kept): [pool.submit(fold, folder, method, kept, number) for number in range(FOLDS)]
            for kept in (1.0, 0.1)
            for method in ("federated", "without severity", "a zone alone", "pooled", *["rule"] * (kept == 1))
        }
        crossed = {
            pair: pool.submit(transfer, folder, pair[1]) for pair in (("uma", "weda"), ("weda", "uma"))
        }
        for (method, kept), folds in jobs.items():
            scores[method, kept] = show(f"{method}, {kept:.0%} of falls", sum(job.result() for job in folds))
        show("federated, the last fold alone", jobs["federated", 1][-1].result())
        for (source, other), job in crossed.items():
            show(f"trained on {source} and daily wear, tested on {other}", job.result())
    ours = scores["federated", 1]
    target("Sensitivity, %", 100 * ours["sensitivity"], at_least=93)
    target("Specificity, %", 100 * ours["specificity"], at_least=97)
    target("False alarms an hour of daily wear", ours["false_per_hour"], at_most=1)
    lead = scores["federated", 0.1]["sensitivity"] - scores["a zone alone", 0.1]["sensitivity"]
    target("Points of sensitivity over a zone alone, with rare falls", 100 * lead, at_least=15)
    finish()
