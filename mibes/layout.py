"""The shape of a ward: its anchors, rooms and nodes. It holds no records, so the server may know it."""

import re
from functools import cached_property

from pydantic import BaseModel, ConfigDict

MAX_ANCHORS = 64
MAX_ROOMS = 256


class Anchor(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    node: str
    room: str | None = None


class Layout(BaseModel):
    """Anchors and rooms are in the order of a model's inputs and outputs."""

    model_config = ConfigDict(frozen=True)

    anchors: tuple[Anchor, ...]
    rooms: tuple[str, ...] = ()

    @property
    def nodes(self) -> list[str]:
        return sorted({anchor.node for anchor in self.anchors})

    @property
    def zones(self) -> list[str]:
        return sorted({zone_of(node) for node in self.nodes})

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {anchor.name.casefold(): column for column, anchor in enumerate(self.anchors)}

    def column(self, anchor: str) -> int | None:
        """The anchor's position, whatever its letter case, or None for a stranger."""
        return self._columns.get(anchor.casefold())

    def node_for(self, anchor: str, zone: str) -> str | None:
        """Who keeps a window. The layout outranks the zone that the row claims."""
        column = self.column(anchor)
        if column is not None:
            return self.anchors[column].node
        return next((node for node in self.nodes if zone_of(node).casefold() == zone.casefold()), None)


def zone_of(node: str) -> str:
    """A node is named after its zone: `Zone_A`, or `Zone_A.east` where a zone has several."""
    return node.partition(".")[0]


def zone_word(name: str) -> str:
    """Any name as a zone's name, which must be safe in a path and a topic."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name).strip("_-")[:32] or "zone"
