"""Split a raw advert, and read the two kinds of frame that MIBES has a use for: iBeacon and BTHome."""

from collections.abc import Iterator
from typing import NamedTuple
from uuid import UUID

SERVICE_DATA, MAKERS_DATA = 0x16, 0xFF  # types of structure
IBEACON = bytes.fromhex("4c000215")
IBEACON_BYTES = 25
BTHOME = bytes.fromhex("d2fc")
# In the high byte of our own tag's minor
ALARM, LOW_BATTERY, STUCK = 1, 2, 4


class Advert(NamedTuple):
    address: int  # the sender's, as a number
    rssi_dbm: int
    data: bytes  # its structures, each a length, a type and a value
    age_ms: int = 0  # how long it took to get here


class Beacon(NamedTuple):
    uuid: UUID
    major: int
    minor: int

    @property
    def flags(self) -> int:
        """This and the next are for our own tags, whose id is the major."""
        return self.minor >> 8 & (ALARM | LOW_BATTERY | STUCK)

    @property
    def seq(self) -> int:
        return self.minor & 0xFF

    def __str__(self) -> str:
        return f"{self.uuid}/{self.major}/{self.minor}"


def may_matter(data: bytes) -> bool:
    """A quick test, which passes over most of what is in the air."""
    return IBEACON in data or BTHOME in data


def structures(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each one's type and value. Padding is skipped, and one that is cut short ends the advert."""
    start = 0
    while start < len(data) and (end := start + 1 + data[start]) <= len(data):
        if data[start]:
            yield data[start + 1], data[start + 2 : end]
        start = end


def structure(kind: int, value: bytes) -> bytes:
    return bytes([len(value) + 1, kind]) + value


def beacon_in(data: bytes) -> Beacon | None:
    for kind, value in structures(data):
        if kind == MAKERS_DATA and value.startswith(IBEACON) and len(value) >= IBEACON_BYTES:
            return Beacon(UUID(bytes=value[4:20]), int.from_bytes(value[20:22]), int.from_bytes(value[22:24]))
    return None


def bthome_in(data: bytes) -> bytes | None:
    """The service data, from its first byte."""
    for kind, value in structures(data):
        if kind == SERVICE_DATA and value.startswith(BTHOME) and len(value) > len(BTHOME):
            return value[len(BTHOME) :]
    return None


def address_number(text: str) -> int:
    return int(text.replace(":", ""), 16)


def address_text(number: int) -> str:
    return (number % 2**48).to_bytes(6).hex(":").upper()
