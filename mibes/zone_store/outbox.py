"""The part of a zone's store that keeps advisories until the bridge has them."""

import sqlite3

from mibes.messaging.payloads import Advisory


class Outbox:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, advisory: Advisory) -> None:
        with self._database:
            self._database.execute(
                "REPLACE INTO advisories VALUES (?,?)", (advisory.id, advisory.model_dump_json())
            )

    def remove(self, advisory_id: str) -> None:
        with self._database:
            self._database.execute("DELETE FROM advisories WHERE id = ?", (advisory_id,))

    def waiting(self) -> list[Advisory]:
        bodies = self._database.execute("SELECT body FROM advisories")
        return [Advisory.model_validate_json(body) for (body,) in bodies]
