"""Tags played in real time, in the words of our own gateway, with buttons that the console can press."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import cycle
from typing import Protocol

import numpy as np

from mibes.links import open_link
from mibes.recording import Walk
from mibes.records import Window
from mibes.rows import format_row
from mibes.seals import with_checksum
from mibes.site import Site
from mibes_lab.ward.residents import Resident

RESET_AFTER_S = 4  # as if someone had reset the tag. The alarm stays open all the same


class Wearer(Protocol):
    def press(self, lasting_s: int) -> None: ...

    def window(self, end_ms: int) -> Window | None: ...


class RecordedWearer:
    """Goes through one recorded walk again and again."""

    def __init__(self, walk: Walk) -> None:
        self._windows, self._seq, self._alarm_s = cycle(walk.windows), 0, 0

    def press(self, lasting_s: int) -> None:
        self._seq, self._alarm_s = (self._seq + 1) % 256, lasting_s

    def window(self, end_ms: int) -> Window:
        self._alarm_s = max(self._alarm_s - 1, 0)
        return next(self._windows)._replace(time_ms=end_ms, seq=self._seq, status=int(self._alarm_s > 0))


def residents(count: int, seed: int) -> dict[int, Wearer]:
    wearers = (
        Resident(tag, np.random.default_rng([seed, tag, 1]), presses=False) for tag in range(1, count + 1)
    )
    return {wearer.tag: wearer for wearer in wearers}


def device_row(window: Window) -> bytes:
    return with_checksum(f"{format_row(window).rstrip()},{window.status},")


def play_live(
    site: Site, wearers: Mapping[int, Wearer], send: Callable[[bytes], object], stop: threading.Event
) -> None:
    by_name = {str(tag).encode(): wearer for tag, wearer in wearers.items()}
    started_s, second = time.monotonic(), 0
    with open_link(site, [site.topics.of("simulator", "press")]) as link:
        while not stop.wait(started_s + second - time.monotonic()):
            second += 1
            while message := link.receive(0):
                if pressed := by_name.get(message[1]):
                    pressed.press(RESET_AFTER_S + 1)
            uptime_ms = second * 1000 % 2**32
            lines = [
                device_row(window) for wearer in wearers.values() if (window := wearer.window(uptime_ms))
            ]
            lines.append(with_checksum(f"#MG1,{uptime_ms},0,0"))
            lines += [with_checksum(f"#MH1,{anchor.name},{second},0") for anchor in site.layout.anchors]
            with suppress(ConnectionRefusedError):  # a bridge on UDP may be restarting
                send(b"".join(lines))
            link.publish(site.topics.of("simulator", "tags"), b" ".join(by_name))
