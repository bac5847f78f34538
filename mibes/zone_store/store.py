"""A node's own records."""

from pathlib import Path

from mibes.core.database import Database
from mibes.core.records import Label
from mibes.core.retention import believed_time_ms, retention_table
from mibes.core.salvage import repair_if_damaged
from mibes.core.times import DAY_MS
from mibes.messaging.deliveries import Delivery
from mibes.messaging.payloads import Outbox
from mibes.tasks.fall.store import Clips
from mibes.tasks.vitals.store import Patients
from mibes.zone_store.windows import FROM_FORMAT_2, Windows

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
    f"{retention_table('SELECT max(time_ms) FROM windows')}; {FROM_FORMAT_2}",
)


def repair_store(path: Path) -> bool:
    return repair_if_damaged(path, MIGRATIONS)


class ZoneStore(Database):
    def __init__(self, path: Path) -> None:
        super().__init__(path, MIGRATIONS)
        self.node = path.stem
        self.windows = Windows(self.connection)
        self.clips, self.outbox = Clips(self.connection), Outbox(self.connection)
        self.patients = Patients(self.connection)

    def add(self, delivery: Delivery) -> None:
        """All of it or none, in any order, any number of times."""
        with self.connection:
            self.connection.execute("BEGIN IMMEDIATE")
            self.windows.add(delivery.windows)
            self.connection.executemany(
                """INSERT INTO labels VALUES (?,?,?,?,?,?) ON CONFLICT DO UPDATE
                SET room = excluded.room, walk = excluded.walk, entered_ms = excluded.entered_ms
                WHERE excluded.entered_ms > entered_ms""",
                delivery.labels,
            )
            self.clips.judge(delivery.verdicts)

    def expire(self, keep_days: float, clock_ms: int, monotonic_s: float) -> None:
        now_ms = believed_time_ms(self.connection, keep_days, clock_ms, monotonic_s)
        self.clips.expire(keep_days, now_ms)
        self.patients.expire(keep_days, now_ms)
        self.windows.expire(keep_days * DAY_MS, now_ms)

    def labels(self) -> list[Label]:
        query = "SELECT * FROM labels WHERE room != '' ORDER BY tag, start_ms"
        return [Label(*row) for row in self.connection.execute(query)]

    def counts(self) -> tuple[int, int]:
        """Own windows, and labels."""
        (labels,) = self.connection.execute("SELECT count(*) FROM labels WHERE room != ''").fetchone()
        return self.windows.count_own(), labels
