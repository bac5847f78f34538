"""What a person can ask to have done to an alarm, from the console or the command line."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from gateway_bridge.alarms.records import Alarm, Outcome
from gateway_bridge.delivery.spool import Impact, Spool
from mibes.core.errors import MibesError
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

    @model_validator(mode="after")
    def _says_enough(self) -> Self:
        if self.verb == "close" and self.outcome is None:
            raise ValueError("closing needs an outcome")
        if self.verb == "note" and not (self.note or self.outcome or self.room):
            raise ValueError("give a note, an outcome or a room")
        return self


class MissedFall(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, extra="forbid")

    impact: Impact
    by: str = Field(min_length=1, max_length=140)
    note: str = Field("", max_length=1000)

    @classmethod
    def near(cls, site: Site, tag: int, time_ms: int, by: str, note: str) -> "MissedFall":
        """Nobody knows the second of a fall, so it is taken to be the strongest impact near the time given."""
        if "fall" not in site.watched:
            raise MibesError('This site does not watch for falls: its `tasks` lack "fall".')
        with Spool(site) as spool:
            impact = spool.strongest_impact(tag, time_ms - NEAR_MS, time_ms + NEAR_MS)
        if impact is None:
            raise MibesError(
                f"{site.tag_name(tag)} had no impact within {NEAR_MS // 60_000} minutes of that time, "
                "so there is no motion to learn from. Check the time and the tag."
            )
        return cls(impact=impact, by=by, note=note)

    @property
    def words(self) -> str:
        moment = datetime.fromtimestamp(self.impact.time_ms / 1000).astimezone()
        return f"an impact of {self.impact.peak_g:.1f} g on {moment:%d %b at %H:%M:%S %Z}"


Action = Request | MissedFall


class Overtaken(MibesError):
    """The alarm is no longer as the person saw it, so nothing was done. `alarm` is how it stands now."""

    def __init__(self, message: str, alarm: Alarm) -> None:
        super().__init__(message)
        self.alarm = alarm


class NotInMemory(MibesError):
    """The alarm is neither open nor recently closed. The caller may look for it in the log, and ask again."""
