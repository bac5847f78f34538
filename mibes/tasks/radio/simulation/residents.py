"""A resident who wears a tag, one second at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mibes.core.layout import Layout
from mibes.core.records import Reading, Window, summarise
from mibes.tasks.radio.simulation.buildings import WARD
from mibes.tasks.radio.simulation.floor import GARDEN, STOREY_M, Floor, Point
from mibes.tasks.radio.simulation.propagation import Radio

ADVERTS_A_SECOND = 5
WALKING_M_S = 0.7
DEFAULT_LOSS = 0.2


class Second(NamedTuple):
    tag: int
    room: str
    heard: list[tuple[int, str, int]]  # as `Radio.hear` gives them
    seq: int
    status: int
    layout: Layout

    def window(self, end_ms: int) -> Window | None:
        readings = summarise(Reading(anchor, rssi_dbm, 1) for _, anchor, rssi_dbm in self.heard)
        if not readings:
            return None
        anchor, rssi_dbm, _ = readings[0]
        zone = self.layout.node_for(anchor, "") or ""
        return Window(end_ms, self.tag, zone, anchor, rssi_dbm, self.seq, self.status, readings)


class Resident:
    """Visits their haunts in a random order, again and again, and stays where they are while in alarm."""

    def __init__(
        self,
        tag: int,
        rng: np.random.Generator,
        *,
        loss: float = DEFAULT_LOSS,
        presses: bool = True,
        floor: Floor = WARD,
        haunts: Sequence[str] | None = None,
    ) -> None:
        """With no `haunts`, they visit every room."""
        self.tag = tag
        self._floor = floor
        self._haunts = list(haunts or floor.rooms)
        self._rng = rng
        self._radio = Radio(floor, rng, loss)
        self._presses = presses
        self._tour: list[str] = []
        self._place = self._somewhere_new()
        self._path: list[Point] = []
        self._stay_s = 10
        self._alarm_s = 0
        self._seq = 0

    def press(self, lasting_s: int) -> None:
        self._seq = (self._seq + 1) % 256
        self._alarm_s = lasting_s

    def leave(self) -> None:
        if GARDEN in self._floor.rooms:
            self._path = self._floor.route(self._place, self._somewhere_in(GARDEN))
            self._stay_s = 60

    def halt(self, for_s: int) -> None:
        self._path = []
        self._stay_s = for_s

    @property
    def is_walking(self) -> bool:
        return bool(self._path)

    def window(self, end_ms: int) -> Window | None:
        return self.second().window(end_ms)

    def second(self) -> Second:
        places = [self._move() for _ in range(ADVERTS_A_SECOND)]
        room = self._floor.room_at(places[ADVERTS_A_SECOND // 2])
        self._alarm_s = max(self._alarm_s - 1, 0)
        if not self._path and not self._alarm_s:
            self._decide(room)
        heard = self._radio.hear(np.array(places))
        return Second(self.tag, room, heard, self._seq, int(self._alarm_s > 0), self._floor.layout)

    def _decide(self, room: str) -> None:
        """Whether to call, to go to another room, or to move about in this one."""
        rooms = self._floor.rooms
        self._stay_s -= 1
        if self._presses and self._rng.random() < rooms[room].presses_per_hour / 3600:
            self.press(int(self._rng.integers(20, 60)))
        elif self._stay_s <= 0:
            goal = self._somewhere_new()
            self._path = self._floor.route(self._place, goal)
            self._stay_s = round(rooms[self._floor.room_at(goal)].stay_s * self._rng.uniform(0.5, 1.5))
        elif self._rng.random() < 0.1:
            self._path = [self._somewhere_in(room)]

    def _move(self) -> Point:
        if not self._path or self._alarm_s:
            return self._place
        goal = self._path[0]
        share = WALKING_M_S / ADVERTS_A_SECOND / max(math.dist(self._place, goal), 1e-9)
        if share >= 1:
            self._place = self._path.pop(0)
        else:
            x, y, z = (here + share * (there - here) for here, there in zip(self._place, goal, strict=True))
            self._place = x, y, z
        return self._place

    def _somewhere_new(self) -> Point:
        self._tour = self._tour or self._rng.permutation(self._haunts).tolist()
        return self._somewhere_in(self._tour.pop())

    def _somewhere_in(self, name: str) -> Point:
        room = self._floor.rooms[name]
        x = self._rng.uniform(room.west + 0.5, room.east - 0.5)
        y = self._rng.uniform(room.south + 0.5, room.north - 0.5)
        return x, y, room.storey * STOREY_M
