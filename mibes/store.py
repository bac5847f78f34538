"""A node's own records."""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from mibes.advisories import Outbox
from mibes.clips import Clips
from mibes.database import Database
from mibes.deliveries import Delivery
from mibes.patients import Patients
from mibes.records import Label, Reading, Window
from mibes.retention import DAY_MS, believed_time_ms, retention_table
from mibes.salvage import repair_if_damaged
from mibes.zoning import CONTEXT_MS

log = logging.getLogger(__name__)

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
    """
    CREATE TABLE clips (
        tag INTEGER NOT NULL, time_ms INTEGER NOT NULL, samples BLOB NOT NULL, PRIMARY KEY (tag, time_ms)
    );
    CREATE TABLE verdicts (
        tag INTEGER NOT NULL, time_ms INTEGER NOT NULL, fall INTEGER NOT NULL, entered_ms INTEGER NOT NULL,
        PRIMARY KEY (tag, time_ms)
    ) WITHOUT ROWID;
    CREATE TABLE advisories (id TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE patients (
        id TEXT PRIMARY KEY COLLATE NOCASE, age REAL, male INTEGER, bed TEXT, bed_ms INTEGER NOT NULL DEFAULT 0,
        sepsis INTEGER, onset_ms INTEGER, outcome_ms INTEGER NOT NULL DEFAULT 0,
        heard_ms INTEGER NOT NULL, latest_ms INTEGER NOT NULL DEFAULT 0, discharged_ms INTEGER NOT NULL DEFAULT 0,
        urgent_hour INTEGER
    ) WITHOUT ROWID;
    CREATE TABLE hours (
        patient TEXT NOT NULL COLLATE NOCASE, hour INTEGER NOT NULL, body BLOB NOT NULL, PRIMARY KEY (patient, hour)
    ) WITHOUT ROWID
    """,
    retention_table("SELECT max(time_ms) FROM windows"),
)
# Steps from tag to tag through the primary key, where GROUP BY would read every row.
NEWEST_BY_TAG = """
    WITH RECURSIVE tags(id) AS (
        SELECT min(tag) FROM windows
        UNION ALL SELECT (SELECT min(tag) FROM windows WHERE tag > id) FROM tags WHERE id IS NOT NULL
    ) SELECT id, (SELECT max(time_ms) FROM windows WHERE tag = id) FROM tags WHERE id IS NOT NULL
"""


def repair_store(path: Path) -> bool:
    return repair_if_damaged(path, MIGRATIONS)


class ZoneStore(Database):
    def __init__(self, path: Path) -> None:
        super().__init__(path, MIGRATIONS)
        self.node = path.stem
        self.clips, self.outbox = Clips(self.connection), Outbox(self.connection)
        self.patients = Patients(self.connection)

    def add(self, delivery: Delivery) -> None:
        """All of it or none, in any order, any number of times."""
        with self.connection:
            self.connection.executemany(
                "INSERT INTO windows VALUES (?,?,?,?,?,?,?,?,?,?) "
                "ON CONFLICT DO UPDATE SET own = max(own, excluded.own)",
                (
                    (*w[:7], to_json(w.readings).decode(), to_json(w.dead).decode(), own)
                    for w, own in delivery.windows
                ),
            )
            self.connection.executemany(
                """INSERT INTO labels VALUES (?,?,?,?,?,?) ON CONFLICT DO UPDATE
                SET room = excluded.room, walk = excluded.walk, entered_ms = excluded.entered_ms
                WHERE excluded.entered_ms > entered_ms""",
                delivery.labels,
            )
            self.clips.judge(delivery.verdicts)

    def expire(self, keep_days: float, clock_ms: int, monotonic_s: float) -> None:
        """Delete routine windows, but none under an alarm, under a label, or in the lead-up to a label.

        Age counts from the store's newest window where that is earlier, so a replay of old records is kept.
        """
        now_ms = believed_time_ms(self.connection, keep_days, clock_ms, monotonic_s)
        self.clips.expire(keep_days, now_ms)
        self.patients.expire(keep_days, now_ms)
        newest = self.connection.execute(NEWEST_BY_TAG).fetchall()
        before_ms = min(now_ms, max((time_ms for _, time_ms in newest), default=0)) - keep_days * DAY_MS
        for tag, _ in newest:
            with self.connection:
                self.connection.execute(
                    """DELETE FROM windows WHERE tag = :tag AND time_ms < :before AND NOT status AND NOT EXISTS (
                        SELECT 1 FROM labels
                        WHERE tag = :tag AND room != '' AND start_ms <= time_ms + :lead AND end_ms >= time_ms - 1000
                    )""",
                    {"tag": tag, "before": before_ms, "lead": CONTEXT_MS},
                )

    def labels(self) -> list[Label]:
        query = "SELECT * FROM labels WHERE room != '' ORDER BY tag, start_ms"
        return [Label(*row) for row in self.connection.execute(query)]

    def own_windows(self, most: int = -1) -> list[Window]:
        """The newest `most`, or all, in order of tag and time."""
        query = "SELECT * FROM (SELECT * FROM windows WHERE own ORDER BY time_ms DESC LIMIT ?) ORDER BY tag, time_ms"
        return [window for window, _ in _decode(self.connection.execute(query, (most,)))]

    def between(self, tag: int, start_ms: int, end_ms: int) -> list[tuple[Window, bool]]:
        """A tag's windows in time order, context included, with whether each is this node's own."""
        query = "SELECT * FROM windows WHERE tag = ? AND time_ms BETWEEN ? AND ? ORDER BY time_ms"
        return _decode(self.connection.execute(query, (tag, start_ms, end_ms)))

    def counts(self) -> tuple[int, int]:
        """Own windows, and labels."""
        query = (
            "SELECT (SELECT count(*) FROM windows WHERE own), (SELECT count(*) FROM labels WHERE room != '')"
        )
        windows, labels = self.connection.execute(query).fetchone()
        return windows, labels


def _decode(rows: Iterable[Any]) -> list[tuple[Window, bool]]:
    windows = []
    for *head, readings_json, dead_json, own in rows:
        try:
            readings = tuple(map(Reading._make, json.loads(readings_json)))
            dead = tuple(json.loads(dead_json))
        except (ValueError, TypeError):
            log.warning("Left out a stored window that is damaged.")
            continue
        windows.append((Window._make((*head, readings, dead)), bool(own)))
    return windows
