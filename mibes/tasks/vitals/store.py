"""The part of a zone's store that holds ICU stays: the latest value of each measure in each hour."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.times import HOUR_MS
from mibes.tasks.vitals.measures import MEASURES
from mibes.zone_store.store import TaskTables

HOUR = np.dtype([("value", "<f4", len(MEASURES)), ("into_ms", "<i4", len(MEASURES))])
BLANK_HOUR = np.array([(np.nan, 0)], HOUR)
FACTS = ("bed", "age", "male", "sepsis", "onset_ms", "discharged_ms")
# A late message may fill in a fact, but cannot undo a newer one.
NOTE_FACTS = """
    UPDATE patients SET
        heard_ms = :now, age = coalesce(:age, age), male = coalesce(:male, male),
        discharged_ms = max(discharged_ms, coalesce(:discharged_ms, 0))
    WHERE id = :id;
    UPDATE patients SET bed = :bed, bed_ms = :time WHERE id = :id AND :bed IS NOT NULL AND :time >= bed_ms;
    UPDATE patients SET sepsis = :sepsis, onset_ms = :onset_ms, outcome_ms = :time
    WHERE id = :id AND :sepsis IS NOT NULL AND :time >= outcome_ms
"""


Concern = Literal["sepsis", "news2"]
URGENT_HOUR_COLUMNS: dict[Concern, str] = {"sepsis": "urgent_hour", "news2": "high_news2_hour"}


class Stay(NamedTuple):
    patient: str
    bed: str | None
    age: float
    male: float
    onset_hour: float  # infinite without sepsis, and NaN if nobody has said
    latest_ms: int
    urgent_hours: Mapping[Concern, int | None]  # the last in which each was found urgent
    hours: NDArray[np.int64]
    values: NDArray[np.float32]  # a row for each of `hours`


def hour_of(time_ms: int) -> int:
    """Hours are named by their end, and count from 1970."""
    return -(-time_ms // HOUR_MS)


class Patients(TaskTables):
    task = "vitals"
    migrations = (
        """
        CREATE TABLE IF NOT EXISTS patients (
            id TEXT PRIMARY KEY COLLATE NOCASE, age REAL, male INTEGER, bed TEXT, bed_ms INTEGER NOT NULL DEFAULT 0,
            sepsis INTEGER, onset_ms INTEGER, outcome_ms INTEGER NOT NULL DEFAULT 0, heard_ms INTEGER NOT NULL,
            latest_ms INTEGER NOT NULL DEFAULT 0, discharged_ms INTEGER NOT NULL DEFAULT 0, urgent_hour INTEGER
        ) WITHOUT ROWID;
        CREATE TABLE IF NOT EXISTS hours (
            patient TEXT NOT NULL COLLATE NOCASE, hour INTEGER NOT NULL, body BLOB NOT NULL,
            PRIMARY KEY (patient, hour)
        ) WITHOUT ROWID
        """,
        "ALTER TABLE patients ADD COLUMN high_news2_hour INTEGER",
    )

    def add(
        self, patient: str, time_ms: int, values: Mapping[int, float], facts: Mapping[str, Any], now_ms: int
    ) -> None:
        """Values may come in any order, any number of times. `values` is by position in MEASURES."""
        hour = hour_of(time_ms)
        key = {"id": patient, "time": time_ms, "now": now_ms}
        with self.database as database:
            database.execute("INSERT OR IGNORE INTO patients (id, heard_ms) VALUES (:id, :now)", key)
            for statement in NOTE_FACTS.split(";"):
                database.execute(statement, dict.fromkeys(FACTS) | dict(facts) | key)
            if not values:
                return
            found = database.execute(
                "SELECT body FROM hours WHERE patient = ? AND hour = ?", (patient, hour)
            ).fetchone()
            row = np.frombuffer(found[0], HOUR).copy() if found else BLANK_HOUR.copy()
            into_ms = time_ms - (hour - 1) * HOUR_MS
            for column, value in values.items():
                if into_ms >= row["into_ms"][0, column]:
                    row["value"][0, column] = value
                    row["into_ms"][0, column] = into_ms
            database.execute("REPLACE INTO hours VALUES (?,?,?)", (patient, hour, row.tobytes()))
            database.execute("UPDATE patients SET latest_ms = max(latest_ms, :time) WHERE id = :id", key)

    def mark_urgent(self, patient: str, concern: Concern, hour: int) -> None:
        with self.database:
            self.database.execute(
                f"UPDATE patients SET {URGENT_HOUR_COLUMNS[concern]} = ? WHERE id = ?", (hour, patient)
            )

    def present(self, heard_since_ms: int) -> list[str]:
        query = "SELECT id FROM patients WHERE heard_ms >= ? AND latest_ms > discharged_ms"
        return [patient for (patient,) in self.database.execute(query, (heard_since_ms,))]

    def stay(self, patient: str, last_h: int) -> Stay:
        """Of a patient who has any value. If the stay is longer than `last_h`, it starts with a blank hour."""
        query = """SELECT id, bed, age, male, sepsis, onset_ms, latest_ms, urgent_hour, high_news2_hour,
            (SELECT min(hour) FROM hours WHERE patient = id) FROM patients WHERE id = ?"""
        found = self.database.execute(query, (patient,)).fetchone()
        name, bed, age, male, sepsis, onset_ms, latest_ms, urgent_hour, high_news2_hour, first_hour = found
        start = hour_of(latest_ms) - last_h
        query = "SELECT hour, body FROM hours WHERE patient = ? AND hour > ? ORDER BY hour"
        bodies = {start: BLANK_HOUR.tobytes()} if first_hour <= start else {}
        bodies.update(self.database.execute(query, (patient, start)))
        onset_hour = np.nan if onset_ms is None else hour_of(onset_ms)
        return Stay(
            patient=name,
            bed=bed,
            age=np.nan if age is None else age,
            male=np.nan if male is None else male,
            onset_hour=np.inf if sepsis == 0 else onset_hour,
            latest_ms=latest_ms,
            urgent_hours={"sepsis": urgent_hour, "news2": high_news2_hour},
            hours=np.array(list(bodies)),
            values=np.frombuffer(b"".join(bodies.values()), HOUR)["value"],
        )

    def labelled(self, last_h: int = 10_000) -> list[Stay]:
        query = "SELECT id FROM patients WHERE sepsis IS NOT NULL AND latest_ms ORDER BY id"
        return [self.stay(patient, last_h) for (patient,) in self.database.execute(query).fetchall()]

    def expire(self, keep_ms: float, now_ms: int) -> None:
        """Stays with no outcome go, once nothing has been heard of them for that long."""
        old = """SELECT id FROM patients
            WHERE sepsis IS NULL AND heard_ms < (SELECT min(max(heard_ms), ?) FROM patients) - ?"""
        with self.database:
            for table, column in (("hours", "patient"), ("patients", "id")):
                self.database.execute(f"DELETE FROM {table} WHERE {column} IN ({old})", (now_ms, keep_ms))
