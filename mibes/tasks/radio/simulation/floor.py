"""The floor plan, in metres. Four rooms lie north of a corridor, and the dining room south of it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Anchor, Door, Layout

Point = tuple[float, float]
Points = NDArray[np.float64]

CORRIDOR, GARDEN = "Corridor", "Garden"
DOOR_WIDTH_M = 1.0


class Room(NamedTuple):
    zone: str
    west: float
    east: float
    south: float
    north: float
    door: Point | None  # onto the corridor
    stay_s: float  # on average
    presses_per_hour: float  # far above a real ward's, so that a short simulation has some


@dataclass(frozen=True)
class Floor:
    rooms: Mapping[str, Room]
    anchors: Mapping[str, tuple[str, Point]]  # each one's room and position
    doors: tuple[Door, ...] = ()

    @cached_property
    def layout(self) -> Layout:
        anchors = (
            Anchor(name=name, node=self.rooms[room].zone, room=room)
            for name, (room, _) in self.anchors.items()
        )
        return Layout(anchors=tuple(anchors), rooms=tuple(sorted(self.rooms)), doors=self.doors)

    def room_at(self, point: Point) -> str:
        x, y = point
        return next(
            name for name, r in self.rooms.items() if r.west <= x <= r.east and r.south <= y <= r.north
        )

    def route(self, start: Point, end: Point) -> list[Point]:
        """The points to walk through, by way of the doors and the middle of the corridor."""
        if self.room_at(start) == self.room_at(end):
            return [end]
        leaving, entering = (_doorway(self.rooms[self.room_at(point)]) for point in (start, end))
        return [*leaving, *reversed(entering), end]

    @cached_property
    def _walls(self) -> Points:
        walls: set[tuple[Point, Point]] = set()
        for room in self.rooms.values():
            if room.door is not None:
                x, y = room.door
                walls |= {((side, room.south), (side, room.north)) for side in (room.west, room.east)}
                walls |= {
                    ((room.west, y), (x - DOOR_WIDTH_M / 2, y)),
                    ((x + DOOR_WIDTH_M / 2, y), (room.east, y)),
                }
        return np.array(sorted(walls), np.float64)

    def walls_between(self, starts: Points, ends: Points) -> NDArray[np.int64]:
        """How many walls each straight line crosses: shape (starts, ends)."""

        def side(origin: Points, towards: Points, point: Points) -> Points:
            along, across = towards - origin, point - origin
            return along[..., 0] * across[..., 1] - along[..., 1] * across[..., 0]

        start, end, one, other = (
            starts[:, None, None],
            ends[None, :, None],
            self._walls[:, 0],
            self._walls[:, 1],
        )
        crosses = (side(start, end, one) * side(start, end, other) < 0) & (
            side(one, other, start) * side(one, other, end) < 0
        )
        return np.asarray(crosses.sum(axis=2))


def _doorway(room: Room) -> list[Point]:
    if room.door is None:
        return []
    x, y = room.door
    return [(x, y + (0.8 if y else -0.8)), (x, 1.0)]


WARD = Floor(
    {
        "Bedroom 1": Room("Zone_A", 0, 5, 2, 7, (4, 2), 60, 6),
        "Bathroom": Room("Zone_A", 5, 8, 2, 7, (6.5, 2), 35, 45),
        "Lounge": Room("Zone_B", 8, 16, 2, 7, (12, 2), 70, 1),
        CORRIDOR: Room("Zone_B", 0, 22, 0, 2, None, 8, 1),
        "Bedroom 2": Room("Zone_C", 16, 22, 2, 7, (17.5, 2), 60, 8),
        "Dining room": Room("Zone_C", 15, 22, -6, 0, (20, 0), 45, 3),
    },
    {
        "ANCHOR_A": ("Bedroom 1", (2.5, 5.0)),
        "ANCHOR_B": ("Lounge", (12.5, 6.0)),
        "ANCHOR_C": ("Bedroom 2", (20.0, 4.0)),
    },
)
# A garden south of the corridor, with an anchor on the wall at either side of its door.
WARD_WITH_EXIT = Floor(
    {**WARD.rooms, GARDEN: Room("Zone_B", 6, 13, -6, 0, (9.5, 0), 40, 3)},
    {**WARD.anchors, "EXIT_IN": (CORRIDOR, (10.6, 0.4)), "EXIT_OUT": (GARDEN, (10.6, -0.4))},
    (
        Door(
            name="garden",
            room=CORRIDOR,
            inside_anchor="EXIT_IN",
            outside_anchor="EXIT_OUT",
            outside_room=GARDEN,
        ),
    ),
)
