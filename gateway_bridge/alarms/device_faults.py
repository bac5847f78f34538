"""Silence is a fault. So are a weak battery, a stuck button, and two devices with one id.

A device is watched once it has sent a heartbeat, or as soon as any has if the site file lists it. The
paper's devices send none, so their health is unknown.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gateway_bridge.alarms.lifecycle import Book
from gateway_bridge.intake.sightings import (
    LOW_BATTERY,
    STUCK,
    TWIN,
    UNCONFIRMED,
    AnchorBeat,
    GatewayBeat,
    Sighting,
)
from gateway_bridge.now import Now
from mibes.site import Site

LINGER_S = 60.0  # a fault whose signs come and go clears this long after the last
MAX_DEVICES = 2000

DeviceKind = Literal["gateway", "anchor", "tag", "node", "wearable"]


class Device(NamedTuple):
    kind: DeviceKind
    name: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.name}"


GATEWAY = Device("gateway", "gateway")


@dataclass
class _Watch:
    since_s: float  # the start of the present silence
    heard_s: float | None = None
    adverts: int = -1
    adverts_s: float = 0.0


class Health:
    def __init__(self, site: Site, book: Book, watched: Iterable[str], now: Now) -> None:
        self.changes: dict[str, bool | None] = {}  # devices to remember, or with None to forget
        self.dead_anchors: tuple[str, ...] = ()
        self._site, self._book, self._limits = site, book, site.file.alarms
        self._listed = [
            *(Device("anchor", name) for name, anchor in site.file.anchors.items() if not anchor.unsigned),
            *(Device("tag", str(tag)) for tag in site.file.tags),
        ]
        self._nodes = [Device("node", node) for node in site.layout.nodes]
        self._needed = self._nodes if site.file.broker or site.watched else []
        self._watches: dict[Device, _Watch] = {}
        self._lingering = {key: now.monotonic_s for key in book.open if key.startswith("passing:")}
        self._gateway_counts: GatewayBeat | None = None
        for text in watched:
            self._watch(Device._make(text.split(":", 1)), now)
        for node in self._needed:
            self._watch(node, now)

    def heard(self, device: Device, now: Now) -> _Watch:
        watch = self._watch(device, now)
        if watch.heard_s is None and device in self._watches:
            self.changes[str(device)] = True
        watch.since_s = watch.heard_s = now.monotonic_s
        self._book.fault(f"silent:{device}", None, now)
        return watch

    def on_beat(self, beat: AnchorBeat | GatewayBeat, now: Now) -> None:
        if isinstance(beat, GatewayBeat):
            self.heard(GATEWAY, now)
            before, self._gateway_counts = self._gateway_counts or beat, beat
            if beat.refused > before.refused:
                self.unverified(now)
            if beat.dropped > before.dropped:
                self.passing("overload", "The gateway is dropping routine rows: it has too many tags.", now)
            return
        column = self._site.layout.column(beat.name)
        device = Device("anchor", beat.name if column is None else self._site.layout.anchors[column].name)
        watch = self.heard(device, now)
        if beat.adverts != watch.adverts:
            if watch.adverts >= 0:
                self._book.fault(f"deaf:{device}", None, now)
            watch.adverts, watch.adverts_s = beat.adverts, now.monotonic_s
        elif now.monotonic_s - watch.adverts_s >= self._limits.silent_after_s:
            self._fault("deaf", device, "is running, but hears nothing", now)
        if beat.twin:
            self.passing(f"twin:{device}", f"Two anchors are both named {device.name}.", now)

    def on_sighting(self, sighting: Sighting, now: Now) -> None:
        if sighting.flags & UNCONFIRMED:  # it may be old, and a summary follows if it is not
            return
        device = Device("tag", str(sighting.window.tag))
        self.heard(device, now)
        self._fault("battery", device, "has a low battery" if sighting.flags & LOW_BATTERY else None, now)
        self._fault("stuck", device, "has its button stuck down" if sighting.flags & STUCK else None, now)
        if sighting.flags & TWIN:
            self.passing(f"twin:{device}", f"Two tags both have the id {device.name}.", now)

    def unverified(self, now: Now) -> None:
        self.passing(
            "unverified", "Reports are arriving that cannot be verified. Check the anchors' settings.", now
        )

    def passing(self, key: str, text: str, now: Now) -> None:
        self._lingering[f"passing:{key}"] = now.monotonic_s
        self._book.fault(f"passing:{key}", text, now)

    def retire(self, fault_key: str) -> None:
        """A person has closed this fault. A silent device that the site file does not list is forgotten."""
        for device in list(self._watches):
            if fault_key == f"silent:{device}":
                del self._watches[device]
                self.changes[str(device)] = None

    def tick(self, now: Now) -> None:
        for key, last_s in list(self._lingering.items()):
            if now.monotonic_s - last_s >= LINGER_S:
                self._book.fault(key, None, now)
                del self._lingering[key]
        anchors = [device for device in self._watches if device.kind == "anchor"]
        for device in (self._listed if anchors or GATEWAY in self._watches else []) + self._needed:
            self._watch(device, now)
        # With no anchor heard, every tag would seem to be missing. One fault at the cause says more.
        blind = all(f"silent:{anchor}" in self._book.open for anchor in anchors)
        for device, watch in self._watches.items():
            limit_s = (
                self._limits.tag_missing_after_s
                if device.kind in ("tag", "wearable")
                else self._limits.silent_after_s
            )
            if device.kind == "tag" and blind:
                watch.since_s = now.monotonic_s
            elif now.monotonic_s - watch.since_s >= limit_s:
                self._fault("silent", device, "cannot be heard" if device.kind == "tag" else "is silent", now)
        self.dead_anchors = tuple(
            a.name for a in anchors if f"silent:{a}" in self._book.open or f"deaf:{a}" in self._book.open
        )

    @property
    def wearables(self) -> list[int]:
        return [int(device.name) for device in self._watches if device.kind == "wearable"]

    def view(self, now: Now) -> list[dict[str, Any]]:
        anchors = [Device("anchor", name) for name in self._site.file.anchors]
        devices = []
        for device in dict.fromkeys([GATEWAY, *anchors, *self._nodes, *self._listed, *self._watches]):
            heard_s = self._watches[device].heard_s if device in self._watches else None
            faults = [
                cause
                for cause in ("silent", "deaf", "battery", "stuck")
                if f"{cause}:{device}" in self._book.open
            ]
            faults += ["twin"] * (f"passing:twin:{device}" in self._book.open)
            state = faults[0] if faults else "unknown" if heard_s is None else "ok"
            quiet_s = None if heard_s is None else round(now.monotonic_s - heard_s)
            devices.append({"kind": device.kind, "name": device.name, "state": state, "quiet_s": quiet_s})
        return devices

    def _watch(self, device: Device, now: Now) -> _Watch:
        watch = self._watches.get(device) or _Watch(now.monotonic_s)
        if len(self._watches) < MAX_DEVICES:
            self._watches[device] = watch
        return watch

    def _fault(self, cause: str, device: Device, words: str | None, now: Now) -> None:
        key = f"{cause}:{device}"
        if words is None or key in self._book.open:
            self._book.fault(key, words, now)
        elif device.kind == "tag":
            self._book.fault(
                key, f"{self._site.tag_name(int(device.name))} {words}.", now, tag=int(device.name)
            )
        elif device.kind == "wearable":
            text = f"{self._site.tag_name(int(device.name))} sends no motion, so a fall would go unseen."
            self._book.fault(key, text, now, tag=int(device.name))
        else:
            name = "The gateway" if device == GATEWAY else f"{device.kind.capitalize()} {device.name}"
            anchor = self._site.file.anchors.get(device.name) if device.kind == "anchor" else None
            self._book.fault(
                key, f"{name} {words}.", now, **anchor.model_dump(include={"zone", "room"}) if anchor else {}
            )
