"""Falls on people who were not trained on, in five folds. `free-living` is one person, so its hours are dealt instead.

Usage: python benchmarks/falls.py FALLS [METHOD ...], where FALLS holds the five sets.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rigs.common import finish, target
from rigs.fall_endings import lying_still, struggling
from scipy.stats import beta, chi2

from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task, make_settings
from mibes.learning.plan import Plan
from mibes.learning.splits import stable_hash
from mibes.tasks.fall.dataset import Episode, as_dataset, as_examples
from mibes.tasks.fall.files import read_trials
from mibes.tasks.fall.motion import Trial
from mibes.tasks.fall.scoring import Counts
from mibes_lab.federation import baselines as methods
from mibes_lab.federation.workers import cores, worker_pool

FOLDS = 5
STAGED = ("wrist", "wrist-2g")
WORN = ("daily-wear", "free-living", "chores-2g")
ENDINGS = {"as recorded": lambda samples, _: samples, "lying still": lying_still, "struggling": struggling}
METHODS = ("federated", "pooled", "a zone alone", "rule")

task = get_task("fall")
Folded = list[tuple[str, int, Trial]]
Part = tuple[str, str]  # a set, and how its falls end


def folded(folder: Path) -> Folded:
    """Each trial with its set and its fold. Those who fell are spread evenly."""
    found = []
    for name in (*STAGED, *WORN):
        trials = read_trials([folder / name])
        unit_of = (lambda trial: trial.name) if name == "free-living" else (lambda trial: trial.label.person)
        fallers = {unit_of(trial) for trial in trials if trial.label.fall}
        units = sorted(
            set(map(unit_of, trials)), key=lambda unit: (unit in fallers, unit[:3], stable_hash(unit))
        )
        found += [(name, units.index(unit_of(trial)) % FOLDS, trial) for trial in trials]
    return found


def test_examples(trials: Folded, fold: int, plan: Plan[Any]) -> tuple[Examples, list[Part]]:
    """Each example's node is the position of its part."""
    rng = np.random.default_rng(fold)
    episodes = defaultdict(list)
    for name, own_fold, trial in trials:
        if own_fold == fold:
            for ending in ENDINGS if trial.label.fall else ["as recorded"]:
                episodes[name, ending].append(Episode.of(ENDINGS[ending](trial.samples, rng), trial.label))
    parts = [as_examples(own, plan.layout) for own in episodes.values()]
    marked = [replace(part, node=np.full(len(part), place)) for place, part in enumerate(parts)]
    return Examples.join(marked, parts[0].source[:0]), list(episodes)


def score_fold(folder: Path, method: str, fold: int, changes: dict[str, Any]) -> dict[Part, np.ndarray]:
    trials = folded(folder)
    dataset = as_dataset([trial for _, own, trial in trials if own != fold], simulated=False)
    plan = Plan("fall", dataset.layout, make_settings("fall", changes), hold_out=())
    training = task.examples(dataset.whole, plan)
    shares = methods.natural_shares(training, plan)
    test, parts = test_examples(trials, fold, plan)
    if method == "rule":
        logits = None
    elif method == "a zone alone":
        own = dict([sorted(shares.items())[fold]])
        logits = methods.logits_of(methods.run_on_shares(lambda _: own, plan.alone()), test)
    elif method == "pooled":
        logits = methods.pooled_logits(training, test, plan, len(shares))
    else:
        logits = methods.logits_of(methods.run_on_shares(lambda _: shares, plan), test)
    tallies = {}
    for place, part in enumerate(parts):
        rows = test.node == place
        tallies[part] = task.scoring.tally(test.select(rows), None if logits is None else logits[rows], plan)
    return tallies


def share_words(part: float, whole: float) -> str:
    """With the Clopper-Pearson interval."""
    low, high = beta.ppf(0.025, part, whole - part + 1), beta.ppf(0.975, part + 1, whole - part)
    return f"{part / whole:.1%} ({np.nan_to_num(low):.0%} to {np.nan_to_num(high, nan=1):.0%})"


def rate_words(count: float, hours: float) -> str:
    """With the exact Poisson interval."""
    low, high = np.nan_to_num(chi2.ppf([0.025, 0.975], [2 * count, 2 * count + 2])) * 12 / hours
    return f"{count:.0f} in {hours:.1f} h, or {24 * count / hours:.1f} a day ({low:.1f} to {high:.1f})"


def show(title: str, folds: list[dict[Part, np.ndarray]]) -> dict[Part, Counts]:
    totals = {part: Counts(*sum(fold[part] for fold in folds)) for part in folds[0]}
    print(title)
    for (name, ending), counts in totals.items():
        if falls := counts.caught + counts.missed:
            print(f"  {name}, {ending}: {share_words(counts.caught, falls)} of {falls:.0f} falls alarm")
        if ending == "as recorded" and name in STAGED:
            print(
                f"  {name}: {counts.disturbed:.0f} of {counts.quiet + counts.disturbed:.0f} other trials alarm"
            )
        if name in WORN:
            notes = (
                f"; notes: {rate_words(counts.wear_notes, counts.wear_hours)}" if counts.wear_hours else ""
            )
            print(f"  {name}, alarms: {rate_words(counts.false_alarms, counts.hours)}{notes}", flush=True)
    return totals


def main(folder: Path, chosen: list[str]) -> None:
    with worker_pool(cores()) as pool:
        jobs = {
            method: [pool.submit(score_fold, folder, method, fold, {}) for fold in range(FOLDS)]
            for method in chosen
        }
        totals = {method: show(method, [job.result() for job in folds]) for method, folds in jobs.items()}
        show("federated, the last fold alone", [jobs["federated"][-1].result()])
    ours = totals["federated"]
    for name, least in zip(STAGED, (93, 90), strict=True):
        for ending in ENDINGS:
            counts = ours[name, ending]
            target(
                f"{name}, {ending}, %", 100 * counts.caught / (counts.caught + counts.missed), at_least=least
            )
    worn = Counts(*np.sum([ours[name, "as recorded"] for name in WORN], axis=0))
    print(f"All wear: {rate_words(worn.false_alarms, worn.hours)}")
    target("Alarms in free-living", ours["free-living", "as recorded"].false_alarms, at_most=1)
    target("False alarms a day of wear", 24 * worn.false_alarms / worn.hours, at_most=2)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or list(METHODS))
    finish()
