"""Turn each resident's room, second by second, into stays, and write them now and then."""

import time
from collections import deque
from collections.abc import Mapping

from gateway_bridge.location.rooms import Followed
from gateway_bridge.now import Now
from gateway_bridge.people.register import Register
from gateway_bridge.people.ward_book import Stay, WardBook, repair_ward_book
from gateway_bridge.supervision import Worker
from mibes.core.database import STORAGE_ERRORS
from mibes.core.errors import NewerFormat
from mibes.core.pacing import Every
from mibes.core.retention import sweeps
from mibes.core.salvage import suggests_damage
from mibes.site import Site

WRITE_EVERY_S = 60.0
GAP_MS = 60_000  # after a longer silence, nobody knows where they were
MOST_UNWRITTEN = 100_000
LOOK_S = 0.2


class Whereabouts:
    def __init__(self, site: Site) -> None:
        self.trouble = ""
        self.is_write_wanted = False
        self._site = site
        self._present: dict[int, Stay] = {}  # by resident
        self._ended: deque[Stay] = deque(maxlen=MOST_UNWRITTEN)

    # On the main loop

    def note(self, register: Register, tags: Mapping[int, Followed], now: Now) -> None:
        present = {}
        for tag, resident in register.by_tag.items():
            followed = tags.get(tag)
            if followed is None or not (room := followed.place.room or followed.place.zone):
                continue
            heard_ms = now.utc_ms - round(1000 * (now.monotonic_s - followed.heard_s))
            if heard_ms < resident.wearings[-1].start_ms:
                continue
            stay = self._present.get(resident.id)
            if stay and stay.room == room and stay.start_ms <= heard_ms < stay.end_ms + GAP_MS:
                present[resident.id] = stay._replace(end_ms=heard_ms)
            else:
                present[resident.id] = Stay(resident.id, heard_ms, heard_ms, room)
        for resident_id, stay in self._present.items():
            if resident_id not in present or present[resident_id].start_ms != stay.start_ms:
                self._ended.append(stay)
        self._present = present

    def forget(self, resident: int) -> None:
        self._present = {other: stay for other, stay in self._present.items() if other != resident}
        self._ended = deque((stay for stay in list(self._ended) if stay.resident != resident), MOST_UNWRITTEN)

    # On any thread

    def unwritten(self, resident: int) -> list[Stay]:
        return [stay for stay in [*list(self._ended), *self._present.values()] if stay.resident == resident]

    # On its own thread

    def run(self, worker: Worker) -> None:
        writes = Every(WRITE_EVERY_S, first_after_s=WRITE_EVERY_S)
        expiries = sweeps()
        may_be_damaged = True
        is_last_turn = False
        while not is_last_turn:
            is_last_turn = not worker.wait(LOOK_S)
            if not (writes.due() or is_last_turn or self.is_write_wanted):
                continue
            try:
                if may_be_damaged:
                    repair_ward_book(self._site)
                self._write(is_sweep_due=expiries.due())
                self.trouble = ""
                may_be_damaged = False
            except (*STORAGE_ERRORS, NewerFormat) as error:
                self.trouble = str(error)
                may_be_damaged = suggests_damage(error)
            self.is_write_wanted = False

    def _write(self, *, is_sweep_due: bool) -> None:
        queue = self._ended
        ended = list(queue)
        if not (ended or self._present or is_sweep_due):
            return
        with WardBook(self._site) as book:
            book.add_stays([*ended, *self._present.values()])
            for _ in ended:
                queue.popleft()
            if is_sweep_due:
                book.expire(self._site.file.retention_days, round(time.time() * 1000), time.monotonic())
