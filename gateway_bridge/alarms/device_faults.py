"""Silence is a fault. So are a weak battery, a stuck button, and two devices with one id.

A device is watched once it has sent a heartbeat, or as soon as any has if the site file lists it. The
paper's devices send none, so their health is unknown.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from gateway_bridge.alarms.lifecycle import OpenAlarms
from gateway_bridge.alarms.wearers import Wearers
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
from mibes.learning.live import live_tasks
from mibes.site import Site

LINGER_S = 60.0  # a fault whose signs come and go clears this long after the last
MAX_DEVICES = 2000  # of each kind, besides those that the site file lists
PASSING = "passing:"

DeviceKind = str  # "gateway", "anchor", "tag", "node", or what a worn task calls its device
Cause = Literal["silent", "deaf", "battery", "stuck", "flawed"]

CAUSES: dict[Cause, str] = {
    "silent": "is silent",
    "deaf": "is running, but hears nothing",
    "battery": "has a low battery",
    "stuck": "has its button stuck down",
    "flawed": "sends data that is of no use",
}


class Device(NamedTuple):
    kind: DeviceKind
    name: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.name}"

    def fault_key(self, cause: Cause) -> str:
        return f"{cause}:{self.kind}:{self.name}"


GATEWAY = Device("gateway", "gateway")


@dataclass
class _Watch:
    since_s: float  # the start of the present silence
    heard_s: float | None = None
    adverts: int = -1  # an anchor's count of what it has heard
    adverts_s: float = 0.0  # when that count last changed


class Health:
    def __init__(
        self, site: Site, alarms: OpenAlarms, wearers: Wearers, watched: Iterable[str], now: Now
    ) -> None:
        self.changes: dict[str, bool | None] = {}  # devices to remember, or with None to forget
        self.dead_anchors: tuple[str, ...] = ()
        self.patience_s: dict[str, float] = {}  # by tag, for a bought button that speaks seldom
        self._site = site
        self._alarms = alarms
        self._wearers = wearers
        self._listed: list[Device] = []
        self._nodes = [Device("node", node) for node in site.layout.nodes]
        # With neither a broker nor live scoring, a site works without its nodes.
        self._needed = [*self._nodes] if site.file.broker or site.watched else []
        self._needed += [Device("anchor", name) for name in site.file.receivers]
        self._expected: set[Device] = set()
        # For each kind of device that a resident wears, the words for its silence
        self._worn = {"tag": "cannot be heard"}
        self._worn |= {live.device: live.silence for live in live_tasks(site).values() if live.is_worn}
        self._watches: dict[Device, _Watch] = {}
        self._strangers: Counter[DeviceKind] = Counter()  # how many are watched that the site does not list
        self._last_sign_s: dict[str, float] = {}  # by the key of a passing fault
        self._gateway_counts: GatewayBeat | None = None
        self.follow_register(set(), now)
        for text in watched:
            self._watch(Device._make(text.split(":", 1)), now)
        for device in self._needed:
            self._watch(device, now)

    def follow_register(self, changed_tags: Collection[int], now: Now) -> None:
        """A tag that changes hands loses its faults. If a cause remains, its fault returns with the right name."""
        anchors = [
            Device("anchor", name)
            for name, anchor in self._site.file.anchors.items()
            if not anchor.unsigned or anchor.link == "esphome"
        ]
        self._listed = [*anchors, *(Device("tag", str(tag)) for tag in self._wearers.register.by_tag)]
        self._expected = {*self._listed, *self._nodes}
        self._strangers = Counter(device.kind for device in self._watches if device not in self._expected)
        for device, watch in self._watches.items():
            if device.kind in self._worn and int(device.name) in changed_tags:
                watch.since_s = now.monotonic_s
        for alarm in list(self._alarms.by_key.values()):
            if alarm.kind == "fault" and alarm.tag in changed_tags:
                self._alarms.fault(alarm.key, None, now)

    def heard(self, device: Device, now: Now) -> _Watch:
        watch = self._watch(device, now)
        if watch.heard_s is None and device in self._watches:
            self.changes[str(device)] = True
        watch.since_s = now.monotonic_s
        watch.heard_s = now.monotonic_s
        self._set_fault(device, "silent", False, now)
        return watch

    def worn_heard(self, device: Device, flaw: str | None, now: Now) -> None:
        """`flaw` says why its data is of no use."""
        self.heard(device, now)
        tag = int(device.name)
        text = flaw and f"The {device.kind} of {self._wearers.label(tag)} {flaw}."
        if self._wearers.is_expected(tag):
            self._alarms.fault(device.fault_key("flawed"), text, now, **self._wearers.fields(tag))

    def on_beat(self, beat: AnchorBeat | GatewayBeat, now: Now) -> None:
        if isinstance(beat, GatewayBeat):
            self._on_gateway_beat(beat, now)
        else:
            self._on_anchor_beat(beat, now)

    def on_sighting(self, sighting: Sighting, now: Now) -> None:
        if sighting.flags & UNCONFIRMED:  # it may be old, and a summary follows if it is not
            return
        device = Device("tag", str(sighting.window.tag))
        self.heard(device, now)
        self._set_fault(device, "battery", bool(sighting.flags & LOW_BATTERY), now)
        self._set_fault(device, "stuck", bool(sighting.flags & STUCK), now)
        if sighting.flags & TWIN:
            self.passing(f"twin:{device}", f"Two tags both have the id {device.name}.", now)

    def unverified(self, now: Now) -> None:
        text = (
            "Reports are arriving that cannot be verified. Check the anchors' settings and the buttons' keys."
        )
        self.passing("unverified", text, now)

    def passing(self, key: str, text: str, now: Now) -> None:
        """Raise a fault that clears a minute after the last call."""
        self._last_sign_s[PASSING + key] = now.monotonic_s
        self._alarms.fault(PASSING + key, text, now)

    def retire(self, fault_key: str, now: Now) -> None:
        """A silent device is forgotten until it is heard again, unless the site lists it."""
        for device in list(self._watches):
            if fault_key == device.fault_key("silent"):
                self._alarms.fault(device.fault_key("flawed"), None, now)
                del self._watches[device]
                self.changes[str(device)] = None
                if device not in self._expected:
                    self._strangers[device.kind] -= 1

    def tick(self, now: Now) -> None:
        self._clear_passing_faults(now)
        anchors = [device for device in self._watches if device.kind == "anchor"]
        any_heartbeat = bool(anchors) or GATEWAY in self._watches
        for device in (self._listed if any_heartbeat else []) + self._needed:
            self._watch(device, now)

        # With no anchor heard, every tag would seem to be missing. One fault at the cause says more.
        is_blind = all(self.has_fault(anchor, "silent") for anchor in anchors)
        # The same holds for the tags whose reports are being shed, which are never the listed ones.
        is_shedding = f"{PASSING}shedding" in self._alarms.by_key
        for device, watch in self._watches.items():
            is_worn = device.kind in self._worn
            limit_s = (
                self._alarms.settings.tag_missing_after_s if is_worn else self._alarms.settings.silent_after_s
            )
            if device.kind == "tag":
                limit_s = self.patience_s.get(device.name, limit_s)
            is_unhearable = device.kind == "tag" and (
                is_blind or (is_shedding and device not in self._expected)
            )
            if is_unhearable or (is_worn and not self._wearers.is_expected(int(device.name))):
                watch.since_s = now.monotonic_s
            elif now.monotonic_s - watch.since_s >= limit_s:
                self._set_fault(device, "silent", True, now)
        self.dead_anchors = tuple(
            anchor.name
            for anchor in anchors
            if self.has_fault(anchor, "silent") or self.has_fault(anchor, "deaf")
        )

    def has_fault(self, device: Device, cause: Cause) -> bool:
        return device.fault_key(cause) in self._alarms.by_key

    @property
    def wearables(self) -> list[int]:
        return [int(device.name) for device in self._watches if device.kind in self._worn.keys() - {"tag"}]

    def view(self, now: Now) -> list[dict[str, Any]]:
        return [self._view_of(device, now) for device in self._devices()]

    def equipment_view(self, now: Now) -> list[dict[str, Any]]:
        """Without what residents wear."""
        return [self._view_of(device, now) for device in self._devices() if device.kind not in self._worn]

    def worn_problems(self, tag: int) -> list[str]:
        """The causes of its faults. One of a wearable is just the wearable's kind."""
        own = Device("tag", str(tag))
        problems: list[str] = [cause for cause in CAUSES if self.has_fault(own, cause)]
        if f"{PASSING}twin:{own}" in self._alarms.by_key:
            problems.append("twin")
        for kind in self._worn.keys() - {"tag"}:
            if any(self.has_fault(Device(kind, own.name), cause) for cause in CAUSES):
                problems.append(kind)
        return problems

    def _devices(self) -> Iterable[Device]:
        anchors = [Device("anchor", name) for name in self._site.file.anchors]
        return dict.fromkeys([GATEWAY, *anchors, *self._nodes, *self._listed, *self._watches])

    def _view_of(self, device: Device, now: Now) -> dict[str, Any]:
        heard_s = self._watches[device].heard_s if device in self._watches else None
        faults: list[str] = [cause for cause in CAUSES if self.has_fault(device, cause)]
        for state, key in (("twin", f"{PASSING}twin:{device}"), ("storage", f"storage:{device}")):
            if key in self._alarms.by_key:
                faults.append(state)
        state = "unknown" if heard_s is None else "ok"
        return {
            "kind": device.kind,
            "name": device.name,
            "state": faults[0] if faults else state,
            "quiet_s": None if heard_s is None else round(now.monotonic_s - heard_s),
        }

    def _on_gateway_beat(self, beat: GatewayBeat, now: Now) -> None:
        self.heard(GATEWAY, now)
        before = self._gateway_counts or beat
        self._gateway_counts = beat
        if beat.refused > before.refused:
            self.unverified(now)
        if beat.dropped > before.dropped:
            self.passing("overload", "The gateway is dropping routine rows: it has too many tags.", now)

    def _on_anchor_beat(self, beat: AnchorBeat, now: Now) -> None:
        column = self._site.layout.column(beat.name)
        device = Device("anchor", beat.name if column is None else self._site.layout.anchors[column].name)
        watch = self.heard(device, now)
        if beat.adverts != watch.adverts:
            if watch.adverts >= 0:
                self._set_fault(device, "deaf", False, now)
            watch.adverts = beat.adverts
            watch.adverts_s = now.monotonic_s
        elif now.monotonic_s - watch.adverts_s >= self._alarms.settings.silent_after_s:
            self._set_fault(device, "deaf", True, now)
        if beat.twin:
            self.passing(f"twin:{device}", f"Two anchors are both named {device.name}.", now)

    def _clear_passing_faults(self, now: Now) -> None:
        # One that was restored from the log has had no sign yet, so its minute starts now.
        open_keys = [key for key in self._alarms.by_key if key.startswith(PASSING)]
        self._last_sign_s = {key: self._last_sign_s.get(key, now.monotonic_s) for key in open_keys}
        for key, last_sign_s in self._last_sign_s.items():
            if now.monotonic_s - last_sign_s >= LINGER_S:
                self._alarms.fault(key, None, now)

    def _watch(self, device: Device, now: Now) -> _Watch:
        if watch := self._watches.get(device):
            return watch
        watch = _Watch(now.monotonic_s)
        if device not in self._expected:
            if self._strangers[device.kind] >= MAX_DEVICES:
                text = f"More than {MAX_DEVICES:,} {device.kind}s are heard, so the silence of some would be missed."
                self.passing(f"unwatched:{device.kind}", text, now)
                return watch
            self._strangers[device.kind] += 1
        self._watches[device] = watch
        return watch

    def _set_fault(self, device: Device, cause: Cause, is_present: bool, now: Now) -> None:
        key = device.fault_key(cause)
        if is_present == (key in self._alarms.by_key):
            return
        if not is_present:
            self._alarms.fault(key, None, now)
        elif device.kind in self._worn:
            tag = int(device.name)
            words = self._worn[device.kind] if cause == "silent" else CAUSES[cause]
            if tag not in self._wearers.register.returned_tags:
                fields = self._wearers.fields(tag) | {"can_retire": device.kind != "tag"}
                self._alarms.fault(key, f"{self._wearers.label(tag)} {words}.", now, **fields)
        else:
            name = "The gateway" if device == GATEWAY else f"{device.kind.capitalize()} {device.name}"
            anchor = self._site.file.anchors.get(device.name) if device.kind == "anchor" else None
            place = {"zone": anchor.zone, "room": anchor.room} if anchor else {}
            self._alarms.fault(key, f"{name} {CAUSES[cause]}.", now, **place)
