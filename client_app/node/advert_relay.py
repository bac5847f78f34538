"""Pass what this Pi's own Bluetooth hears to the bridge, which alone knows the buttons and their keys.

Any advert that differs from its sender's last may be a press. Those are repeated until the bridge has confirmed
them, as our own anchors do. All others are sent once.
"""

import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from itertools import islice

from mibes.core.pacing import Every
from mibes.messaging.connect import open_link
from mibes.messaging.payloads import MOST_RELAYED, RelayedAdverts
from mibes.receivers.adverts import Advert
from mibes.receivers.bluez import OwnBluetooth
from mibes.receivers.receiver import Heard, run_receivers
from mibes.site import Site

SEND_EVERY_S = 0.02
GATHER_S = 0.2  # for routine adverts
REPEAT_S = 0.5
AFRESH_S = 5.0  # a pendant that is silent at rest sends the same frame for each press
MOST_SENDERS = 4096
MOST_OWED = 5000


class Outbox:
    """It does no I/O of its own."""

    def __init__(self, anchor: str, send: Callable[[RelayedAdverts], None]) -> None:
        self._anchor = anchor
        self._send = send
        self._boot = secrets.token_hex(4)
        self._total: int | None = None  # None until the receiver has spoken since the last message
        self._last: dict[int, tuple[bytes, float]] = {}  # by sender, the longest silent first
        self._routine: deque[tuple[Advert, float]] = deque(maxlen=MOST_RELAYED)
        self._owed: deque[tuple[int, Advert, float]] = deque(maxlen=MOST_OWED)  # each has a rising number
        self._numbered = 0
        self._sent_number = 0
        self._gathering = Every(GATHER_S)
        self._repeats = Every(REPEAT_S)

    def add(self, heard: Heard, now_s: float) -> None:
        self._total = heard.total
        for advert in heard.adverts:
            last_data, last_s = self._last.pop(advert.address, (b"", now_s))
            self._last[advert.address] = advert.data, now_s
            if len(self._last) > MOST_SENDERS:
                del self._last[next(iter(self._last))]
            if advert.data != last_data or now_s - last_s > AFRESH_S:
                self._numbered += 1
                self._owed.append((self._numbered, advert, now_s))
            else:
                self._routine.append((advert, now_s))

    def confirm(self, receipt: str) -> None:
        boot, _, numbers = receipt.partition(":")
        first, _, last = numbers.partition("-")
        if boot == self._boot and first.isdecimal() and last.isdecimal():
            kept = (owed for owed in self._owed if not int(first) <= owed[0] <= int(last))
            self._owed = deque(kept, MOST_OWED)

    def flush(self, now_s: float) -> None:
        unsent = [owed for owed in self._owed if owed[0] > self._sent_number][:MOST_RELAYED]
        if self._repeats.due():
            self._send_owed(list(islice(self._owed, min(MOST_RELAYED, len(self._owed) - len(unsent)))), now_s)
        self._send_owed(unsent, now_s)
        if self._total is not None and self._gathering.due():
            self._send(self._message(list(self._routine), now_s, total=self._total))
            self._routine.clear()
            self._total = None

    def _send_owed(self, owed: list[tuple[int, Advert, float]], now_s: float) -> None:
        if owed:
            first, last = owed[0][0], owed[-1][0]
            self._sent_number = max(self._sent_number, last)
            timed = [(advert, heard_s) for _, advert, heard_s in owed]
            self._send(self._message(timed, now_s, receipt=f"{self._boot}:{first}-{last}"))

    def _message(
        self, timed: list[tuple[Advert, float]], now_s: float, *, total: int | None = None, receipt: str = ""
    ) -> RelayedAdverts:
        adverts = [
            (advert.address, advert.rssi_dbm, advert.data, round(1000 * (now_s - heard_s)))
            for advert, heard_s in timed
        ]
        return RelayedAdverts(anchor=self._anchor, total=total, adverts=adverts, receipt=receipt)


def run_advert_relay(site: Site, node: str, stop: threading.Event, *, anchor: str) -> None:
    with open_link(site, [site.topics.to_node(node, "adverts")]) as link:

        def send(message: RelayedAdverts) -> None:
            if link.connected:
                link.publish(site.topics.from_node(node, "adverts"), message.model_dump_json().encode())

        def turn() -> bool:
            while message := link.receive(0):
                outbox.confirm(message.payload[:64].decode(errors="replace"))
            outbox.flush(time.monotonic())
            return not stop.is_set()

        outbox = Outbox(anchor, send)
        adapter = site.file.anchors[anchor].adapter
        receiver = OwnBluetooth(anchor, adapter, lambda heard: outbox.add(heard, time.monotonic()))
        run_receivers([receiver], turn, SEND_EVERY_S)
