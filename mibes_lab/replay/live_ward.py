"""Tags played in real time, in the words of our own gateway, who press, fall or leave when the console says so."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import cycle
from typing import Protocol

import numpy as np

from mibes.core.records import Window
from mibes.core.walks import Walk
from mibes.messaging.sqlite_link import open_link
from mibes.site import Site
from mibes.tasks.fall.motion import MotionMessage
from mibes.tasks.fall.wrist import LYING_S, Wrist
from mibes.tasks.radio.simulation.floor import WARD, WARD_WITH_EXIT, Floor
from mibes.tasks.radio.simulation.residents import Resident
from mibes.wire.gateway_row import format_row
from mibes.wire.signatures import with_checksum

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


def residents(site: Site, count: int, seed: int) -> dict[int, Wearer]:
    at_risk = {tag for tag, listed in site.file.tags.items() if listed.at_risk}
    return {
        tag: Resident(
            tag,
            np.random.default_rng([seed, tag, 1]),
            presses=False,
            floor=floor_of(site),
            indoors=tag in at_risk,
        )
        for tag in range(1, count + 1)
    }


def floor_of(site: Site) -> Floor:
    return WARD_WITH_EXIT if site.file.anchors.keys() >= WARD_WITH_EXIT.anchors.keys() else WARD


def device_row(window: Window) -> bytes:
    return with_checksum(f"{format_row(window).rstrip()},{window.status},")


def play_live(
    site: Site, wearers: Mapping[int, Wearer], send: Callable[[bytes], object], stop: threading.Event
) -> None:
    by_name = {str(tag).encode(): wearer for tag, wearer in wearers.items()}
    wrists = {
        wearer: Wrist(np.random.default_rng(wearer.tag))
        for wearer in wearers.values()
        if isinstance(wearer, Resident) and "fall" in site.watched
    }
    epoch_s = time.time()
    started_s, second = time.monotonic(), 0
    with open_link(site, [site.topics.of("simulator", deed) for deed in ("press", "fall", "leave")]) as link:
        while not stop.wait(started_s + second - time.monotonic()):
            second += 1
            while message := link.receive(0):
                match site.topics.parts(message.topic)[1], by_name.get(message.payload):
                    case "press", asked if asked:
                        asked.press(RESET_AFTER_S + 1)
                    case "leave", Resident() as resident:
                        resident.leave()
                    case "fall", Resident() as resident if resident in wrists:
                        resident.halt(LYING_S)
                        wrists[resident].fall()
            for resident, wrist in wrists.items():
                motion = MotionMessage.of(wrist.second(epoch_s + second - 2, walking=resident.is_walking))
                link.publish(site.topics.of("motion", resident.tag), motion.model_dump_json().encode())
            uptime_ms = second * 1000 % 2**32
            lines = [
                device_row(window) for wearer in wearers.values() if (window := wearer.window(uptime_ms))
            ]
            lines.append(with_checksum(f"#MG1,{uptime_ms},0,0"))
            lines += [with_checksum(f"#MH1,{anchor.name},{second},0") for anchor in site.layout.anchors]
            with suppress(ConnectionRefusedError):  # a bridge on UDP may be restarting
                send(b"".join(lines))
            link.publish(site.topics.of("simulator", "tags"), b" ".join(by_name))
