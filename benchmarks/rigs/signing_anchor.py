"""An anchor that sends signed reports straight to a bridge, as our firmware does."""

import socket
import time
from collections.abc import Sequence

from mibes.wire import signatures as seals

ENTRIES_A_REPORT = 24


def routine_entry(tag: int, rssi_dbm: int) -> str:
    return f"{tag}:0:0:4:{10 * rssi_dbm}:{rssi_dbm}:100"


def press_entry(tag: int, seq: int) -> str:
    return f"{tag}:17:{seq}:0:0:-60:0"


class SigningAnchor:
    def __init__(self, name: str, zone: str, site_key: bytes, port: int) -> None:
        self._names = f"{name},{zone}"
        self._key = seals.anchor_key(site_key, name)
        self._count = 0
        self._session = 0
        self._booted_s = time.monotonic()
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.connect(("127.0.0.1", port))
        self._socket.settimeout(10)
        self._send([])
        self._session = int(self._socket.recv(2048).split(b",")[2])

    def report(self, entries: Sequence[str]) -> None:
        for start in range(0, len(entries), ENTRIES_A_REPORT):
            self._send(entries[start : start + ENTRIES_A_REPORT])

    def _send(self, entries: Sequence[str]) -> None:
        self._count += 1
        uptime_ms = round(1000 * (time.monotonic() - self._booted_s))
        counters = f"1,{self._session},{self._count},{uptime_ms},{self._count}"
        self._socket.send(seals.signed(f"#MA1,{self._names},{counters},{'|'.join(entries)}", self._key))
