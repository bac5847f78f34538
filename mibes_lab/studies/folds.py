"""Divide examples into folds, and a fold's training part among clients."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import KFold, StratifiedKFold

from mibes.core.layout import Layout, zone_of
from mibes.learning.examples import TEST, Examples
from mibes.learning.lookup import get_task
from mibes.learning.plan import Plan
from mibes.learning.splits import stable_hash
from mibes_lab.federation.baselines import natural_shares

FOLDS = 5
BLOCKS = 10  # in a fold, where rows are the unit
UNITS = {"stratified": "random blocks of rows", "zone": "zones", "chronological": "stretches of time"}


class Fold(NamedTuple):
    test: NDArray[np.bool_]
    units: NDArray[Any]  # for each test row, what it is resampled with


def folds(examples: Examples, split: str, layout: Layout, seed: int, most: int) -> list[Fold]:
    """Only those with something to learn from and something to score."""
    rows, count = np.arange(len(examples)), min(FOLDS, most)
    if split == "stratified":
        splitter = (
            StratifiedKFold if np.unique(examples.label, return_counts=True)[1].min() >= count else KFold
        )
        tests = [
            np.isin(rows, test)
            for _, test in splitter(count, shuffle=True, random_state=seed).split(rows, examples.label)
        ]
        units = np.random.default_rng(seed).integers(BLOCKS, size=len(rows))
    elif split == "chronological":
        tests, units = [rows >= 0.7 * len(rows)], (rows * BLOCKS / 0.3 // len(rows)).astype(np.int64)
    else:
        zones = np.array([layout.zones.index(zone_of(node)) for node in layout.nodes])
        units = zones[examples.node] if split == "zone" else np.unique(examples.group, return_inverse=True)[1]
        names = np.unique(units)
        parts = np.array_split(
            names if len(names) <= most else np.random.default_rng(seed).permutation(names),
            len(names) if len(names) <= most else count,
        )
        given = split == "group" and (examples.part == TEST).any()
        tests = [examples.part == TEST] if given else [np.isin(units, part) for part in parts]
    return [
        Fold(test, units[test])
        for test in tests
        if examples.trainable[test].any() and examples.trainable[~test].any()
    ]


def thinned(examples: Examples, share: float, rng: np.random.Generator) -> Examples:
    """With only this share of the runs that hold severe examples."""
    events = [run for run in examples.runs() if examples.severe[run].any()]
    kept = np.ones(len(examples), bool)
    for place in rng.permutation(len(events))[round(share * len(events)) :]:
        kept[events[place]] = False
    return examples.select(kept)


def first_groups(examples: Examples, count: int, plan: Plan[Any]) -> Examples:
    """With only this many training groups at each node, in an order that says nothing about them."""
    is_training = get_task(plan.task).divide(examples, plan).training
    is_kept = ~is_training
    for node in np.unique(examples.node):
        groups = np.unique(examples.group[is_training & (examples.node == node)]).tolist()
        is_kept |= np.isin(examples.group, sorted(groups, key=stable_hash)[:count])
    return examples.select(is_kept)


def deal(
    training: Examples, partition: str, alpha: float, plan: Plan[Any], fold: int, number: int
) -> dict[str, Examples]:
    """Each client's examples in round `number`. A client has at least one of each class, if there are enough."""
    if partition == "natural":
        return natural_shares(training, plan)
    names = [f"Z{zone}.{node}" for zone in "123" for node in ("abc" if partition.endswith("-9") else "a")]
    rng = np.random.default_rng([plan.settings.seed, fold, number if partition.startswith("redrawn") else 0])
    owners = np.empty(len(training), np.int64)
    validation = get_task(plan.task).divide(training, plan).validation
    owners[validation] = np.unique(training.group[validation], return_inverse=True)[1] % len(names)
    for label in np.unique(training.label[~validation]):
        rows = rng.permutation(np.flatnonzero((training.label == label) & ~validation))
        owners[rows] = rng.choice(len(names), len(rows), p=rng.dirichlet(np.full(len(names), alpha)))
        owners[rows[: len(names)]] = np.arange(len(names))[: len(rows)]
    return {name: training.select(owners == place) for place, name in enumerate(names)}
