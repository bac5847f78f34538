"""What a person can ask to have done to an alarm, from the console or the command line."""

import time
from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gateway_bridge.alarms.records import Alarm, Outcome
from gateway_bridge.delivery.spool import Spool, WornEvent
from mibes.core.errors import MibesError
from mibes.core.registry import task_entry
from mibes.learning.live import get_live_task
from mibes.site import Site

NEAR_MS = 300_000

Verb = Literal["acknowledge", "unacknowledge", "close", "reopen", "note"]


class Request(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    verb: Verb
    alarm: int = Field(ge=1, lt=2**63)
    version: int | None = None  # the one that the person was shown. If given, any other is refused
    by: str = Field(min_length=1, max_length=140)
    outcome: Outcome | None = None
    note: str = Field("", max_length=1000)
    room: str | None = Field(None, max_length=64)  # where the resident was found
    retire: bool = False  # in closing a fault: what is silent is out of use

    @model_validator(mode="after")
    def _says_enough(self) -> Self:
        if self.verb == "close" and self.outcome is None:
            raise ValueError("closing needs an outcome")
        if self.verb == "note" and not (self.note or self.outcome or self.room):
            raise ValueError("give a note, an outcome or a room")
        return self


class MissedEvent(BaseModel):
    """An emergency, such as a fall, that raised no alarm."""

    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    task: str
    tag: int
    time_ms: int  # as staff gave it
    event: WornEvent | None
    by: str = Field(min_length=1, max_length=140)
    note: str = Field("", max_length=1000)

    @classmethod
    def near(cls, site: Site, task: str, tag: int, time_ms: int, by: str, note: str) -> "MissedEvent":
        """Nobody knows its very second, so it is taken to be the strongest event near the time given."""
        if task not in site.watched or not task_entry(task).can_be_missed:
            raise MibesError(f'This site does not watch for {task}s: its `tasks` lack "{task}".')
        if time_ms > 1000 * time.time() + NEAR_MS:
            raise MibesError("That time is in the future.")
        with Spool(site) as spool:
            event = spool.strongest_event(task, tag, time_ms - NEAR_MS, time_ms + NEAR_MS)
        return cls(task=task, tag=tag, time_ms=time_ms, event=event, by=by, note=note)

    @property
    def words(self) -> str:
        moment = datetime.fromtimestamp((self.event or self).time_ms / 1000).astimezone()
        if self.event is None:
            return f"at about {moment:%H:%M %Z on %d %b}, with nothing near that time for the model to learn from"
        return f"{get_live_task(self.task).event_words(self.event.strength)} on {moment:%d %b at %H:%M:%S %Z}"


Action = Request | MissedEvent


class Overtaken(MibesError):
    """The alarm is no longer as the person saw it, so nothing was done. `alarm` is how it stands now."""

    def __init__(self, message: str, alarm: Alarm) -> None:
        super().__init__(message)
        self.alarm = alarm


class NotInMemory(MibesError):
    """The alarm is neither open nor recently closed. The caller may look for it in the log, and ask again."""
