"""An ESPHome Bluetooth proxy, over its native API."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from mibes.receivers.adverts import Advert
from mibes.receivers.receiver import Heard, Receiver
from mibes.site.schema import AnchorSection

KEEPALIVE_S = 2.0  # the library gives up on a proxy after four and a half of these


class Proxy(Receiver):
    def __init__(self, name: str, anchor: AnchorSection, on_heard: Callable[[Heard], None]) -> None:
        super().__init__(name, on_heard)
        self._settings = anchor

    @asynccontextmanager
    async def listening(self, lost: asyncio.Event) -> AsyncIterator[None]:
        from aioesphomeapi.client import APIClient

        async def on_stop(_was_expected: bool) -> None:
            lost.set()

        key = self._settings.key
        client = APIClient(
            self._settings.host or "",
            self._settings.port,
            None,
            client_info="MIBES",
            keepalive=KEEPALIVE_S,
            noise_psk=key.get_secret_value() if key else None,
        )
        try:
            await client.connect(on_stop=on_stop, login=True)
            client.subscribe_bluetooth_le_raw_advertisements(self._take)
            yield
        finally:
            await client.disconnect(force=True)

    def _take(self, message: Any) -> None:
        self.hear([Advert(each.address, each.rssi, each.data) for each in message.advertisements])
