"""A node's own records: windows, labels, staff's verdicts, unsent advisories, and whatever its tasks keep."""

import sqlite3
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, TypeVar

from mibes.core.database import Database, Migrations, run_script
from mibes.core.errors import NewerFormat
from mibes.core.records import Label, Span
from mibes.core.registry import load_part, working_entries
from mibes.core.retention import believed_time_ms, retention_table
from mibes.core.salvage import repair_if_damaged
from mibes.core.times import DAY_MS
from mibes.messaging.payloads import Delivery
from mibes.zone_store import personal
from mibes.zone_store.outbox import Outbox
from mibes.zone_store.windows import FROM_FORMAT_2, Windows

WITHDRAWN = -1  # in the `real` column of `verdicts`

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
    # A store of format 2 also has the tables of two tasks, which their own first migrations adopt.
    """
    CREATE TABLE verdicts (
        tag INTEGER NOT NULL, time_ms INTEGER NOT NULL, fall INTEGER NOT NULL, entered_ms INTEGER NOT NULL,
        PRIMARY KEY (tag, time_ms)
    ) WITHOUT ROWID;
    CREATE TABLE advisories (id TEXT PRIMARY KEY, body TEXT NOT NULL) WITHOUT ROWID
    """,
    f"""
    {retention_table("SELECT max(time_ms) FROM windows")};
    {FROM_FORMAT_2};
    CREATE TABLE task_formats (task TEXT PRIMARY KEY, version INTEGER NOT NULL) WITHOUT ROWID;
    ALTER TABLE verdicts RENAME TO old_verdicts;
    CREATE TABLE verdicts (
        tag INTEGER NOT NULL, time_ms INTEGER NOT NULL, real INTEGER NOT NULL, entered_ms INTEGER NOT NULL,
        task TEXT NOT NULL, PRIMARY KEY (task, tag, time_ms)
    ) WITHOUT ROWID;
    INSERT INTO verdicts SELECT *, 'fall' FROM old_verdicts;
    DROP TABLE old_verdicts;
    CREATE TABLE erased (tag INTEGER, start_ms INTEGER, end_ms INTEGER, PRIMARY KEY (tag, start_ms, end_ms))
    """,
)


class TaskTables(ABC):
    """The tables that a task keeps in a zone's store. They have a version of their own.

    A table about wearers must call its columns `tag` and `time_ms`, so that a resident can be exported and erased.
    """

    task: ClassVar[str]
    migrations: ClassVar[Migrations]

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database

    @abstractmethod
    def expire(self, keep_ms: float, now_ms: int) -> None:
        """Delete what is older than this and has no label."""


Tables = TypeVar("Tables", bound=TaskTables)


def installed_tables() -> list[type[TaskTables]]:
    """Of every installed task, as one that the site no longer uses may have left records."""
    return [load_part(name, entry.tables) for name, entry in working_entries().items() if entry.tables]


def repair_store(path: Path) -> bool:
    return repair_if_damaged(path, MIGRATIONS)


class ZoneStore(Database):
    def __init__(self, path: Path) -> None:
        super().__init__(path, MIGRATIONS)
        self.node = path.stem
        self.windows = Windows(self.connection)
        self.outbox = Outbox(self.connection)

    def tables(self, kind: type[Tables]) -> Tables:
        """A task's own, which are made or brought up to date if they need it."""
        if self._format_of(kind) < len(kind.migrations):
            with self.connection:
                self.connection.execute("BEGIN IMMEDIATE")  # another process may be doing it too
                for script in kind.migrations[self._format_of(kind) :]:
                    run_script(self.connection, script)
                self.connection.execute(
                    "REPLACE INTO task_formats VALUES (?,?)", (kind.task, len(kind.migrations))
                )
        return kind(self.connection)

    def all_tables(self) -> list[TaskTables]:
        return [self.tables(kind) for kind in installed_tables()]

    def add(self, delivery: Delivery) -> None:
        """All of it or none, in any order, any number of times. Of two labels or verdicts, the later holds."""
        if delivery.erasures:
            with self.erasing():
                for span in delivery.erasures:
                    personal.erase(self.connection, span)
        if erased := list(map(Span._make, self.connection.execute("SELECT * FROM erased"))):
            delivery = personal.without(erased, delivery)
        with self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            self.windows.add(delivery.windows)
            self.connection.executemany(
                """INSERT INTO labels VALUES (?,?,?,?,?,?) ON CONFLICT DO UPDATE
                SET room = excluded.room, walk = excluded.walk, entered_ms = excluded.entered_ms
                WHERE excluded.entered_ms > entered_ms""",
                delivery.labels,
            )
            self.connection.executemany(
                f"""INSERT INTO verdicts VALUES (?,?,coalesce(?, {WITHDRAWN}),?,?) ON CONFLICT DO UPDATE
                SET real = excluded.real, entered_ms = excluded.entered_ms WHERE excluded.entered_ms > entered_ms""",
                delivery.verdicts,
            )

    def expire(self, keep_days: float, clock_ms: int, monotonic_s: float) -> None:
        now_ms = believed_time_ms(self.connection, keep_days, clock_ms, monotonic_s)
        self.windows.expire(keep_days * DAY_MS, now_ms)
        for tables in self.all_tables():
            tables.expire(keep_days * DAY_MS, now_ms)

    def labels(self) -> list[Label]:
        query = "SELECT * FROM labels WHERE room != '' ORDER BY tag, start_ms"
        return [Label(*row) for row in self.connection.execute(query)]

    def counts(self) -> tuple[int, int]:
        """Own windows, and labels."""
        (labels,) = self.connection.execute("SELECT count(*) FROM labels WHERE room != ''").fetchone()
        return self.windows.count_own(), labels

    def _format_of(self, kind: type[TaskTables]) -> int:
        query = "SELECT coalesce(max(version), 0) FROM task_formats WHERE task = ?"
        version = int(self.connection.execute(query, (kind.task,)).fetchone()[0])
        if version > len(kind.migrations):
            raise NewerFormat(
                f"{self.path}: has {kind.task} records in format {version}. Upgrade this machine."
            )
        return version
