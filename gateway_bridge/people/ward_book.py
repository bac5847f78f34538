"""Where each resident has been, and who has looked at that or changed their record."""

from collections.abc import Iterable
from typing import NamedTuple

from mibes.core.database import Database
from mibes.core.retention import believed_time_ms, retention_table
from mibes.core.salvage import repair_if_damaged
from mibes.core.times import DAY_MS
from mibes.site import Site

FILE_NAME = "ward.db"
MIGRATIONS = (
    f"""
    CREATE TABLE stays (
        resident INTEGER NOT NULL, start_ms INTEGER NOT NULL, end_ms INTEGER NOT NULL, room TEXT NOT NULL,
        PRIMARY KEY (resident, start_ms)
    ) WITHOUT ROWID;
    CREATE TABLE accesses (
        resident INTEGER NOT NULL, time_ms INTEGER NOT NULL, person TEXT NOT NULL, deed TEXT NOT NULL
    );
    CREATE INDEX accesses_by_resident ON accesses (resident, time_ms);
    {retention_table("SELECT max(end_ms) FROM stays")}
    """,
)


class Stay(NamedTuple):
    resident: int
    start_ms: int
    end_ms: int
    room: str


class Access(NamedTuple):
    time_ms: int
    person: str
    deed: str


def repair_ward_book(site: Site) -> bool:
    return repair_if_damaged(site.state / FILE_NAME, MIGRATIONS)


class WardBook(Database):
    def __init__(self, site: Site) -> None:
        super().__init__(site.state / FILE_NAME, MIGRATIONS)

    def add_stays(self, stays: Iterable[Stay]) -> None:
        """One that is already here is made longer."""
        with self.connection:
            self.connection.executemany("REPLACE INTO stays VALUES (?,?,?,?)", stays)

    def stays(self, resident: int) -> list[Stay]:
        query = "SELECT * FROM stays WHERE resident = ? ORDER BY start_ms"
        return list(map(Stay._make, self.connection.execute(query, (resident,))))

    def add_access(self, resident: int, access: Access) -> None:
        with self.connection:
            self.connection.execute("INSERT INTO accesses VALUES (?,?,?,?)", (resident, *access))

    def accesses(self, resident: int, most: int = -1) -> list[Access]:
        """The latest first."""
        query = "SELECT time_ms, person, deed FROM accesses WHERE resident = ? ORDER BY time_ms DESC LIMIT ?"
        return list(map(Access._make, self.connection.execute(query, (resident, most))))

    def expire(self, keep_days: float, clock_ms: int, monotonic_s: float) -> None:
        oldest_ms = believed_time_ms(self.connection, keep_days, clock_ms, monotonic_s) - keep_days * DAY_MS
        with self.connection:
            self.connection.execute("DELETE FROM stays WHERE end_ms < ?", (oldest_ms,))

    def erase(self, resident: int) -> None:
        with self.erasing():
            for table in ("stays", "accesses"):
                self.connection.execute(f"DELETE FROM {table} WHERE resident = ?", (resident,))
