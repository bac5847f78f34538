"""A floor plan, in metres. On each storey, rooms lie north and south of one corridor, whose west end has the stairs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Anchor, Door, Layout

Point = tuple[float, float, float]  # east, north and up
Points = NDArray[np.float64]

GARDEN = "Garden"
DOOR_WIDTH_M = 1.0
STOREY_M = 3.0
CORRIDOR_MIDDLE_M = 1.0  # it is 2 m wide
STAIRS_EAST_M = (5.0, 0.5)  # where they begin on the ground floor, and where they arrive upstairs


class Room(NamedTuple):
    zone: str
    west: float
    east: float
    south: float
    north: float
    door: tuple[float, float] | None  # onto the corridor
    stay_s: float  # on average
    presses_per_hour: float  # far above a real ward's, so that a short simulation has some
    storey: int = 0

    def holds(self, point: Point) -> bool:
        x, y, _ = point
        return (
            self.storey == storey_of(point) and self.west <= x <= self.east and self.south <= y <= self.north
        )

    def way_out(self) -> list[Point]:
        """From just inside its door to the middle of the corridor."""
        if self.door is None:
            return []
        x, y = self.door
        height = self.storey * STOREY_M
        inside_y = y + 0.8 if y > CORRIDOR_MIDDLE_M else y - 0.8
        return [(x, inside_y, height), (x, CORRIDOR_MIDDLE_M, height)]

    def walls(self) -> list[tuple[tuple[float, float], tuple[float, float]]]:
        """Those that a signal may cross: its two sides, and the corridor's wall at either side of its door."""
        if self.door is None:
            return []
        x, y = self.door
        return [
            ((self.west, self.south), (self.west, self.north)),
            ((self.east, self.south), (self.east, self.north)),
            ((self.west, y), (x - DOOR_WIDTH_M / 2, y)),
            ((x + DOOR_WIDTH_M / 2, y), (self.east, y)),
        ]


def storey_of(point: Point) -> int:
    return round(point[2] / STOREY_M)


@dataclass(frozen=True)
class Floor:
    rooms: Mapping[str, Room]
    anchors: Mapping[str, tuple[str, Point]]  # each one's room and position
    doors: tuple[Door, ...] = ()
    residents: int = 6

    @cached_property
    def layout(self) -> Layout:
        anchors = (
            Anchor(name=name, node=self.rooms[room].zone, room=room)
            for name, (room, _) in self.anchors.items()
        )
        return Layout(anchors=tuple(anchors), rooms=tuple(sorted(self.rooms)), doors=self.doors)

    def room_at(self, point: Point) -> str:
        return next(name for name, room in self.rooms.items() if room.holds(point))

    def route(self, start: Point, end: Point) -> list[Point]:
        """The points to walk through, by way of the doors, the middle of the corridor and the stairs."""
        leaving = self.rooms[self.room_at(start)]
        entering = self.rooms[self.room_at(end)]
        if leaving is entering:
            return [end]
        stairs = (
            [] if leaving.storey == entering.storey else [_landing(leaving.storey), _landing(entering.storey)]
        )
        return [*leaving.way_out(), *stairs, *reversed(entering.way_out()), end]

    @cached_property
    def _walls(self) -> dict[int, Points]:
        """By storey."""
        storeys = {room.storey for room in self.rooms.values()}
        return {
            storey: np.array(
                sorted(
                    {wall for room in self.rooms.values() if room.storey == storey for wall in room.walls()}
                )
            )
            for storey in storeys
        }

    def walls_between(self, starts: Points, ends: Points) -> NDArray[np.int64]:
        """How many walls each straight line crosses, on the storey of the first start: shape (starts, ends)."""
        walls = self._walls[storey_of(tuple(starts[0]))]
        start = starts[:, None, None, :2]
        end = ends[None, :, None, :2]
        one = walls[:, 0]
        other = walls[:, 1]
        wall_spans_line = _side(start, end, one) * _side(start, end, other) < 0
        line_spans_wall = _side(one, other, start) * _side(one, other, end) < 0
        return np.asarray((wall_spans_line & line_spans_wall).sum(axis=2))


def _landing(storey: int) -> Point:
    return STAIRS_EAST_M[storey], CORRIDOR_MIDDLE_M, storey * STOREY_M


def _side(origin: Points, towards: Points, point: Points) -> Points:
    """Positive if the point is to the left of the line, and negative if it is to the right."""
    along = towards - origin
    across = point - origin
    return along[..., 0] * across[..., 1] - along[..., 1] * across[..., 0]
