"""An arm's trials, scored over all its folds and seeds."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.learning.examples import Examples
from mibes.learning.lookup import get_task
from mibes.learning.scoring import Decisions, Tally
from mibes_lab.studies.membership import Attack, attack
from mibes_lab.studies.trials import StudyData

RESAMPLES = 1000
MOST_UNITS = 200  # beyond this, units are resampled in bundles

Arrays = Mapping[str, NDArray[Any]]
Metrics = dict[str, float]
Interval = tuple[float, float]


class Outcome:
    """Its figures are means over the seeds. Curves, confusions and the privacy audit are of the first seed."""

    def __init__(self, setting: StudyData, by_seed: Sequence[Sequence[Arrays]]) -> None:
        """For each seed, a trial's arrays for each fold. The rule's are empty."""
        self.plan = setting.plan
        self.task = get_task(setting.plan.task)
        self._by_seed = by_seed
        self._tests = [setting.examples.select(fold.test) for fold in setting.folds]
        most_bundles = MOST_UNITS // len(setting.folds)
        bundles = [np.unique(fold.units, return_inverse=True)[1] % most_bundles for fold in setting.folds]
        tallies = [list(map(self._unit_tallies, self._tests, bundles, trials)) for trials in by_seed]
        # Each of these two has a row of tallies for each seed.
        self.units = np.array([np.concatenate(folds) for folds in tallies])
        self.folds = np.array([[units.sum(axis=0) for units in folds] for folds in tallies])
        self.by_seed = [self.metrics_of(tally) for tally in self.units.sum(axis=1)]
        self.metrics = mean_of(self.by_seed)
        self.confusion = self.task.scoring.confusion(self.units[0].sum(axis=0), self.plan)

    def _unit_tallies(self, test: Examples, bundles: NDArray[np.int64], trial: Arrays) -> NDArray[np.float64]:
        members = (bundles == bundle for bundle in np.unique(bundles))
        tally = self.task.scoring.tally
        return np.array(
            [
                tally(test.select(rows), trial["logits"][rows] if trial else None, self.plan)
                for rows in members
            ]
        )

    def metrics_of(self, tally: Tally) -> Metrics:
        return self.task.scoring.metrics(tally, self.plan)

    def scores(self, tallies: NDArray[np.float64]) -> NDArray[np.float64]:
        """The metric that is compared, for each tally in an array of them."""
        return np.apply_along_axis(self._score, -1, tallies)

    def _score(self, tally: Tally) -> float:
        return self.metrics_of(tally).get(self.task.scoring.compared, math.nan)

    @property
    def spreads(self) -> Metrics:
        """Standard deviations over the seeds."""
        if len(self.by_seed) < 2:
            return {}
        return {name: float(np.std([each[name] for each in self.by_seed], ddof=1)) for name in self.metrics}

    @cached_property
    def unit_scores(self) -> NDArray[np.float64]:
        return self.scores(self.units)

    @cached_property
    def resampled(self) -> NDArray[np.float64]:
        """The score in each bootstrap resample of the units. All arms draw the same ones, so that they pair up."""
        count = self.units.shape[1]
        if count < 2:
            return np.zeros(0)
        rng = np.random.default_rng(self.plan.settings.seed)
        draws = rng.multinomial(count, np.full(count, 1 / count), RESAMPLES).astype(np.float64)
        return np.asarray(np.mean([self.scores(draws @ units) for units in self.units], axis=0))

    @property
    def interval(self) -> Interval | None:
        return middle_95(self.resampled)

    @cached_property
    def verdicts(self) -> Decisions:
        parts = [
            self.task.scoring.decisions(test, trial.get("logits"), self.plan)
            for test, trial in zip(self._tests, self._by_seed[0], strict=True)
        ]
        truth, answer, scores = zip(*parts, strict=True)
        all_scores = None if scores[0] is None else np.concatenate(scores)
        return Decisions(np.concatenate(truth), np.concatenate(answer), all_scores)

    @cached_property
    def attack(self) -> Attack | None:
        return attack(self._by_seed[0]) if "suspects" in self._by_seed[0][0] else None

    @cached_property
    def by_round(self) -> dict[int, list[Metrics]]:
        """For each round, each seed's scores."""
        tallies = np.sum(
            [[trial.get("by_round", []) for trial in trials] for trials in self._by_seed], axis=1
        )
        rounds = tallies.swapaxes(0, 1)
        return {number: list(map(self.metrics_of, seeds)) for number, seeds in enumerate(rounds, start=1)}

    @property
    def megabytes(self) -> list[float] | None:
        """Down and up, in a round, over all clients."""
        traffic = [trial["traffic"] / 1e6 for trial in self._by_seed[0] if "traffic" in trial]
        return np.mean(traffic, axis=0).tolist() if traffic else None


def mean_of(by_seed: Sequence[Metrics]) -> Metrics:
    """Of each metric that every seed has."""
    shared = [name for name in by_seed[0] if all(name in each for each in by_seed)]
    return {name: float(np.mean([each[name] for each in by_seed])) for name in shared}


def middle_95(resampled: NDArray[np.float64]) -> Interval | None:
    defined = resampled[np.isfinite(resampled)]
    return (float(np.percentile(defined, 2.5)), float(np.percentile(defined, 97.5))) if len(defined) else None
