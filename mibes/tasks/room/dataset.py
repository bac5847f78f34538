"""A survey's labelled seconds as examples, each of which also knows the room that the tag has just come from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Layout
from mibes.learning.examples import UNLABELLED, Examples
from mibes.tasks.radio import tracks
from mibes.tasks.radio.examples import Stretch, walk_examples

JUST_S = 5  # two rooms adjoin if a tag was in one within this long of being in the other


@dataclass(frozen=True)
class Survey:
    track: tracks.Track
    came_from: NDArray[np.int64]  # for each row of the track: a room, or UNLABELLED

    @property
    def nbytes(self) -> int:
        return self.track.nbytes + self.came_from.nbytes


def room_examples(stretches: Sequence[Stretch], layout: Layout) -> Examples:
    places = {room: place for place, room in enumerate(layout.rooms)}
    came_from = [np.zeros(0, np.int64)]

    def classify(stretch: Stretch) -> NDArray[np.int64]:
        classes = [places.get(layout.present_name(label.room) or "", UNLABELLED) for label in stretch.labels]
        rooms: NDArray[np.int64] = np.array([*classes, UNLABELLED])[stretch.covering()]
        came_from.append(_last_other_room(rooms))
        return rooms

    examples = walk_examples(stretches, layout, classify)
    survey = Survey(examples.source, np.full(len(examples.source), UNLABELLED))
    survey.came_from[examples.index] = np.concatenate(came_from)
    return replace(examples, source=survey)


def history(examples: Examples, span_s: int) -> tracks.Track:
    return tracks.history(examples.source.track, examples.index, span_s)


def _last_other_room(rooms: NDArray[np.int64]) -> NDArray[np.int64]:
    found = np.full(len(rooms), UNLABELLED)
    for back_s in range(JUST_S, 0, -1):
        earlier = rooms[:-back_s]
        is_other = (earlier != UNLABELLED) & (earlier != rooms[back_s:])
        found[back_s:][is_other] = earlier[is_other]
    return found
