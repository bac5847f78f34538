"""An alarm, and a line of the audit log. Neither ever changes, so other threads may be handed them freely."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import TypeAdapter

from gateway_bridge.location.place import LocatedBy, Place

Kind = str  # "button", "fault", or the name of the task that raised it
State = Literal["raised", "escalated", "acknowledged", "closed"]
Outcome = Literal["real", "false", "test"]

BRIDGE = "bridge"  # who did it, when no person did
MISSED = "missed:"  # these two begin the keys of records that never sounded
TESTED = "tested:"
NOTE = "note."  # begins the key of a quiet note
SILENT_BED = "silent-bed."  # and the task, the node and the patient follow, as in an alarm's key
NOTICE = "notice:"  # begins the key of a fault that is not urgent, and so pages nobody


@dataclass(frozen=True, kw_only=True)
class Alarm:
    id: int
    kind: Kind
    key: str  # what it is about. Only one alarm is open for a key
    state: State = "raised"
    text: str
    remark: str | None = None  # why it has come back
    tag: int | None = None
    resident: int | None = None  # the id of whoever wore the tag when it was raised
    quiet: bool = False  # a note for staff to check, which neither sounds nor pages
    unknown: bool = False  # nobody wears its tag, or its anchor is not in the site file

    zone: str | None = None
    room: str | None = None
    runner_up: str | None = None
    located_by: LocatedBy | None = None
    last_heard_ms: int | None = None  # only while its tag has not been heard since before it was raised
    settled_ms: int | None = None  # the source time at which it reached the room that staff were sent to
    sent_to: str | None = None  # that room, once it has left it
    left_ms: int | None = None  # and the source time at which it did

    presses: int = 1
    causes: tuple[tuple[str, int], ...] = ()  # for an advisory: the node and the source time of each report
    can_retire: bool = False  # for a fault: closing it can say that what is silent is out of use
    reopens: int | None = None  # for a tag that is still calling: the closed call that it belongs to

    raised_ms: int  # the time of the first press, which may be well before its report arrived
    unanswered_ms: int | None = None  # when it last began to wait for an answer, if later than `raised_ms`
    notified: bool = False  # every notification address has been told since then
    has_escalated: bool = False  # at any time
    answered_by: str | None = None  # who first acknowledged or closed it. A reminder does not undo that
    answered_ms: int | None = None
    acknowledged_by: str | None = None
    acknowledged_ms: int | None = None
    closed_by: str | None = None
    closed_ms: int | None = None
    outcome: Outcome | None = None
    found_in: str | None = None  # the room that staff confirmed, where `room` is the bridge's own answer
    labelled_ms: tuple[int, int] | None = None  # the source times that `found_in` has labelled

    version: int = 1  # rises with each change that could alter what a person decides to do
    revision: int = 0  # rises with every change, so that the newer of two stored copies is known

    @property
    def is_emergency(self) -> bool:
        return self.kind != "fault" and not self.quiet

    @property
    def rank(self) -> tuple[bool, bool, bool, int]:
        return self.kind == "fault", self.quiet, self.state == "acknowledged", self.id

    @property
    def place(self) -> Place:
        return Place(self.zone, self.room, self.runner_up, self.located_by)

    @property
    def whereabouts(self) -> str:
        room = f"{self.room}, or possibly {self.runner_up}" if self.runner_up else self.room
        return room or self.zone or "an unknown place"

    def last_heard_words(self, now_ms: int) -> str | None:
        if self.last_heard_ms is None:
            return None
        return (
            f"Last heard in {self.whereabouts}, {duration_words((now_ms - self.last_heard_ms) / 1000)} ago."
        )

    @property
    def named(self) -> str | None:
        """The resident's name as it was then, or "Patient" with an id."""
        if self.tag is None:
            # The key is TASK:NODE:PATIENT, and may have had the alarm's id added.
            patient = self.key.removesuffix(f"/{self.id}").split(":", 2)[2:]
            is_about_one = self.kind != "fault" or self.key.startswith(SILENT_BED)
            return f"Patient {patient[0]}" if patient and is_about_one else None
        found = re.match(rf"(?:The \w+ of )?(.+) \(tag {self.tag}\)", self.text)
        return found[1] if found else None

    @property
    def text_without_name(self) -> str:
        if self.tag is not None and self.named:
            return self.text.replace(f"{self.named} (tag {self.tag})", f"Tag {self.tag}")
        return self.text.replace(self.named, "A patient") if self.named else self.text

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


ALARM_JSON = TypeAdapter(Alarm)


class Change(NamedTuple):
    """One line of the audit log, with the alarm as it then stood. An outage of the bridge has no alarm."""

    time_ms: int
    event: str
    by: str
    detail: str
    alarm: Alarm | None


def local_time(time_ms: int) -> str:
    return f"{datetime.fromtimestamp(time_ms / 1000):%d %b %H:%M:%S}"


def duration_words(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds // 60:.0f} minutes"
    return f"{seconds // 3600:.0f} hours"
