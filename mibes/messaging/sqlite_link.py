"""With no broker, the roles on one machine pass their messages through a file in the site."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Self

from paho.mqtt.client import topic_matches_sub

from mibes.core.database import STORAGE_ERRORS, Database
from mibes.core.errors import NewerFormat
from mibes.core.salvage import repair_if_damaged
from mibes.messaging.link import MAX_UNSENT, Link, Message
from mibes.site import Site

POLL_S = 0.05
KEPT_MESSAGES = 2000
# With a short write-ahead log, the same few pages change in memory and seldom reach the disk.
CHECKPOINT_PAGES = 16
MIGRATIONS = (
    "CREATE TABLE post (id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, payload BLOB NOT NULL)",
)


class SqliteLink(Link):
    """Passes messages between this machine's processes. Nothing is retained: they share the site's files."""

    def __init__(self, site: Site, subscriptions: Sequence[str]) -> None:
        super().__init__(site)
        self._path = site.state / "post.db"
        self._subscriptions = subscriptions
        self._outbox: deque[tuple[str, bytes]] = deque()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="file link", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join(3)

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> bool:
        if len(self._outbox) >= MAX_UNSENT:
            self.count_drop("unsent")
            return False
        self._outbox.append((topic, payload))
        return True

    def check_thread(self) -> None:
        if not self._thread.is_alive():
            raise RuntimeError(f"the thread that reads {self._path} has died")

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                repair_if_damaged(self._path, MIGRATIONS, durable=False)
                with Database(self._path, MIGRATIONS, durable=False) as file:
                    self._exchange(file)
            except (*STORAGE_ERRORS, NewerFormat) as error:
                self.connected = False
                self.complain(f"{self._path} cannot be used ({error})")
                self._closing.wait(1)

    def _exchange(self, file: Database) -> None:
        database = file.connection
        database.execute(f"PRAGMA wal_autocheckpoint = {CHECKPOINT_PAGES}")
        last_read = database.execute("SELECT coalesce(max(id), 0) FROM post").fetchone()[0]
        self.connections += 1
        self.connected = True
        while self._outbox or not self._closing.is_set():
            file.check_in_place()
            if self._outbox:
                self._send(database, last_read)
            last_read = self._read_after(database, last_read)
            time.sleep(POLL_S)

    def _send(self, database: sqlite3.Connection, last_read: int) -> None:
        sending = [self._outbox[place] for place in range(len(self._outbox))]
        with database:
            database.executemany("INSERT INTO post VALUES (NULL,?,?)", sending)
            database.execute("DELETE FROM post WHERE id < ?", (last_read - KEPT_MESSAGES,))
        for _ in sending:
            self._outbox.popleft()

    def _read_after(self, database: sqlite3.Connection, last_read: int) -> int:
        rows = database.execute("SELECT * FROM post WHERE id > ?", (last_read,)).fetchall()
        if rows and rows[0][0] > last_read + 1 and self._subscriptions:
            self.count_drop("too_many")  # this reader fell so far behind that some have been deleted
        for number, topic, payload in rows:
            last_read = number
            if any(topic_matches_sub(pattern, topic) for pattern in self._subscriptions):
                self.arrived(Message(topic, payload))
        return last_read
