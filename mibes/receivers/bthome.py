"""BTHome version 2, as far as a button needs it: the packet's id, the battery and the presses."""

from typing import NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESCCM

from mibes.core.errors import Rejected
from mibes.receivers.adverts import BTHOME

ENCRYPTED, HAS_ADDRESS = 1, 2  # bits of the first byte, whose top three are the version
VERSION = 2
COUNTER_BYTES = TAG_BYTES = 4
PACKET_ID, BATTERY, BUTTON = 0x00, 0x01, 0x3A
# Objects have no length of their own, and come in rising order of id. So those up to the button's are enough.
SIZES = dict.fromkeys([*range(0x30), BUTTON], 1)
SIZES |= dict.fromkeys([0x02, 0x03, 0x06, 0x07, 0x08, 0x0C, 0x0D, 0x0E, 0x12, 0x13, 0x14], 2)
SIZES |= dict.fromkeys([0x04, 0x05, 0x0A, 0x0B], 3)
NO_PRESS = (0x00, 0x81)  # nothing, and the release after a hold. Someone in need may press in any other way
EVENTS = {
    0x01: "press",
    0x02: "double press",
    0x03: "triple press",
    0x04: "long press",
    0x05: "long double press",
    0x06: "long triple press",
    0x80: "hold",
    0x81: "release",
    0xFE: "hold",  # from Shelly's earlier firmware
}


class Packet(NamedTuple):
    packet_id: int | None
    battery_percent: int | None
    events: tuple[int, ...]  # one for each of the device's buttons
    counter: int | None  # only an encrypted packet has one

    @property
    def is_pressed(self) -> bool:
        return any(event not in NO_PRESS for event in self.events)


def is_encrypted(service_data: bytes) -> bool:
    return bool(service_data[0] & ENCRYPTED)


def read_packet(service_data: bytes, address: int = 0, key: bytes | None = None) -> Packet:
    """With a key, a plain packet is refused, or anyone could speak for that button."""
    info = service_data[0]
    if info >> 5 != VERSION:
        raise Rejected("bthome_version", f"it is BTHome version {info >> 5}, and only {VERSION} is known")
    body = service_data[7:] if info & HAS_ADDRESS else service_data[1:]
    if key is None and is_encrypted(service_data):
        raise Rejected("bthome_key", "it is encrypted, and no key is known")
    if key is None:
        return _packet_of(body, counter=None)
    if not is_encrypted(service_data):
        raise Rejected("bthome_plain", "it is not encrypted, though a key is given")

    counter = body[-COUNTER_BYTES - TAG_BYTES : -TAG_BYTES]
    nonce = (address % 2**48).to_bytes(6) + BTHOME + bytes([info]) + counter
    sealed = body[: -COUNTER_BYTES - TAG_BYTES] + body[-TAG_BYTES:]
    try:
        objects = AESCCM(key, TAG_BYTES).decrypt(nonce, sealed, None)
    except (InvalidTag, ValueError):
        raise Rejected("bthome_key", "its key or its address is not the one given") from None
    return _packet_of(objects, int.from_bytes(counter, "little"))


def _packet_of(objects: bytes, counter: int | None) -> Packet:
    values: dict[int, list[int]] = {}
    place = 0
    while place < len(objects) and (size := SIZES.get(objects[place])) and place + size < len(objects):
        values.setdefault(objects[place], []).append(objects[place + 1])
        place += 1 + size
    return Packet(
        packet_id=values[PACKET_ID][0] if PACKET_ID in values else None,
        battery_percent=min(values[BATTERY][0], 100) if BATTERY in values else None,
        events=tuple(values.get(BUTTON, ())),
        counter=counter,
    )
