"""Keeps the engine's changes on disk. While the disk refuses, alarms carry on and their changes wait here."""

import sqlite3
from collections import deque
from typing import Any

from gateway_bridge.alarms.journal import Journal, Memories
from gateway_bridge.alarms.lifecycle import Book, Change
from gateway_bridge.now import Now
from mibes.errors import MibesError, NewerFormat
from mibes.site import Site

RETRY_S = 1.0
MAX_UNSAVED = 100_000


class Keeper:
    def __init__(self, site: Site, now: Now) -> None:
        self.trouble = ""
        self._site = site
        self._changes: deque[Change] = deque(maxlen=MAX_UNSAVED)
        self._memories: dict[tuple[str, str], object] = {}
        self._retry_s = 0.0
        self._journal: Journal | None = None
        try:
            self._journal = Journal(site)
        except NewerFormat:
            raise
        except MibesError as error:
            self.trouble = str(error)
        # With the log out of reach, Unix seconds are ids that it cannot have used.
        self.book = Book(site.file.alarms, self._journal.next_id() if self._journal else int(now.utc_s))
        self.book.restore(self._journal.open_alarms() if self._journal else [], now)

    def memory(self, subject: str) -> dict[str, Any]:
        return self._journal.memory(subject) if self._journal else {}

    def save(self, changes: list[Change], memories: Memories, now: Now) -> bool:
        """True when everything so far is on disk."""
        self._changes += changes
        self._memories |= memories
        if not (self._changes or self._memories or self.trouble):
            return True
        if now.monotonic_s < self._retry_s:
            return False
        try:
            if self._journal is None:
                self._journal = Journal(self._site)
                self.book.restore(self._journal.open_alarms(), now)
            self._journal.save(self._changes, self._memories)
        except (MibesError, sqlite3.Error) as error:
            self.trouble, self._retry_s = str(error), now.monotonic_s + RETRY_S
            return False
        self._changes.clear()
        self._memories.clear()
        self.trouble = ""
        return True

    def close(self) -> None:
        if self._journal:
            self._journal.close()
