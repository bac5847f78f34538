"""What the intake makes of some bytes."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from mibes.core.records import Window

# The flags of docs/wire.md
ALARM, LOW_BATTERY, STUCK, TWIN, UNCONFIRMED = 1, 2, 4, 8, 16
UNKNOWN_AGE_MS = 2**32 - 1


class Origin(Enum):
    PAPER = auto()  # one line a press, whose seq cannot be relied on
    PLAYED = auto()  # our columns with no checksum, as from a replay: in order, on a clock of its own
    DEVICE = auto()  # our firmware, now: it sends heartbeats, and its lines may overtake one another
    BUTTON = auto()  # a bought one. It is seen in alarm just once for each press


class Sighting(NamedTuple):
    """A tag's state, passed on at once. The window that it belongs to may close later."""

    window: Window
    origin: Origin
    heard_s: float | None  # on the bridge's monotonic clock; None if an anchor has kept it through a reboot
    flags: int = 0


class AnchorBeat(NamedTuple):
    name: str
    adverts: int
    twin: bool


class GatewayBeat(NamedTuple):
    refused: int
    dropped: int


@dataclass
class Batch:
    sightings: list[Sighting] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    beats: list[AnchorBeat | GatewayBeat] = field(default_factory=list)
    replies: list[bytes] = field(default_factory=list)
    receipts: list[bytes] = field(default_factory=list)  # replies to send only once the presses are on disk
    accepted: int = 0  # lines
    unverified: bool = False
