"""A trial, or a clip that staff gave a verdict on, reduced to its impacts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mibes.core.errors import MibesError
from mibes.core.layout import MAX_NODES, Layout
from mibes.learning.examples import TRAINING, UNASSIGNED, UNLABELLED, VALIDATION, Examples
from mibes.learning.splits import stable_hash
from mibes.learning.task import Dataset
from mibes.tasks.fall import impacts
from mibes.tasks.fall.motion import Samples, Trial, TrialLabel, strength_g

SPREAD_ZONES = 9
LONG_S = 300.0  # from this length, an episode is daily wear and not a staged trial
ROW = np.dtype(
    [
        ("window", np.float32, (impacts.CHANNELS, len(impacts.SLOTS_S))),
        ("time_s", np.float64),
        ("peak_g", np.float32),  # 0 in the row that every episode opens with, so that a calm one counts too
        ("length_s", np.float32),
        ("fall", bool),
    ]
)


@dataclass(frozen=True)
class Episode:
    rows: np.ndarray[tuple[int], np.dtype[np.void]]
    person: str = ""
    labelled: bool = False
    node: str = ""
    part: int = UNASSIGNED

    @classmethod
    def of(cls, samples: Samples, label: TrialLabel | None, found: Sequence[int] | None = None) -> "Episode":
        at = impacts.find(samples) if found is None else np.array(found, np.int64)
        rows = np.zeros(1 + len(at), ROW)
        rows["length_s"], rows["fall"] = np.ptp(samples[:, 0]), bool(label and label.fall)
        rows["time_s"][1:], rows["peak_g"][1:] = samples[at, 0], strength_g(samples[at])
        for row, time_s in enumerate(samples[at, 0], start=1):
            rows["window"][row] = impacts.window(impacts.clip(samples, time_s))
        return cls(rows, label.person, True, label.zone) if label else cls(rows)


def as_examples(episodes: Sequence[Episode], layout: Layout) -> Examples:
    """Each episode is one run. Of a fall's impacts only the strongest is taught, as the others may be anything."""
    nodes = {node: place for place, node in enumerate(layout.nodes)}
    parts = []
    for episode in episodes:
        rows, count = episode.rows, len(episode.rows)
        taught = rows["peak_g"] > 0
        if rows["fall"][0]:
            taught &= np.arange(count) == rows["peak_g"].argmax()
        parts.append(
            Examples(
                source=np.concatenate([rows, rows[:1]]),  # the row that is not indexed ends the run
                index=np.arange(count),
                label=np.where(episode.labelled, rows["fall"], UNLABELLED),
                trainable=taught & episode.labelled,
                severe=rows["fall"],
                group=np.full(count, episode.person),
                node=np.full(count, nodes.get(episode.node, 0)),
                part=np.full(count, episode.part, np.int8),
            )
        )
    return Examples.join(parts, np.zeros(0, ROW))


def as_dataset(trials: Sequence[Trial], *, simulated: bool) -> Dataset[list[Episode]]:
    episodes = [Episode.of(trial.samples, trial.label) for trial in trials]
    if len({bool(episode.node) for episode in episodes}) > 1:
        raise MibesError("Some trials name a zone and some do not. Give every trial a zone, or none.")
    kinds = _kinds(episodes)
    validating = {person for people in kinds for person in people[2::4]}
    dealt = [person for people in kinds for person in people]
    zones = max(1, min(SPREAD_ZONES, len(dealt) // 3))
    homes = {person: f"Zone_{place % zones + 1}" for place, person in enumerate(dealt)}
    episodes = [
        replace(e, node=e.node or homes[e.person], part=VALIDATION if e.person in validating else TRAINING)
        for e in episodes
    ]
    layout = Layout(bare_nodes=tuple(sorted({episode.node for episode in episodes})))
    if len(layout.nodes) > MAX_NODES:
        raise MibesError(f"The trials name {len(layout.nodes)} zones, and there may be up to {MAX_NODES}.")
    # Interleaved, so that the last fifth, which `train` holds back, has its share of each kind.
    order = {person: (place + 1) / len(people) for people in kinds for place, person in enumerate(people)}
    by_node = {node: [episode for episode in episodes if episode.node == node] for node in layout.nodes}
    return Dataset(
        layout,
        episodes,
        by_node,
        sorted(dealt, key=lambda person: (order[person], -dealt.index(person))),
        simulated,
    )


def _kinds(episodes: Sequence[Episode]) -> list[list[str]]:
    """People who fell, those with daily wear, and the rest, each in an order that says nothing about them."""
    kind: defaultdict[str, int] = defaultdict(lambda: 2)
    for episode in episodes:
        first = episode.rows[0]
        kind[episode.person] = min(
            kind[episode.person], 0 if first["fall"] else 1 if first["length_s"] >= LONG_S else 2
        )
    return [
        sorted((person for person in kind if kind[person] == wanted), key=stable_hash) for wanted in range(3)
    ]
