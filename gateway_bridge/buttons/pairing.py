"""Find a button by its being pressed. It does no I/O.

For the first few seconds it only listens, to learn which frames are in the air at rest. After that, any press from a
button that is close to a receiver, and is not listed, becomes a candidate for the admin to choose.
"""

import math
from typing import Literal, NamedTuple

from mibes.core.errors import Rejected
from mibes.receivers import adverts, bthome
from mibes.receivers.adverts import Advert

LISTEN_S = 4.0
OPEN_S = 60.0
CLOSE_DBM = -70
MOST_CANDIDATES = 10
MOST_RESTING = 20_000

Kind = Literal["bthome", "encrypted", "ibeacon"]


class Candidate(NamedTuple):
    kind: Kind
    anchor: str
    advert: Advert


class Pairing:
    def __init__(self) -> None:
        self.candidates: dict[int, Candidate] = {}  # by address
        self._began_s = -math.inf
        self._resting: set[tuple[int, str]] = set()

    def start(self, now_s: float) -> None:
        self._began_s = now_s
        self.candidates = {}
        self._resting = set()

    def state(self, now_s: float) -> Literal["listening", "waiting", "off"]:
        if now_s - self._began_s < LISTEN_S:
            return "listening"
        return "waiting" if now_s - self._began_s < OPEN_S else "off"

    def hear(self, anchor: str, advert: Advert, now_s: float) -> None:
        """For an advert from an address that is not listed."""
        state = self.state(now_s)
        if state == "off":
            return
        frame = advert.address, str(adverts.beacon_in(advert.data))
        if state == "listening" and len(self._resting) < MOST_RESTING:
            self._resting.add(frame)
        has_room = len(self.candidates) < MOST_CANDIDATES and advert.address not in self.candidates
        is_wanted = state == "waiting" and has_room and advert.rssi_dbm >= CLOSE_DBM
        if is_wanted and (kind := _kind_of_press(advert, is_new_frame=frame not in self._resting)):
            self.candidates[advert.address] = Candidate(kind, anchor, advert)


def _kind_of_press(advert: Advert, *, is_new_frame: bool) -> Kind | None:
    """Without its key, nobody can tell whether an encrypted advert is a press."""
    service_data = adverts.bthome_in(advert.data)
    if service_data is None:
        return "ibeacon" if is_new_frame and adverts.beacon_in(advert.data) else None
    if bthome.is_encrypted(service_data):
        return "encrypted"
    try:
        return "bthome" if bthome.read_packet(service_data).is_pressed else None
    except Rejected:
        return None
