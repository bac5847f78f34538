"""This machine's own Bluetooth, through BlueZ."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from mibes.receivers import adverts
from mibes.receivers.receiver import Heard, Receiver

APPLE = 0x004C
BTHOME_UUID = "0000fcd2-0000-1000-8000-00805f9b34fb"
LONGEST_VALUE = 250
START_S = 10.0
# bleak also calls back when BlueZ forgets a sender's strength, with its last advert. That must not be a new press.
NOT_HEARD_DBM = -127


class OwnBluetooth(Receiver):
    def __init__(self, name: str, adapter: str, on_heard: Callable[[Heard], None]) -> None:
        super().__init__(name, on_heard)
        self._adapter = adapter

    @asynccontextmanager
    async def listening(self, lost: asyncio.Event) -> AsyncIterator[None]:
        """BlueZ does not say when it has gone, so that is found by its silence."""
        from bleak import BleakScanner

        # Without `DuplicateData`, BlueZ reports a tag only when its advert changes.
        scanner = BleakScanner(
            self._take,
            bluez={"adapter": self._adapter, "filters": {"Transport": "le", "DuplicateData": True}},
        )
        await asyncio.wait_for(scanner.start(), START_S)
        try:
            yield
        finally:
            await asyncio.wait_for(scanner.stop(), START_S)

    def _take(self, device: Any, heard: Any) -> None:
        """BlueZ has taken the advert apart, so its two useful structures are put together again."""
        if heard.rssi == NOT_HEARD_DBM:
            return
        data = b""
        if makers := heard.manufacturer_data.get(APPLE):
            data += adverts.structure(
                adverts.MAKERS_DATA, APPLE.to_bytes(2, "little") + makers[:LONGEST_VALUE]
            )
        if service := heard.service_data.get(BTHOME_UUID):
            data += adverts.structure(adverts.SERVICE_DATA, adverts.BTHOME + service[:LONGEST_VALUE])
        self.hear([adverts.Advert(adverts.address_number(device.address), heard.rssi, data)])
