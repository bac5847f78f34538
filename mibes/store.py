"""A node's own records."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from mibes.database import open_database
from mibes.deliveries import Delivery
from mibes.records import Label, Reading, Window

MIGRATIONS = (
    """
    CREATE TABLE windows (
        time_ms INTEGER NOT NULL, tag INTEGER NOT NULL, zone TEXT NOT NULL, anchor TEXT NOT NULL,
        rssi_dbm REAL, seq INTEGER, status INTEGER NOT NULL, readings TEXT NOT NULL, dead TEXT NOT NULL,
        own INTEGER NOT NULL,
        PRIMARY KEY (tag, time_ms, status, anchor)
    ) WITHOUT ROWID;
    CREATE TABLE labels (
        tag INTEGER NOT NULL, start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL,
        room TEXT NOT NULL, walk TEXT NOT NULL, entered_ms INTEGER NOT NULL,
        PRIMARY KEY (tag, start_ms, end_ms)
    ) WITHOUT ROWID
    """,
)


class ZoneStore:
    def __init__(self, path: Path) -> None:
        self._database = open_database(path, MIGRATIONS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._database.close()

    def add(self, delivery: Delivery) -> None:
        """All of it or none, in any order, any number of times."""
        with self._database:
            self._database.executemany(
                "INSERT INTO windows VALUES (?,?,?,?,?,?,?,?,?,?) "
                "ON CONFLICT DO UPDATE SET own = max(own, excluded.own)",
                ((*w[:7], json.dumps(w.readings), json.dumps(w.dead), own) for w, own in delivery.windows),
            )
            self._database.executemany(
                """INSERT INTO labels VALUES (?,?,?,?,?,?) ON CONFLICT DO UPDATE
                SET room = excluded.room, walk = excluded.walk, entered_ms = excluded.entered_ms
                WHERE excluded.entered_ms > entered_ms""",
                delivery.labels,
            )

    def labels(self) -> list[Label]:
        return [Label(*row) for row in self._database.execute("SELECT * FROM labels ORDER BY tag, start_ms")]

    def own_windows(self) -> list[Window]:
        rows = self._database.execute("SELECT * FROM windows WHERE own ORDER BY tag, time_ms")
        return [window for window, _ in _decode(rows)]

    def between(self, tag: int, start_ms: int, end_ms: int) -> list[tuple[Window, bool]]:
        """A tag's windows in time order, context included, with whether each is this node's own."""
        query = "SELECT * FROM windows WHERE tag = ? AND time_ms BETWEEN ? AND ? ORDER BY time_ms"
        return _decode(self._database.execute(query, (tag, start_ms, end_ms)))

    def counts(self) -> tuple[int, int]:
        """Own windows, and labels."""
        query = "SELECT (SELECT count(*) FROM windows WHERE own), (SELECT count(*) FROM labels)"
        windows, labels = self._database.execute(query).fetchone()
        return windows, labels


def _decode(rows: Iterable[Any]) -> list[tuple[Window, bool]]:
    return [
        (
            Window._make((*head, tuple(map(Reading._make, json.loads(readings))), tuple(json.loads(dead)))),
            bool(own),
        )
        for *head, readings, dead, own in rows
    ]
