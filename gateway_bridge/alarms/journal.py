"""The alarm log on disk: every alarm, every change to one, and what the engine must remember."""

import csv
import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Any, TextIO

from gateway_bridge.alarms.lifecycle import Alarm, Change
from mibes.cells import for_spreadsheet
from mibes.database import Database
from mibes.site import Site

MIGRATIONS = (
    """
    CREATE TABLE alarms (id INTEGER PRIMARY KEY, open INTEGER NOT NULL, body TEXT NOT NULL);
    CREATE INDEX open_alarms ON alarms (id) WHERE open;
    CREATE TABLE audit (
        id INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, alarm INTEGER NOT NULL, kind TEXT NOT NULL, tag INTEGER,
        event TEXT NOT NULL, person TEXT NOT NULL, zone TEXT, room TEXT, outcome TEXT, detail TEXT NOT NULL
    );
    CREATE TABLE memory (
        subject TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (subject, key)
    ) WITHOUT ROWID
    """,
)
AUDIT_COLUMNS = ("time", "alarm", "kind", "tag", "event", "by", "zone", "room", "outcome", "detail")

Memories = Mapping[tuple[str, str], object]  # by subject and key; None forgets one


class Journal(Database):
    def __init__(self, site: Site) -> None:
        super().__init__(site.state / "alarms.db", MIGRATIONS)
        self._database.execute(
            "PRAGMA busy_timeout = 50"
        )  # the bridge is the only writer, and never waits long

    def open_alarms(self) -> list[Alarm]:
        rows = self._database.execute("SELECT body FROM alarms WHERE open")
        return sorted((Alarm.model_validate_json(body) for (body,) in rows), key=lambda alarm: alarm.rank)

    def next_id(self) -> int:
        return int(self._database.execute("SELECT coalesce(max(id), 0) + 1 FROM alarms").fetchone()[0])

    def memory(self, subject: str) -> dict[str, Any]:
        rows = self._database.execute("SELECT key, value FROM memory WHERE subject = ?", (subject,))
        return {key: json.loads(value) for key, value in rows}

    def save(self, changes: Iterable[Change], memories: Memories) -> None:
        """All of it or none, so that a press is never remembered without its alarm."""
        with self._database as database:
            for time_ms, event, by, detail, a in changes:
                database.execute(
                    "REPLACE INTO alarms VALUES (?,?,?)", (a.id, a.state != "closed", a.model_dump_json())
                )
                line = (time_ms, a.id, a.kind, a.tag, event, by, a.zone, a.room, a.outcome, detail)
                database.execute("INSERT INTO audit VALUES (NULL,?,?,?,?,?,?,?,?,?,?)", line)
            for place, value in memories.items():
                database.execute("DELETE FROM memory WHERE subject = ? AND key = ?", place)
                if value is not None:
                    database.execute("INSERT INTO memory VALUES (?,?,?)", (*place, json.dumps(value)))

    def export(self, file: TextIO) -> None:
        writer = csv.writer(file)
        writer.writerow(AUDIT_COLUMNS)
        for _, time_ms, *rest in self._database.execute("SELECT * FROM audit ORDER BY id"):
            moment = datetime.fromtimestamp(time_ms / 1000, UTC).isoformat(timespec="milliseconds")
            writer.writerow([moment, *map(for_spreadsheet, rest)])
