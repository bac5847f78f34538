"""What a node tells the bridge about the people it watches."""

import hashlib
import sqlite3
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from mibes.records import MAX_TAG

Watched = Literal["fall", "vitals"]
Trouble = Literal["no-model", "bad-model", "disk"]


class Advisory(BaseModel):
    """A model's own alarm."""

    kind: Watched
    time_ms: int = Field(ge=0, lt=2**53)  # source time
    tag: Annotated[int, Field(ge=0, le=MAX_TAG)]

    @property
    def id(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:24]


class Watching(BaseModel):
    """The heartbeat of a node's live scoring."""

    since: str = Field(max_length=64)  # changes whenever the node may have missed messages
    troubles: dict[Watched, Trouble] = {}


class Outbox:
    """The part of a zone's store that keeps advisories until the bridge has them."""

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
        return [
            Advisory.model_validate_json(body)
            for (body,) in self._database.execute("SELECT body FROM advisories")
        ]
