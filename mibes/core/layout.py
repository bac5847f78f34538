"""The shape of a ward: its anchors, rooms and nodes. It holds no records, so the server may know it."""

import re
import zlib
from collections.abc import Collection
from functools import cached_property
from unicodedata import normalize

from pydantic import BaseModel, ConfigDict

from mibes.core.errors import Rejected
from mibes.core.records import Window

MAX_ANCHORS = 64
MAX_ROOMS = 256
MAX_DOORS = 32
MAX_NODES = 64


class Anchor(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    node: str
    room: str | None = None


class Door(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    room: str
    inside_anchor: str
    outside_anchor: str
    outside_room: str | None = None  # if given, only this room is outside. If not, only `room` is inside

    def is_inside(self, room: str) -> bool:
        if self.outside_room:
            return room.casefold() != self.outside_room.casefold()
        return room.casefold() == self.room.casefold()

    def flaw(self, anchors: Collection[str], rooms: Collection[str]) -> str | None:
        for word, names, known in (
            ("anchor", (self.inside_anchor, self.outside_anchor), anchors),
            ("room", (self.room, self.outside_room), rooms),
        ):
            if unknown := [name for name in names if name is not None and name not in known]:
                return f"unknown {word} {unknown[0]!r}; use one of {', '.join(sorted(known))}"
            if names[0] == names[1]:
                return f"{word} {names[0]!r} cannot be on both sides of a door"
        return None


class Layout(BaseModel):
    """Anchors and rooms are in the order of a model's inputs and outputs."""

    model_config = ConfigDict(frozen=True)

    anchors: tuple[Anchor, ...] = ()
    rooms: tuple[str, ...] = ()
    doors: tuple[Door, ...] = ()
    bare_nodes: tuple[str, ...] = ()  # that need no anchor, such as an ICU's

    @property
    def nodes(self) -> list[str]:
        return sorted({anchor.node for anchor in self.anchors}.union(self.bare_nodes))

    @property
    def zones(self) -> list[str]:
        return sorted({zone_of(node) for node in self.nodes})

    @property
    def anchor_names(self) -> set[str]:
        """In one letter case, for comparing."""
        return set(self._columns)

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {anchor.name.casefold(): column for column, anchor in enumerate(self.anchors)}

    def column(self, anchor: str) -> int | None:
        """The anchor's position, whatever its letter case, or None for a stranger."""
        return self._columns.get(anchor.casefold())

    def room_named(self, name: str) -> str:
        """The room as the layout spells it."""
        for room in self.rooms:
            if room.casefold() == name.casefold():
                return room
        advice = f"Add it to a zone's rooms, or use one of: {', '.join(self.rooms)}."
        raise Rejected("bad_room", f"unknown room {name!r}. {advice}")

    def node_for(self, anchor: str, zone: str) -> str | None:
        """Who keeps a window. The layout outranks the zone that the row claims."""
        column = self.column(anchor)
        if column is not None:
            return self.anchors[column].node
        return next((node for node in self.nodes if zone_of(node).casefold() == zone.casefold()), None)

    def rehomed(self, present: "Layout") -> "Layout":
        """With each anchor at the node that it has in `present`, for a model that was trained from files."""
        homes = {anchor.name.casefold(): anchor.node for anchor in present.anchors}
        anchors = tuple(
            a.model_copy(update={"node": homes.get(a.name.casefold(), a.node)}) for a in self.anchors
        )
        return Layout(anchors=anchors, rooms=self.rooms, doors=self.doors, bare_nodes=self.bare_nodes)

    def node_of(self, door: Door) -> str:
        """A door belongs to the node of its inside anchor."""
        return self.anchors[self._columns[door.inside_anchor.casefold()]].node

    def door_nodes(self, window: Window) -> set[str]:
        """The nodes that need this window, because an anchor of one of their doors heard it."""
        heard = {reading.anchor.casefold() for reading in window.readings} if self.doors else ()
        return {
            self.node_of(door)
            for door in self.doors
            if door.inside_anchor.casefold() in heard or door.outside_anchor.casefold() in heard
        }


def zone_of(node: str) -> str:
    """A node is named after its zone: `Zone_A`, or `Zone_A.east` where a zone has several."""
    return node.partition(".")[0]


def zone_word(name: str) -> str:
    """Any name as a zone's name, which must be safe in a path and a topic."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", normalize("NFC", name)).strip("_-")[:32] or "zone"


def distinct_word(name: str) -> str:
    """As `zone_word`, but names in another script do not all become the same."""
    if name.isascii():
        return zone_word(name)
    fingerprint = f"{zlib.crc32(normalize('NFC', name).casefold().encode()):08x}"
    return f"{zone_word(name)}_{fingerprint[:6]}"
