"""A patch's message, and the table in which a node keeps those that have a label."""

from pydantic import BaseModel, Field

from mibes.zone_store.store import TaskTables


class Reading(BaseModel):
    time_ms: int = Field(ge=0, lt=2**53)
    skin_c: float = Field(ge=20, le=45)
    room_c: float = Field(ge=0, le=45)
    pulse: float = Field(ge=20, le=250)
    core_c: float | None = Field(None, ge=30, le=45)  # from a thermometer


class Readings(TaskTables):
    task = "fever"
    migrations = (
        """
        CREATE TABLE fever_readings (
            tag INTEGER, time_ms INTEGER, skin_c REAL, room_c REAL, pulse REAL, core_c REAL, PRIMARY KEY (tag, time_ms)
        )
        """,
    )

    def add(self, tag: int, reading: Reading) -> None:
        with self.database:
            statement = (
                "REPLACE INTO fever_readings VALUES (:tag, :time_ms, :skin_c, :room_c, :pulse, :core_c)"
            )
            self.database.execute(statement, {"tag": tag, **reading.model_dump()})

    def labelled(self) -> list[tuple[float, ...]]:
        return self.database.execute(
            "SELECT tag, skin_c, room_c, pulse, core_c FROM fever_readings"
        ).fetchall()

    def expire(self, keep_ms: float, now_ms: int) -> None:
        """Only labelled readings are stored, and those never expire."""
