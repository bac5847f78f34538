"""Raw adverts from any other receiver in; the same sightings, reports and heartbeats as our anchors give out."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from gateway_bridge.buttons.pairing import Pairing
from gateway_bridge.buttons.presses import Buttons
from gateway_bridge.intake.lines import Intake
from gateway_bridge.intake.sightings import (
    ALARM,
    LOW_BATTERY,
    TWIN,
    UNCONFIRMED,
    AnchorBeat,
    Batch,
    Origin,
    Sighting,
)
from gateway_bridge.intake.windowing import Report
from gateway_bridge.now import Now
from mibes.core.errors import Rejected
from mibes.core.records import MAX_FOLLOWED_TAGS, Window, plausible_rssi
from mibes.receivers.adverts import Advert, beacon_in
from mibes.site import Site

LATE_MS = 1000  # an older advert can still be a press, but says nothing of where its tag is now
TWINS_S = 5.0
PRESS_WINDOWS_S = 3.0  # for this long after a button's press, its windows are marked as an alarm's


class _State(NamedTuple):
    tag: int
    seq: int | None  # None for a bought button
    flags: int


class AdvertIntake:
    def __init__(self, site: Site, intake: Intake, buttons: Buttons) -> None:
        self.pairing = Pairing()
        self._anchors = site.file.anchors
        self.uuid = site.tags_uuid()
        self._intake = intake
        self._buttons = buttons
        self._senders: dict[
            int, dict[int, float]
        ] = {}  # by tag: when each of its last two addresses was heard
        self._pressed_s: dict[int, float] = {}  # by a bought button's tag

    def take(self, anchor: str, total: int | None, adverts: Sequence[Advert], now: Now) -> Batch:
        batch = Batch(beats=[] if total is None else [AnchorBeat(anchor, total, twin=False)])
        by_state: defaultdict[tuple[_State, bool], list[Advert]] = defaultdict(list)
        for advert in adverts:
            try:
                if state := self._state_in(anchor, advert, now):
                    by_state[state, advert.age_ms > LATE_MS].append(advert)
            except Rejected as error:
                batch.unverified |= error.reason != "replayed_advert"
                self._intake.count_rejected(error, anchor)
        for (state, _), own in by_state.items():
            self._report(anchor, state, own, now, batch)
        return batch

    def _state_in(self, anchor: str, advert: Advert, now: Now) -> _State | None:
        if self._buttons.tag_of(advert.address) is not None:
            reading = self._buttons.read(advert, now.monotonic_s - advert.age_ms / 1000)
            return reading and _State(
                reading.tag, None, ALARM * reading.is_new_press | LOW_BATTERY * reading.has_low_battery
            )
        beacon = beacon_in(advert.data)
        if beacon is None or beacon.uuid != self.uuid:
            self.pairing.hear(anchor, advert, now.monotonic_s)
            return None
        has_twin = self._has_twin(beacon.major, advert.address, now.monotonic_s)
        return _State(beacon.major, beacon.seq, beacon.flags | TWIN * has_twin)

    def _has_twin(self, tag: int, address: int, now_s: float) -> bool:
        senders = self._senders.pop(tag, {})
        others = [
            (other, at_s) for other, at_s in senders.items() if other != address and now_s - at_s < TWINS_S
        ]
        self._senders[tag] = dict([*others[-1:], (address, now_s)])
        if len(self._senders) > MAX_FOLLOWED_TAGS:
            del self._senders[next(iter(self._senders))]
        return bool(others)

    def _report(self, anchor: str, state: _State, adverts: list[Advert], now: Now, batch: Batch) -> None:
        tag, seq, flags = state
        status = flags & ALARM
        age_ms = adverts[0].age_ms
        is_late = age_ms > LATE_MS
        is_admitted = not is_late and self._intake.shedder.admits(tag, now.monotonic_s)
        if not is_admitted and not status:
            return

        self._intake.accepted += 1
        strengths = [advert.rssi_dbm for advert in adverts if plausible_rssi(advert.rssi_dbm)]
        mean_dbm = round(fmean(strengths), 1) if strengths else None
        window = Window(now.utc_ms - age_ms, tag, self._anchors[anchor].zone, anchor, mean_dbm, seq, status)
        origin = Origin.BUTTON if seq is None else Origin.DEVICE
        heard_s = now.monotonic_s - age_ms / 1000
        batch.sightings.append(Sighting(window, origin, heard_s, flags | UNCONFIRMED * is_late))

        if origin is Origin.BUTTON:
            if status:
                self._pressed_s[tag] = heard_s
            status = int(tag in self._pressed_s and heard_s - self._pressed_s[tag] < PRESS_WINDOWS_S)
        if is_admitted and strengths:
            report = Report(*window[:5], len(strengths), seq, status)
            batch.windows += self._intake.windows.add(report, now.monotonic_s)
