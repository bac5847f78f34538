"""The Red Deer Algorithm (Fathollahi-Fard et al., 2020) in the unit cube. docs/tuning.md has the departures."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]  # a row for each
Costs = NDArray[np.float64]

LEAST_REACH = 0.02


@dataclass(frozen=True)
class Herd:
    size: int = 12
    male_share: float = 0.3
    commander_share: float = 0.7  # gamma: of the males
    own_share: float = 0.9  # alpha: of a commander's own harem, that he mates with
    other_share: float = 0.4  # beta: of another harem
    narrowing: float = 0.8  # each generation's steps, as a share of the last one's. As printed it is 1

    @property
    def males(self) -> int:
        return min(max(round(self.male_share * self.size), 2), self.size - 1)

    @property
    def commanders(self) -> int:
        return min(max(round(self.commander_share * self.males), 1), self.males - 1)


class Deer(NamedTuple):
    points: Points
    costs: Costs

    def take(self, rows: slice | NDArray[np.int64]) -> "Deer":
        return Deer(self.points[rows], self.costs[rows])

    def ranked(self) -> "Deer":
        return self.take(np.argsort(self.costs, kind="stable"))

    def joined(self, other: "Deer") -> "Deer":
        return Deer(np.vstack([self.points, other.points]), np.concatenate([self.costs, other.costs]))


class Batch(NamedTuple):
    """Points whose costs are needed, and do not depend on one another."""

    generation: int
    phase: str
    points: Points


def search(dimensions: int, rng: np.random.Generator, herd: Herd) -> Generator[Batch, Costs, None]:
    """Send each batch's costs back in. It never ends."""
    points = rng.random((herd.size, dimensions))
    deer = Deer(points, (yield Batch(0, "start", points)))
    for generation in count(1):
        deer, reach = deer.ranked(), max(herd.narrowing**generation, LEAST_REACH)
        males, hinds = deer.take(slice(herd.males)), deer.take(slice(herd.males, None))

        points = roar(males.points, reach, rng)
        males = better_of(males, Deer(points, (yield Batch(generation, "roar", points)))).ranked()
        commanders, stags = males.take(slice(herd.commanders)), males.take(slice(herd.commanders, None))

        rivals = stags.points[rng.integers(len(stags.points), size=herd.commanders)]
        points = fight(commanders.points, rivals, reach, rng)
        results = Deer(points, (yield Batch(generation, "fight", points)))
        # The best of the four leads. The stag cannot be it, as the commanders were just picked for their costs.
        for half in (slice(herd.commanders), slice(herd.commanders, None)):
            commanders = better_of(commanders, results.take(half))

        harems = np.split(
            rng.permutation(len(hinds.costs)), np.cumsum(harem_sizes(commanders.costs, len(hinds.costs)))[:-1]
        )
        points = mate(*pairs(commanders.points, stags.points, hinds.points, harems, rng, herd), reach, rng)
        calves = Deer(points, (yield Batch(generation, "mate", points)))

        deer = commanders.joined(stags).joined(roulette(hinds.joined(calves), len(hinds.costs), rng))


def _stride(shape: tuple[int, ...], reach: float, rng: np.random.Generator) -> Points:
    return np.where(rng.random(shape) < 0.5, -reach, reach) * rng.random(shape) * rng.random(shape)


def roar(males: Points, reach: float, rng: np.random.Generator) -> Points:
    return (males + _stride(males.shape, reach, rng)).clip(0, 1)


def fight(commanders: Points, stags: Points, reach: float, rng: np.random.Generator) -> Points:
    """Two points for each pair, on either side of its middle: all the first, and then all the second."""
    middle = (commanders + stags) / 2
    step = _stride(middle.shape, reach, rng)
    return np.vstack([middle + step, middle - step]).clip(0, 1)


def better_of(old: Deer, new: Deer) -> Deer:
    won = new.costs < old.costs
    return Deer(np.where(won[:, None], new.points, old.points), np.where(won, new.costs, old.costs))


def harem_sizes(costs: Costs, hinds: int) -> NDArray[np.int64]:
    """By each commander's lead over the worst one. If none leads, they share alike."""
    leads = costs.max() - costs
    power = leads / leads.sum() if leads.any() else np.full(len(costs), 1 / len(costs))
    return np.asarray(np.diff(np.rint(np.cumsum(power) * hinds), prepend=0), np.int64)


def pairs(
    commanders: Points,
    stags: Points,
    hinds: Points,
    harems: list[NDArray[np.int64]],
    rng: np.random.Generator,
    herd: Herd,
) -> tuple[Points, Points]:
    """Fathers and mothers: a commander in his own harem and in another, and a stag with the nearest hind."""
    couples = []
    for place, commander in enumerate(commanders):
        visits = [(harems[place], herd.own_share)]
        if others := harems[:place] + harems[place + 1 :]:
            visits.append((others[rng.integers(len(others))], herd.other_share))
        for harem, share in visits:
            couples += [
                (commander, hinds[hind]) for hind in rng.permutation(harem)[: round(share * len(harem))]
            ]
    couples += [(stag, hinds[np.linalg.norm(hinds - stag, axis=1).argmin()]) for stag in stags]
    return np.array([father for father, _ in couples]), np.array([mother for _, mother in couples])


def mate(fathers: Points, mothers: Points, reach: float, rng: np.random.Generator) -> Points:
    """As printed the step is only ever upwards, so here it is centred."""
    return np.asarray((fathers + mothers) / 2 + reach * (rng.random(fathers.shape) - 0.5)).clip(0, 1)


def roulette(deer: Deer, survivors: int, rng: np.random.Generator) -> Deer:
    """Chances go by rank, so that the scale of the costs does not matter."""
    chances = np.arange(len(deer.costs), 0, -1)
    return deer.ranked().take(rng.choice(len(chances), survivors, replace=False, p=chances / chances.sum()))


def minimise(costs_of: Callable[[Batch], Costs], dimensions: int, budget: int, seed: int, herd: Herd) -> Deer:
    """Exactly `budget` points in the order tried. A larger budget tries the same ones first."""
    herding, tried = (
        search(dimensions, np.random.default_rng(seed), herd),
        Deer(np.zeros((0, dimensions)), np.zeros(0)),
    )
    batch = next(herding)
    while (left := budget - len(tried.costs)) > 0:
        costs = costs_of(batch._replace(points=batch.points[:left]))
        if not np.isfinite(costs).all():
            raise ValueError("every cost must be a finite number")
        tried = tried.joined(Deer(batch.points[:left], costs))
        if left > len(costs):
            batch = herding.send(costs)
    return tried
