"""`mibes decode`: what one advert means."""

import re
from typing import Any

from mibes.core.errors import MibesError, Rejected
from mibes.receivers import adverts, bthome
from mibes.receivers.adverts import Beacon

LONGEST_STRUCTURE = 0x1F  # any larger first byte must be BTHome's own


def bytes_from(text: str, what: str) -> bytes:
    """With or without `0x`, spaces, colons, dashes or commas."""
    try:
        return bytes.fromhex(re.sub(r"0[xX]|[\s:,-]", "", text))
    except ValueError:
        raise MibesError(f"The {what} must be pairs of hexadecimal digits, such as 40 3A 01.") from None


def explain(raw: bytes, address: int | None = None, key: bytes | None = None) -> dict[str, Any]:
    """`raw` is a whole advert, or only its service data or its maker's data, as a phone's scanner shows them."""
    if not 0 < len(raw) < 250:
        raise MibesError("An advert has between 1 and 249 bytes.")
    data = _as_structures(raw)
    if service_data := adverts.bthome_in(data):
        return _of_bthome(service_data, address, key)
    if beacon := adverts.beacon_in(data):
        return _of_beacon(beacon)
    return {"format": "other", "pressed": False, "battery_percent": None}


def _as_structures(raw: bytes) -> bytes:
    if raw.startswith(adverts.IBEACON):
        return adverts.structure(adverts.MAKERS_DATA, raw)
    for prefix in (bytes([adverts.SERVICE_DATA]) + adverts.BTHOME, adverts.BTHOME):
        if raw.startswith(prefix):
            return adverts.structure(adverts.SERVICE_DATA, adverts.BTHOME + raw.removeprefix(prefix))
    if raw[0] > LONGEST_STRUCTURE and raw[0] >> 5 == bthome.VERSION:
        return adverts.structure(adverts.SERVICE_DATA, adverts.BTHOME + raw)
    return raw


def _of_bthome(service_data: bytes, address: int | None, key: bytes | None) -> dict[str, Any]:
    is_encrypted = bthome.is_encrypted(service_data)
    if is_encrypted and (address is None or key is None):
        raise MibesError("That BTHome advert is encrypted. Give the button's --key and --address.")
    try:
        packet = bthome.read_packet(service_data, address or 0, key if is_encrypted else None)
    except Rejected as error:
        raise MibesError(f"That BTHome advert cannot be read: {error}.") from None
    return {
        "format": "bthome",
        "pressed": packet.is_pressed,
        "battery_percent": packet.battery_percent,
        "buttons": [bthome.EVENTS.get(event, "unknown" if event else "none") for event in packet.events],
        "packet_id": packet.packet_id,
        "encrypted": is_encrypted,
        "counter": packet.counter,
    }


def _of_beacon(beacon: Beacon) -> dict[str, Any]:
    """Any iBeacon is read as one of our own tags would mean it."""
    return {
        "format": "ibeacon",
        "pressed": bool(beacon.flags & adverts.ALARM),
        "battery_percent": None,
        "frame": str(beacon),
        "tag": beacon.major,
        "seq": beacon.seq,
        "low_battery": bool(beacon.flags & adverts.LOW_BATTERY),
        "stuck": bool(beacon.flags & adverts.STUCK),
    }
