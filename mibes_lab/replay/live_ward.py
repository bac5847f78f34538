"""Tags played in real time, in the words of our own gateway, who press, fall or leave when the console says so."""

import itertools
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Protocol

import numpy as np

from gateway_bridge.people.register_file import RegisterFile
from mibes.core.records import Window
from mibes.core.walks import Walk
from mibes.learning.live import get_live_task
from mibes.learning.simulator import SimulatedWearable, get_simulator
from mibes.messaging.connect import open_link
from mibes.messaging.link import Link, Message
from mibes.site import Site
from mibes.tasks.radio.simulation.buildings import HOME, WARD, WARD_WITH_EXIT, haunts_of
from mibes.tasks.radio.simulation.floor import GARDEN, Floor
from mibes.tasks.radio.simulation.residents import Resident
from mibes.wire.gateway_row import format_row
from mibes.wire.signatures import with_checksum
from mibes_lab.replay.pacing import paced

RESET_AFTER_S = 4  # as if someone had reset the tag. The alarm stays open all the same


class Wearer(Protocol):
    def press(self, lasting_s: int) -> None: ...

    def window(self, end_ms: int) -> Window | None: ...


class RecordedWearer:
    """Goes through one recorded walk again and again."""

    def __init__(self, walk: Walk) -> None:
        self._windows = itertools.cycle(walk.windows)
        self._seq = 0
        self._alarm_s = 0

    def press(self, lasting_s: int) -> None:
        self._seq = (self._seq + 1) % 256
        self._alarm_s = lasting_s

    def window(self, end_ms: int) -> Window:
        self._alarm_s = max(self._alarm_s - 1, 0)
        return next(self._windows)._replace(time_ms=end_ms, seq=self._seq, status=int(self._alarm_s > 0))


def residents(site: Site, count: int, seed: int) -> dict[int, Wearer]:
    """One who is at risk visits the garden only when told to leave."""
    floor = floor_of(site)
    listed = RegisterFile(site).read().by_tag
    wearers: dict[int, Wearer] = {}
    for tag in range(1, count + 1):
        is_at_risk = tag in listed and listed[tag].at_risk
        haunts = [room for room in haunts_of(tag, floor) if not (is_at_risk and room == GARDEN)]
        wearers[tag] = Resident(
            tag, np.random.default_rng([seed, tag, 1]), presses=False, floor=floor, haunts=haunts
        )
    return wearers


def floor_of(site: Site) -> Floor:
    larger = (floor for floor in (HOME, WARD_WITH_EXIT) if site.file.anchors.keys() >= floor.anchors.keys())
    return next(larger, WARD)


def device_row(window: Window) -> bytes:
    return with_checksum(f"{format_row(window).rstrip()},{window.status},")


def play_live(
    site: Site, wearers: Mapping[int, Wearer], send: Callable[[bytes], object], stop: threading.Event
) -> None:
    deeds = [site.topics.of("simulator", deed) for deed in ("press", "leave", *site.watched)]
    with open_link(site, deeds) as link:
        ward = _LiveWard(site, wearers, link)
        for second in paced(itertools.count(1), lambda second: second - 1, speed=1):
            if stop.is_set():
                return
            while message := link.receive(0):
                ward.obey(message)
            ward.publish(second)
            with suppress(ConnectionRefusedError):  # a bridge on UDP may be restarting
                send(ward.serial_lines(second))


class _LiveWard:
    def __init__(self, site: Site, wearers: Mapping[int, Wearer], link: Link) -> None:
        self._site = site
        self._link = link
        self._wearers = {str(tag).encode(): wearer for tag, wearer in wearers.items()}
        self._began_s = time.time()
        self._wearables: dict[tuple[str, Resident], SimulatedWearable] = {}  # by task and wearer
        for task in site.watched:
            simulator = get_simulator(task)
            for wearer in wearers.values():
                if (
                    simulator
                    and isinstance(wearer, Resident)
                    and (wearable := simulator.wearable(wearer.tag))
                ):
                    self._wearables[task, wearer] = wearable

    def obey(self, message: Message) -> None:
        deed = self._site.topics.parts(message.topic)[1]
        wearer = self._wearers.get(message.payload)
        if wearer and deed == "press":
            wearer.press(RESET_AFTER_S + 1)
        elif isinstance(wearer, Resident) and deed == "leave":
            wearer.leave()
        elif isinstance(wearer, Resident) and (deed, wearer) in self._wearables:
            wearer.halt(self._wearables[deed, wearer].begin_emergency())

    def publish(self, second: int) -> None:
        topics = self._site.topics
        for (task, resident), wearable in self._wearables.items():
            payload = wearable.second(self._began_s + second - 2, walking=resident.is_walking)
            self._link.publish(topics.of(get_live_task(task).subject, resident.tag), payload)
        self._link.publish(topics.of("simulator", "tags"), b" ".join(self._wearers))

    def serial_lines(self, second: int) -> bytes:
        uptime_ms = second * 1000 % 2**32
        lines = [
            device_row(window) for wearer in self._wearers.values() if (window := wearer.window(uptime_ms))
        ]
        lines.append(with_checksum(f"#MG1,{uptime_ms},0,0"))
        lines += [with_checksum(f"#MH1,{anchor.name},{second},0") for anchor in self._site.layout.anchors]
        return b"".join(lines)
