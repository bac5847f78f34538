"""How the roles reach one another: the broker if the site has one, and otherwise a file in the site."""

import sqlite3
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from typing import Self

from paho.mqtt.client import topic_matches_sub

from mibes.broker import MAX_WAITING, BrokerLink, Link
from mibes.database import open_database
from mibes.errors import MibesError
from mibes.site import Site

POLL_S = 0.05
KEPT_MESSAGES = 2000
MIGRATIONS = (
    "CREATE TABLE post (id INTEGER PRIMARY KEY AUTOINCREMENT, topic TEXT NOT NULL, payload BLOB NOT NULL)",
)


def open_link(site: Site, topics: Sequence[str], will: tuple[str, bytes] | None = None) -> Link:
    return BrokerLink(site, topics, will) if site.file.broker else FileLink(site, topics)


class FileLink(Link):
    """Passes messages between this machine's processes. Nothing is retained: they share the site's files."""

    def __init__(self, site: Site, topics: Sequence[str]) -> None:
        super().__init__()
        self._path, self._topics = site.state / "post.db", topics
        self._outbox: deque[tuple[str, bytes]] = deque(maxlen=MAX_WAITING)
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        self._outbox.append((topic, payload))

    def _run(self) -> None:
        while not self._closing.is_set():
            try:
                with closing(open_database(self._path, MIGRATIONS)) as database:
                    self._exchange(database)
            except (MibesError, sqlite3.Error) as error:
                self.connected = False
                self.complain(f"{self._path} cannot be used ({error})")
                self._closing.wait(1)

    def _exchange(self, database: sqlite3.Connection) -> None:
        database.execute("PRAGMA synchronous = NORMAL")
        seen = database.execute("SELECT coalesce(max(id), 0) FROM post").fetchone()[0]
        self.connected = True
        while self._outbox or not self._closing.is_set():
            if self._outbox:
                with database:
                    sending = [self._outbox.popleft() for _ in range(len(self._outbox))]
                    database.executemany("INSERT INTO post VALUES (NULL,?,?)", sending)
                    database.execute("DELETE FROM post WHERE id < ?", (seen - KEPT_MESSAGES,))
            for number, topic, payload in database.execute(
                "SELECT * FROM post WHERE id > ?", (seen,)
            ).fetchall():
                seen = number
                if any(topic_matches_sub(pattern, topic) for pattern in self._topics):
                    self.arrived(topic, payload)
            time.sleep(POLL_S)
