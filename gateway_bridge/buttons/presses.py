"""Tell a bought button's new press from one that is already known. It does no I/O.

A press is a burst of adverts, which several receivers hear, and a relay may pass on late.

| The button        | and its advert is the same press if it                                            |
|-------------------|-----------------------------------------------------------------------------------|
| encrypts          | has a counter that has been passed. So an advert that is replayed raises nothing  |
| numbers packets   | has the same number as a press that was heard within 30 s                         |
| does neither      | comes within 3 s of one                                                           |
| changes its frame | comes within 10 s of one, and the resting frame has not been heard between        |
"""

import math
import zlib
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mibes.core.errors import Rejected
from mibes.receivers import adverts, bthome
from mibes.receivers.adverts import Advert
from mibes.site.schema import ButtonSection

SAME_PACKET_S = 30.0
SAME_BURST_S = 3.0
SAME_FRAME_S = 10.0
RESTED_S = (
    2.0  # some pendants mix their two frames, so a rest counts only this long after the last pressed one
)
LOW_PERCENT = 20
REMEMBERED = 128
OVERTAKING = 16  # by how much one relay's counter may be behind another's
RESTARTED_BELOW = 100  # a button may count afresh after its battery is changed


class Reading(NamedTuple):
    tag: int
    is_new_press: bool
    has_low_battery: bool


@dataclass
class _Burst:
    name: int | None  # the packet's id
    first_s: float
    last_s: float
    rested_s: float = math.inf


@dataclass
class _State:
    bursts: deque[_Burst] = field(default_factory=lambda: deque(maxlen=8))
    has_low_battery: bool = False
    # For one that encrypts: the counter of its last press, and a checksum of each of its latest
    counter: int = -1
    checksums: deque[int] = field(default_factory=lambda: deque(maxlen=REMEMBERED))


class Buttons:
    def __init__(self, saved: Mapping[str, Any]) -> None:
        self.by_tag: Mapping[int, ButtonSection] = {}
        self.changes: dict[str, Any] = {}  # for the bridge to take, and remember
        self._by_address: dict[int, tuple[int, ButtonSection]] = {}
        self._states = {
            int(address): _State(counter=counter, checksums=deque(checksums, REMEMBERED))
            for address, (counter, checksums) in saved.items()
        }

    def use(self, by_tag: Mapping[int, ButtonSection]) -> None:
        self.by_tag = by_tag
        self._by_address = {
            adverts.address_number(button.address): (tag, button) for tag, button in by_tag.items()
        }

    def tag_of(self, address: int) -> int | None:
        return self._by_address[address][0] if address in self._by_address else None

    def read(self, advert: Advert, heard_s: float) -> Reading | None:
        """For an advert from a listed address. None if it shows nothing of the button, not even that it is there."""
        tag, button = self._by_address[advert.address]
        state = self._states.setdefault(advert.address, _State())
        if button.pressed_frame:
            beacon = adverts.beacon_in(advert.data)
            is_pressed = beacon is not None and str(beacon) == button.pressed_frame
            return Reading(tag, _is_new_frame(state, is_pressed, heard_s), has_low_battery=False)

        if (service_data := adverts.bthome_in(advert.data)) is None:
            return None
        packet = bthome.read_packet(service_data, advert.address, button.key_bytes)
        if packet.counter is None:
            is_new = packet.is_pressed and _is_new_burst(state, packet.packet_id, heard_s)
        else:
            is_new = self._is_new_counter(advert, state, packet, heard_s)
        if packet.battery_percent is not None:
            state.has_low_battery = packet.battery_percent <= LOW_PERCENT
        return Reading(tag, is_new, state.has_low_battery)

    def _is_new_counter(self, advert: Advert, state: _State, packet: bthome.Packet, heard_s: float) -> bool:
        counter = packet.counter or 0
        checksum = zlib.crc32(repr(packet).encode())
        is_fresh = any(abs(heard_s - burst.first_s) < SAME_PACKET_S for burst in state.bursts)
        if checksum in state.checksums:
            if not is_fresh:
                raise Rejected("replayed_advert", "an encrypted press has come again")
            return False
        is_overtaken = is_fresh and state.counter - counter <= OVERTAKING
        has_restarted = counter < RESTARTED_BELOW and state.counter - counter > OVERTAKING
        if counter <= state.counter and not (is_overtaken or has_restarted):
            raise Rejected("replayed_advert", "an encrypted advert's counter has been passed")
        if not packet.is_pressed:
            return False

        state.counter = max(state.counter, counter) if is_overtaken else counter
        state.checksums.append(checksum)
        self.changes[str(advert.address)] = [state.counter, list(state.checksums)]
        # A button may count each advert of a burst, while their packet id stays the same.
        return _is_new_burst(state, packet.packet_id, heard_s)


def _is_new_burst(state: _State, packet_id: int | None, heard_s: float) -> bool:
    within_s = SAME_BURST_S if packet_id is None else SAME_PACKET_S
    for burst in state.bursts:
        if burst.name == packet_id and burst.first_s - within_s < heard_s < burst.last_s + within_s:
            burst.last_s = max(burst.last_s, heard_s)
            return False
    state.bursts.append(_Burst(packet_id, heard_s, heard_s))
    return True


def _is_new_frame(state: _State, is_pressed: bool, heard_s: float) -> bool:
    if not is_pressed:
        if state.bursts and heard_s > (latest := state.bursts[-1]).last_s + RESTED_S:
            latest.rested_s = min(latest.rested_s, heard_s)
        return False
    for burst in state.bursts:
        if burst.first_s - RESTED_S < heard_s < min(burst.last_s + SAME_FRAME_S, burst.rested_s):
            burst.last_s = max(burst.last_s, heard_s)
            return False
    state.bursts.append(_Burst(None, heard_s, heard_s))
    return True
