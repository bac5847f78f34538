"""The alarm log on disk: every alarm, every change to one, and what the engine must remember.

It is kept twice, in two SQLite files that get the same writes, and every row has a checksum. So damage to
either file is noticed, and costs nothing. `recall.py` reads the files, and this module writes them.
"""

import json
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from pydantic import ValidationError

from gateway_bridge.alarms.records import ALARM_JSON, Alarm, Change
from mibes.core.database import Database
from mibes.core.errors import MibesError
from mibes.core.salvage import Row, repair_if_damaged, rows_of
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
    """
    ALTER TABLE alarms ADD COLUMN revision INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE alarms ADD COLUMN checksum INTEGER;
    ALTER TABLE audit ADD COLUMN found_in TEXT;
    ALTER TABLE audit ADD COLUMN checksum INTEGER;
    ALTER TABLE memory ADD COLUMN checksum INTEGER
    """,
)
# Counts the writes, so that it is known which file is the newer when they differ.
WRITES = ("journal", "writes")
NO_ALARM = 0  # in the audit's `alarm` column, for an outage of the bridge
_as_json = json.JSONEncoder(default=repr, check_circular=False).encode  # made once, as it checks every row

Memories = Mapping[tuple[str, str], object]  # by subject and key; None forgets one


def journal_paths(site: Site) -> tuple[Path, Path]:
    return site.state / "alarms.db", site.state / "alarms-spare.db"


def is_intact(table: str, row: Row) -> bool:
    """A row from format 1 has no checksum, and is trusted if it can be parsed."""
    if row.get("checksum") is not None:
        *values, checksum = row.values()
        return bool(checksum == _checksum(values))
    try:
        if table == "alarms":
            alarm = ALARM_JSON.validate_json(row["body"])
            return bool(alarm.id == row["id"] and row["open"] == (alarm.state != "closed"))
        if table == "memory":
            json.loads(row["value"])
            return True
        return isinstance(row["time_ms"], int) and 0 <= row["time_ms"] < 2**46
    except (ValidationError, ValueError, TypeError, KeyError):
        return False


class Journal:
    """Both files, open for writing. Opening repairs any damage, and gives each file what only the other has."""

    def __init__(self, site: Site) -> None:
        paths = journal_paths(site)
        for path in paths:
            repair_if_damaged(path, MIGRATIONS, is_intact)
        with ExitStack() as opened:
            self._files = [opened.enter_context(Database(path, MIGRATIONS)) for path in paths]
            main, spare = self._files
            _catch_up(main, spare.path)
            _catch_up(spare, main.path)
            newest_line = main.connection.execute("SELECT coalesce(max(id), 0) FROM audit").fetchone()[0]
            self.next_line: int = newest_line + 1
            self._writes = max(map(_writes_to, self._files))
            self._closing = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def open_alarms(self) -> list[Alarm]:
        bodies = self._files[0].connection.execute("SELECT body FROM alarms WHERE open")
        return [ALARM_JSON.validate_json(body) for (body,) in bodies]

    def save(
        self, alarms: Iterable[Alarm], changes: Sequence[Change], memories: Memories, first_line: int
    ) -> None:
        """In each file it is all or none, so that a press is never remembered without its alarm.

        If this raises, call it again with the same `first_line`, and no line of the audit is doubled.
        """
        alarm_rows = [_alarm_row(alarm) for alarm in alarms]
        audit_rows = [_audit_row(number, change) for number, change in enumerate(changes, first_line)]
        memories = {**memories, WRITES: self._writes + 1}
        forgotten = [place for place, value in memories.items() if value is None]
        memory_rows = [
            _sealed(*place, json.dumps(value)) for place, value in memories.items() if value is not None
        ]
        for file in self._files:
            file.check_in_place()
            with file.connection as database:
                database.executemany("REPLACE INTO alarms VALUES (?,?,?,?,?)", alarm_rows)
                database.executemany("REPLACE INTO audit VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)", audit_rows)
                database.executemany("REPLACE INTO memory VALUES (?,?,?,?)", memory_rows)
                database.executemany("DELETE FROM memory WHERE subject = ? AND key = ?", forgotten)
        self._writes += 1
        self.next_line = max(self.next_line, first_line + len(changes))

    def rewrite(self, alarms: Iterable[Alarm], edit_detail: Callable[[Row], str]) -> None:
        """Replace some alarms and edit the audit's details, so that what they said is in no byte of either file."""
        alarm_rows = [_alarm_row(alarm) for alarm in alarms]
        for file in self._files:
            database = file.connection
            edited = []
            for row in rows_of(database, "SELECT * FROM audit WHERE detail != ''"):
                if (detail := edit_detail(row)) != row["detail"]:
                    *values, _ = (row | {"detail": detail}).values()
                    edited.append(_sealed(*values))
            with database:
                database.executemany("REPLACE INTO alarms VALUES (?,?,?,?,?)", alarm_rows)
                database.executemany("REPLACE INTO audit VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?)", edited)
            database.execute("VACUUM")  # earlier states of rows linger in free pages
            if not file.empty_log():
                raise MibesError(f"{file.path}: is being read by another program. Close that, and try again.")


def _catch_up(file: Database, other: Path) -> None:
    database = file.connection
    database.execute("ATTACH ? AS other", (str(other),))
    other_is_newer = _writes_to(file, "other") > _writes_to(file)
    with database:
        database.execute("INSERT OR IGNORE INTO audit SELECT * FROM other.audit")
        database.execute(
            """REPLACE INTO alarms SELECT * FROM other.alarms AS theirs
            WHERE theirs.revision > coalesce((SELECT revision FROM main.alarms WHERE id = theirs.id), -1)"""
        )
        on_conflict = "REPLACE" if other_is_newer else "IGNORE"
        database.execute(f"INSERT OR {on_conflict} INTO memory SELECT * FROM other.memory")
    database.execute("DETACH other")


def _writes_to(file: Database, schema: str = "main") -> int:
    query = f"SELECT value FROM {schema}.memory WHERE subject = ? AND key = ?"
    found = file.connection.execute(query, WRITES).fetchone()
    return int(found[0]) if found else 0


def _alarm_row(alarm: Alarm) -> tuple[object, ...]:
    body = ALARM_JSON.dump_json(alarm).decode()
    return _sealed(alarm.id, int(alarm.state != "closed"), body, alarm.revision)


def _audit_row(number: int, change: Change) -> tuple[object, ...]:
    time_ms, event, by, detail, alarm = change
    if alarm is None:
        return _sealed(number, time_ms, NO_ALARM, "bridge", None, event, by, None, None, None, detail, None)
    about = (alarm.id, alarm.kind, alarm.tag)
    findings = (alarm.zone, alarm.room, alarm.outcome, detail, alarm.found_in)
    return _sealed(number, time_ms, *about, event, by, *findings)


def _sealed(*values: object) -> tuple[object, ...]:
    return (*values, _checksum(values))


def _checksum(values: Iterable[object]) -> int:
    return zlib.crc32(_as_json(list(values)).encode())
