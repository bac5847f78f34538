"""A resident who wears a tag, one second at a time."""

import math
from typing import NamedTuple

import numpy as np

from mibes.core.layout import Layout
from mibes.core.records import Reading, Window, summarise
from mibes.tasks.radio.simulation.floor import GARDEN, WARD, Floor, Point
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
    """Visits every room in a random order, again and again, and stays where they are while in alarm."""

    def __init__(
        self,
        tag: int,
        rng: np.random.Generator,
        *,
        loss: float = DEFAULT_LOSS,
        presses: bool = True,
        floor: Floor = WARD,
        indoors: bool = False,
    ) -> None:
        """One who is kept `indoors` visits the garden only when told to `leave`."""
        self.tag, self._floor = tag, floor
        self._haunts = [room for room in floor.rooms if not (indoors and room == GARDEN)]
        self._rng, self._radio, self._presses = rng, Radio(floor, rng, loss), presses
        self._tour: list[str] = []
        self._place = self._somewhere_new()
        self._path: list[Point] = []
        self._stay_s = 10
        self._alarm_s = 0
        self._seq = 0

    def press(self, lasting_s: int) -> None:
        self._seq, self._alarm_s = (self._seq + 1) % 256, lasting_s

    def leave(self) -> None:
        if GARDEN in self._floor.rooms:
            self._path, self._stay_s = self._floor.route(self._place, self._somewhere_in(GARDEN)), 60

    def halt(self, for_s: int) -> None:
        self._path, self._stay_s = [], for_s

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
            self._stay_s -= 1
            if self._presses and self._rng.random() < self._floor.rooms[room].presses_per_hour / 3600:
                self.press(int(self._rng.integers(20, 60)))
            elif self._stay_s <= 0:
                self._path = self._floor.route(self._place, self._somewhere_new())
                self._stay_s = round(
                    self._floor.rooms[self._floor.room_at(self._path[-1])].stay_s
                    * self._rng.uniform(0.5, 1.5)
                )
            elif self._rng.random() < 0.1:
                self._path = [self._somewhere_in(room)]
        return Second(
            self.tag,
            room,
            self._radio.hear(np.array(places)),
            self._seq,
            int(self._alarm_s > 0),
            self._floor.layout,
        )

    def _move(self) -> Point:
        if self._path and not self._alarm_s:
            (x, y), (to_x, to_y) = self._place, self._path[0]
            share = WALKING_M_S / ADVERTS_A_SECOND / max(math.hypot(to_x - x, to_y - y), 1e-9)
            self._place = (
                self._path.pop(0) if share >= 1 else (x + share * (to_x - x), y + share * (to_y - y))
            )
        return self._place

    def _somewhere_new(self) -> Point:
        self._tour = self._tour or self._rng.permutation(self._haunts).tolist()
        return self._somewhere_in(self._tour.pop())

    def _somewhere_in(self, name: str) -> Point:
        room = self._floor.rooms[name]
        return self._rng.uniform(room.west + 0.5, room.east - 0.5), self._rng.uniform(
            room.south + 0.5, room.north - 0.5
        )
