"""What a node tells the bridge about the people it watches."""

import hashlib
import sqlite3
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, model_validator

from mibes.core.records import MAX_TAG

Watched = Literal["fall", "vitals"]
Trouble = Literal["no-model", "bad-model", "disk", "refused"]
Urgency = Literal["routine", "watch", "urgent"]
Text = Annotated[str, Field(min_length=1, max_length=64)]

MAX_SET_ASIDE = 10
MAX_PATIENTS = 1000  # on the console, from each node


class Advisory(BaseModel):
    """A model's own alarm."""

    kind: Watched
    time_ms: int = Field(ge=0, lt=2**53)  # source time
    tag: Annotated[int, Field(ge=0, le=MAX_TAG)] | None = None
    patient: Text | None = None
    bed: Text | None = None

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if (self.tag if self.kind == "fall" else self.patient) is None:
            raise ValueError("a fall needs a tag, and vitals a patient")
        return self

    @property
    def id(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:24]


class Watching(BaseModel):
    """The heartbeat of a node's live scoring."""

    since: str = Field(max_length=64)  # changes whenever the node may have missed messages
    troubles: dict[Watched, Trouble] = {}
    dropped: int = 0  # messages that were too large or came too fast, since `since`


class NodeHealth(BaseModel):
    """A node's heartbeat."""

    version: str = Field(max_length=64)
    time_ms: int
    cannot_store: bool = False
    set_aside: list[Annotated[str, Field(max_length=200)]] = Field([], max_length=MAX_SET_ASIDE)  # file names


class PatientScore(BaseModel):
    patient: Text
    bed: Text | None
    urgency: Urgency | None  # None without a model
    risks: list[Annotated[float, Field(ge=0, le=1)]] = Field(max_length=48)  # hour by hour, up to the latest
    news2: int = Field(ge=0, le=20)
    latest_ms: int = Field(ge=0, lt=2**53)

    @property
    def rank(self) -> tuple[int, float, int]:
        return ["urgent", "watch", None, "routine"].index(self.urgency), -sum(self.risks[-1:]), -self.news2


class PatientList(BaseModel):
    patients: list[PatientScore] = Field(max_length=MAX_PATIENTS)
    set_aside: int  # values, since the node started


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
