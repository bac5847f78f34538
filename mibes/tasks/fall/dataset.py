"""A trial, or a clip that staff gave a verdict on, reduced to its impacts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.core.layout import MAX_NODES, Layout
from mibes.learning.examples import TRAINING, UNASSIGNED, UNLABELLED, VALIDATION, Examples
from mibes.learning.splits import stable_hash
from mibes.learning.task import Dataset
from mibes.tasks.fall import aftermath, impacts
from mibes.tasks.fall.motion import Samples, Trial, TrialLabel, strength_g

SPREAD_ZONES = 9
LONG_S = 300.0  # from this length, an episode is daily wear and not a staged trial
MOST_TAUGHT = 8  # of a staged trial's impacts, or a few minutes of jogging would drown the rest
CALM_JERK_G = 0.15
ROW = np.dtype(
    [
        ("window", np.float32, (impacts.CHANNELS, len(impacts.SLOTS_S))),
        ("time_s", np.float64),
        ("peak_g", np.float32),  # 0 in the row that every episode opens with, so that a calm one counts too
        ("still_s", np.float32),  # the longest stillness that followed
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

    @property
    def is_wear(self) -> bool:
        return bool(self.rows["length_s"][0] >= LONG_S)

    @classmethod
    def of(cls, samples: Samples, label: TrialLabel | None, found: Sequence[int] | None = None) -> "Episode":
        at = impacts.find(samples) if found is None else np.array(found, np.int64)
        rows = np.zeros(1 + len(at), ROW)
        rows["length_s"] = np.ptp(samples[:, 0])
        rows["fall"] = bool(label and label.fall)
        rows["time_s"][1:] = samples[at, 0]
        rows["peak_g"][1:] = strength_g(samples[at])
        for row, time_s in enumerate(samples[at, 0], start=1):
            rows["window"][row] = impacts.window(impacts.clip(samples, time_s))
            rows["still_s"][row] = aftermath.still_s(samples, time_s)
        return cls(rows, label.person, True, label.zone) if label else cls(rows)


def as_examples(episodes: Sequence[Episode], layout: Layout) -> Examples:
    """Each episode is one run."""
    nodes = {node: place for place, node in enumerate(layout.nodes)}
    parts = []
    for episode in episodes:
        rows = episode.rows
        count = len(rows)
        parts.append(
            Examples(
                source=np.concatenate([rows, rows[:1]]),  # the row that is not indexed ends the run
                index=np.arange(count),
                label=np.where(episode.labelled, rows["fall"], UNLABELLED),
                trainable=_taught(rows) & episode.labelled,
                severe=rows["fall"],
                group=np.full(count, episode.person),
                node=np.full(count, nodes.get(episode.node, 0)),
                part=np.full(count, episode.part, np.int8),
            )
        )
    return Examples.join(parts, np.zeros(0, ROW))


def _taught(rows: NDArray[np.void]) -> NDArray[np.bool_]:
    """Of a fall's impacts, only the one most like a fall, as the others may be of getting up again."""
    is_impact: NDArray[np.bool_] = rows["peak_g"] > 0
    if rows["fall"][0]:
        return is_impact & np.isin(np.arange(len(rows)), _abruptness(rows["window"]).argmax())
    if rows["length_s"][0] >= LONG_S:
        return is_impact
    return is_impact & np.isin(np.arange(len(rows)), np.argsort(-rows["peak_g"])[:MOST_TAUGHT])


def _abruptness(windows: NDArray[np.float32]) -> NDArray[np.float32]:
    """How much rougher the impact was than the seconds after it. A stream that has ended does not pass for calm."""
    jerk = np.linalg.norm(np.diff(windows[:, impacts.AXES], axis=2), axis=1)
    slots_s = impacts.SLOTS_S[1:]
    is_after = (slots_s > 1.2) & (slots_s < 2.5)
    has_ended = windows[:, impacts.BLANK, 1:][:, is_after].mean(axis=1) > 0.5
    ratio = jerk[:, np.abs(slots_s) <= 0.5].mean(axis=1) / (jerk[:, is_after].mean(axis=1) + CALM_JERK_G)
    return np.asarray(np.where(has_ended, ratio / 10, ratio))


def as_dataset(trials: Sequence[Trial], *, simulated: bool) -> Dataset[list[Episode]]:
    episodes = [Episode.of(trial.samples, trial.label) for trial in trials]
    if len({bool(episode.node) for episode in episodes}) > 1:
        raise MibesError("Some trials name a zone and some do not. Give every trial a zone, or none.")
    kinds = _kinds(episodes)
    validating = {person for people in kinds for person in people[2::7]}
    dealt = [person for people in kinds for person in people]
    zones = max(1, min(SPREAD_ZONES, len(dealt) // 3))
    homes = {person: f"Zone_{place % zones + 1}" for place, person in enumerate(dealt)}
    # A resident wears a sensor in every zone, so daily wear is dealt out by the stretch and not by the person.
    wear_homes = cycle(dict.fromkeys(homes.values()))
    episodes = [
        replace(
            episode,
            node=episode.node or (next(wear_homes) if episode.is_wear else homes[episode.person]),
            part=VALIDATION if episode.person in validating else TRAINING,
        )
        for episode in episodes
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
        own_kind = 0 if episode.rows["fall"][0] else 1 if episode.is_wear else 2
        kind[episode.person] = min(kind[episode.person], own_kind)
    return [
        sorted((person for person in kind if kind[person] == wanted), key=stable_hash) for wanted in range(3)
    ]
