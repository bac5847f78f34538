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
MAX_OFFSET_DB = 40


class Anchor(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    node: str
    room: str | None = None
    aliases: tuple[str, ...] = ()  # the names of other boards that have been in this very place
    since_ms: int | None = None  # its signals from before it came to this place are retired
    is_gone: bool = False  # in a model's layout: it has been removed or moved since, and so counts as dead

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.aliases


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
    renamed: tuple[tuple[str, str], ...] = ()  # rooms' former names, each with its present one

    @property
    def nodes(self) -> list[str]:
        return sorted({anchor.node for anchor in self.anchors}.union(self.bare_nodes))

    @property
    def zones(self) -> list[str]:
        return sorted({zone_of(node) for node in self.nodes})

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {
            name.casefold(): column for column, anchor in enumerate(self.anchors) for name in anchor.names
        }

    def column(self, anchor: str) -> int | None:
        """The anchor's position, whatever its letter case, or None for a stranger."""
        return self._columns.get(anchor.casefold())

    @cached_property
    def _present_names(self) -> dict[str, str]:
        names = {old.casefold(): new for old, new in self.renamed}
        return names | {room.casefold(): room for room in self.rooms}

    def present_name(self, room: str) -> str | None:
        """Whatever its letter case, and whatever it used to be called. None for a room that is not here."""
        return self._present_names.get(room.casefold())

    def room_named(self, name: str) -> str:
        """As `present_name`, for a room that must be here."""
        if room := self.present_name(name):
            return room
        advice = f"Add it to a zone's rooms, or use one of: {', '.join(self.rooms)}."
        raise Rejected("bad_room", f"unknown room {name!r}. {advice}")

    def node_for(self, anchor: str, zone: str) -> str | None:
        """Who keeps a window. The layout outranks the zone that the row claims."""
        column = self.column(anchor)
        if column is not None:
            return self.anchors[column].node
        return next((node for node in self.nodes if zone_of(node).casefold() == zone.casefold()), None)

    def adapted(self, present: "Layout", trained_ms: int) -> "Layout":
        """A model's layout, in its own order, but with the names, the nodes and the losses of the present building."""

        def room_now(room: str | None) -> str | None:
            return room and (present.present_name(room) or room)

        def anchor_now(anchor: Anchor) -> Anchor:
            columns = [column for name in anchor.names if (column := present.column(name)) is not None]
            if not columns:
                return anchor.model_copy(update={"room": room_now(anchor.room), "is_gone": True})
            now = present.anchors[columns[0]]
            has_moved = now.since_ms is not None and now.since_ms > trained_ms
            aliases = tuple(dict.fromkeys([*now.aliases, *anchor.names]))
            return now.model_copy(
                update={"room": room_now(anchor.room), "aliases": aliases, "is_gone": has_moved}
            )

        anchors = {anchor.name: anchor_now(anchor) for anchor in self.anchors}
        doors = tuple(
            Door(
                name=door.name,
                room=room_now(door.room) or door.room,
                inside_anchor=anchors[door.inside_anchor].name,
                outside_anchor=anchors[door.outside_anchor].name,
                outside_room=room_now(door.outside_room),
            )
            for door in self.doors
        )
        return Layout(
            anchors=tuple(anchors.values()),
            rooms=tuple(room_now(room) or room for room in self.rooms),
            doors=doors,
            bare_nodes=self.bare_nodes,
            renamed=present.renamed,
        )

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
