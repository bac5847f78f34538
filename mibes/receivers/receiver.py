"""A receiver that connects by itself, and again whenever it is lost or hears nothing."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from mibes.receivers.adverts import Advert, may_matter

log = logging.getLogger(__name__)

RETRY_S = 1.0
BEAT_S = 1.0
DEAF_S = 25.0  # after this, connecting afresh may win back a subscription that someone else has taken
LACKS_LIBRARY = "its library is not installed. Run `pip install '.[receivers]'` in MIBES's folder"


class Heard(NamedTuple):
    """With no adverts, it is a heartbeat."""

    anchor: str
    total: int  # of all the adverts that it has heard, wanted or not
    adverts: Sequence[Advert] = ()


class Receiver(ABC):
    def __init__(self, anchor: str, on_heard: Callable[[Heard], None]) -> None:
        self.anchor = anchor
        self.complaint = ""
        self._on_heard = on_heard
        self._total = 0  # of every advert, which shows that its radio works
        self._heard_s = 0.0

    @abstractmethod
    def listening(self, lost: asyncio.Event) -> AbstractAsyncContextManager[None]:
        """Connect, and call `hear` from then on. Set `lost` if the connection ends."""

    def hear(self, adverts: Sequence[Advert]) -> None:
        self._total += len(adverts)
        self._heard_s = time.monotonic()
        if wanted := [advert for advert in adverts if may_matter(advert.data)]:
            self._on_heard(Heard(self.anchor, self._total, wanted))

    async def run(self) -> None:
        while True:
            try:
                await self._listen_while_it_hears()
            except Exception as error:  # noqa: BLE001 (whatever a library raises, the receiver must come back)
                self._complain(LACKS_LIBRARY if isinstance(error, ImportError) else str(error) or repr(error))
                await asyncio.sleep(RETRY_S)

    async def _listen_while_it_hears(self) -> None:
        lost = asyncio.Event()
        async with self.listening(lost):
            if self.complaint or not self._total:
                log.info("The receiver %s is connected.", self.anchor)
            self.complaint = ""
            self._heard_s = time.monotonic()
            while time.monotonic() - self._heard_s < DEAF_S:
                self._on_heard(Heard(self.anchor, self._total))
                try:
                    await asyncio.wait_for(lost.wait(), BEAT_S)
                except TimeoutError:
                    continue
                raise ConnectionError("the connection has ended")

    def _complain(self, complaint: str) -> None:
        if complaint != self.complaint:
            log.warning("The receiver %s is not available: %s. Trying again.", self.anchor, complaint)
        self.complaint = complaint


def run_receivers(receivers: Sequence[Receiver], go_on: Callable[[], bool], every_s: float) -> None:
    """All on this one thread, which also calls `go_on` until that returns False."""

    async def run_all() -> None:
        tasks = [asyncio.create_task(receiver.run()) for receiver in receivers]
        while go_on():
            await asyncio.sleep(every_s)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=1)

    asyncio.run(run_all())
