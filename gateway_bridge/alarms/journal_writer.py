"""Writes the alarm log on a thread of its own, so that no disk stands between a press and the console.

The main loop hands over changes and gets a ticket. Once `saved_ticket` has reached it, they are on disk.
"""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from gateway_bridge.alarms.journal import Journal, Memories
from gateway_bridge.alarms.records import Alarm, Change
from gateway_bridge.supervision import Worker
from mibes.core.database import STORAGE_ERRORS
from mibes.core.errors import NewerFormat
from mibes.core.salvage import suggests_damage
from mibes.site import Site

RETRY_S = 1.0
CHECKING_S = 15.0  # opening reads the whole log, so only the time beyond this shows a slow disk
MAX_UNSAVED = 50_000  # lines of the audit, while the disk refuses. A call itself is never dropped


@dataclass
class _Unsaved:
    alarms: dict[int, Alarm] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    memories: dict[tuple[str, str], object] = field(default_factory=dict)
    ticket: int = 0
    first_line: int | None = None  # fixed at the first attempt, so that a second attempt doubles nothing


class JournalWriter:
    def __init__(
        self, site: Site, on_opened: Callable[[list[Alarm]], None], on_saved: Callable[[], None]
    ) -> None:
        """Both callbacks run on the writer's thread. `on_opened` gets the alarms that the log holds as open."""
        self.ticket = 0
        self.saved_ticket = 0
        self.dropped = 0
        self.trouble = ""
        self.opened = threading.Event()
        self._site = site
        self._on_opened = on_opened
        self._on_saved = on_saved
        self._waiting = _Unsaved()
        self._writing: _Unsaved | None = None
        self._writing_since_s: float | None = None
        self._progress = threading.Condition()  # never held while the disk is used

    def add(self, changes: Iterable[Change], memories: Memories, alarms: Iterable[Alarm] = ()) -> None:
        """Never waits for the disk. `alarms` are stored as they are, with no line in the audit."""
        with self._progress:
            self._waiting.alarms |= {alarm.id: alarm for alarm in alarms}
            self._waiting.memories |= memories
            for change in changes:
                self._add_change(change)
            self.ticket += 1
            self._waiting.ticket = self.ticket
            self._progress.notify_all()

    def wait_until_saved(self, ticket: int, timeout_s: float) -> bool:
        with self._progress:
            return self._progress.wait_for(lambda: self.saved_ticket >= ticket, timeout_s)

    def writing_for_s(self, now_s: float) -> float:
        since_s = self._writing_since_s
        return 0.0 if since_s is None else now_s - since_s

    def run(self, worker: Worker) -> None:
        while True:
            try:
                self._writing_since_s = time.monotonic() + CHECKING_S
                with Journal(self._site) as journal:
                    self._writing_since_s = None
                    self.opened.set()
                    self._on_opened(self._open_and_unchanged(journal))
                    self._write_until_stopped(journal, worker)
            except (*STORAGE_ERRORS, NewerFormat) as error:
                self.trouble = str(error)
            finally:
                self._writing_since_s = None
            if not worker.wait(RETRY_S):
                return

    def _add_change(self, change: Change) -> None:
        has_room = len(self._waiting.changes) < MAX_UNSAVED
        if has_room:
            self._waiting.changes.append(change)
        else:
            self.dropped += 1
        alarm = change.alarm
        if alarm is None:
            return
        if not has_room and alarm.kind == "fault" and alarm.state == "closed":
            self._waiting.alarms.pop(alarm.id, None)
        else:
            self._waiting.alarms[alarm.id] = alarm

    def _open_and_unchanged(self, journal: Journal) -> list[Alarm]:
        """An alarm with a change that has yet to be written may have been closed, so its row is out of date."""
        stored = journal.open_alarms()
        with self._progress:
            changed = self._waiting.alarms.keys() | (self._writing.alarms.keys() if self._writing else set())
        return [alarm for alarm in stored if alarm.id not in changed]

    def _write_until_stopped(self, journal: Journal, worker: Worker) -> None:
        while self.saved_ticket < self.ticket or not worker.stopping.is_set():
            worker.beat()
            self._writing = self._writing or self._take_waiting()
            try:
                if self._writing:
                    self._write(journal, self._writing)
            except sqlite3.Error as error:
                if suggests_damage(error):
                    raise  # opening the log again repairs it
                self.trouble = str(error)
                self._writing_since_s = None
                if not worker.wait(RETRY_S):
                    return

    def _take_waiting(self) -> _Unsaved | None:
        with self._progress:
            if not self._progress.wait_for(lambda: self._waiting.ticket, timeout=0.1):
                return None
            taken = self._waiting
            self._waiting = _Unsaved()
            return taken

    def _write(self, journal: Journal, unsaved: _Unsaved) -> None:
        self._writing_since_s = time.monotonic()
        unsaved.first_line = unsaved.first_line or journal.next_line
        journal.save(unsaved.alarms.values(), unsaved.changes, unsaved.memories, unsaved.first_line)
        self._writing_since_s = None
        self._writing = None
        self.trouble = ""
        with self._progress:
            self.saved_ticket = unsaved.ticket
            self._progress.notify_all()
        self._on_saved()
