"""Walks as each door's examples, and who holds them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Door, Layout
from mibes.core.walks import Recording
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.task import Dataset
from mibes.tasks.door import features, nearness
from mibes.tasks.door.scoring import changes
from mibes.tasks.radio import tracks
from mibes.tasks.radio.examples import Stretch, walk_examples
from mibes.tasks.radio.tracks import PACKETS

SPREAD_CLIENTS = 3
SECONDS_AT_A_TIME = 5000
NEAR_S = 5  # an example this close to a crossing is severe


class DoorWalk(NamedTuple):
    """A stretch, and whose it is."""

    stretch: Stretch
    node: str | None = None  # who answers for it. None leaves each door to its own node
    only_doors_of: str | None = None


def as_dataset(recording: Recording) -> Dataset[list[DoorWalk]]:
    """Each door's node is a client. Where that makes only one, the walks are dealt to several."""
    layout = recording.layout
    walks = [walk for walk in recording.walks if walk.labels]
    stretches = [Stretch.of_walk(walk) for walk in walks]
    clients = sorted(set(map(layout.node_of, layout.doors)))
    if len(clients) > 1:
        whole = [DoorWalk(stretch) for stretch in stretches]
        nodes = {node: [DoorWalk(stretch, only_doors_of=node) for stretch in stretches] for node in clients}
    else:
        clients = [f"Client_{number + 1}" for number in range(min(SPREAD_CLIENTS, len(walks)))]
        anchors = tuple(anchor.model_copy(update={"node": clients[0]}) for anchor in layout.anchors)
        layout = Layout(anchors=anchors, rooms=layout.rooms, doors=layout.doors, bare_nodes=tuple(clients))
        whole = [DoorWalk(stretch, clients[place % len(clients)]) for place, stretch in enumerate(stretches)]
        nodes = {node: [held for held in whole if held.node == node] for node in clients}
    return Dataset(layout, whole, nodes, [walk.name for walk in walks], recording.simulated)


def sides_of(stretch: Stretch, door: Door, layout: Layout) -> NDArray[np.int64]:
    sides = [door.is_inside(layout.present_name(label.room) or label.room) for label in stretch.labels]
    return np.array([*sides, UNLABELLED])[stretch.covering()]


def door_examples(stretch: Stretch, door: Door, place: int, layout: Layout) -> Examples:
    """A door's node holds every second in which the door heard the tag, whichever zone the window belongs to."""
    examples = walk_examples(
        [replace(stretch, whole=True)], layout, lambda _: sides_of(stretch, door, layout)
    )
    track = features.sides(examples.source, door, layout)
    known = np.flatnonzero(examples.label != UNLABELLED)
    crossed = np.isin(np.arange(len(examples)), known[changes(examples.label[known])])
    this_second = tracks.history(track, examples.index, 1)
    heard = this_second[0, :, PACKETS].any(axis=1) & features.judgeable(this_second)
    extras = np.full((len(track), 2, 2), place, np.float32)
    for index in np.array_split(examples.index, len(examples) // SECONDS_AT_A_TIME + 1):
        past = tracks.history(examples.source, index, nearness.LOOK_BACK_S)
        extras[index, 1] = nearness.nearness(past, door, layout)
    return replace(
        examples,
        source=np.concatenate([track, extras], axis=1),
        trainable=heard & (examples.label != UNLABELLED),
        severe=np.convolve(crossed, np.ones(2 * NEAR_S + 1))[NEAR_S:-NEAR_S] > 0,
    )
