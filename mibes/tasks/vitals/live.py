"""How ICU patients are watched on a running site, and the list of them that the console shows."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from mibes.learning.live import Bed, Board, IsGone, LiveTask
from mibes.messaging.payloads import Text
from mibes.site.schema import Section

Urgency = Literal["routine", "watch", "urgent"]

MAX_PATIENTS = 1000  # on the console, from each node
STALE_S = 10.0
# The Royal College of Physicians' high and medium risk. Three points for any one measure also count as medium.
NEWS2_URGENT, NEWS2_WATCH, NEWS2_RED = 7, 5, 3
BY_URGENCY: list[Urgency | None] = ["urgent", "watch", None, "routine"]


class NodeSection(Section):
    """One node's own settings. Its thresholds are risks, in place of those that the model came with."""

    watch: float | None = Field(None, gt=0, le=1)
    urgent: float | None = Field(None, gt=0, le=1)
    silent_after_s: float = Field(2 * 3600, gt=0)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if (self.watch is None) != (self.urgent is None):
            raise ValueError("give both watch and urgent, or neither")
        if self.watch and self.urgent and self.watch > self.urgent:
            raise ValueError("watch cannot be above urgent")
        return self


def news2_level(points: Sequence[int]) -> Urgency:
    """From each measure's points."""
    if sum(points) >= NEWS2_URGENT:
        return "urgent"
    return "watch" if sum(points) >= NEWS2_WATCH or NEWS2_RED in points else "routine"


class PatientScore(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    patient: Text
    bed: Text | None
    sepsis: Urgency | None  # None without a model
    risks: list[Annotated[float, Field(ge=0, le=1)]] = Field(max_length=48)  # hour by hour, up to the latest
    news2: int = Field(ge=0, le=20)
    news2_level: Urgency
    latest_ms: int = Field(ge=0, lt=2**53)
    is_silent: bool = False
    recent: dict[Text, list[float | None]] = {}  # by vital sign and then by hour, up to the latest
    reasons: list[tuple[Text, float, float]] = []  # as `Reason`

    @property
    def urgency(self) -> Urgency | None:
        """The higher of the two, so that neither hides the other."""
        return min(self.sepsis, self.news2_level, key=BY_URGENCY.index)

    @property
    def rank(self) -> tuple[int, bool, int, float]:
        """A silent bed comes after the urgent ones and before all others, as nobody knows how its patient is."""
        place = 0 if self.is_silent else BY_URGENCY.index(self.urgency)
        high_news2 = self.news2 if self.news2_level == "urgent" else 0
        return place, self.is_silent, -high_news2, -(self.risks[-1] if self.risks else self.news2)


class PatientList(BaseModel):
    patients: list[PatientScore] = Field(max_length=MAX_PATIENTS)
    set_aside: int  # values, since the node started


class PatientBoard(Board):
    subject = "patients"
    message_type = PatientList

    def view(
        self, lists: Mapping[str, tuple[PatientList, float]], now_s: float, is_gone: IsGone
    ) -> dict[str, Any]:
        scored = [
            (score, node, age_s)
            for node, (listed, age_s) in lists.items()
            for score in listed.patients
            if not is_gone(node, _bed_of(score))
        ]
        patients = [
            {
                **score.model_dump(),
                "urgency": score.urgency,
                "node": node,
                "quiet_s": max(0, round(now_s - score.latest_ms / 1000)),
                "stale": age_s > STALE_S,
            }
            for score, node, age_s in sorted(scored, key=lambda entry: entry[0].rank)
        ]
        return {"patients": patients, "set_aside": sum(listed.set_aside for listed, _ in lists.values())}

    def beds(self, listed: PatientList) -> list[Bed]:
        return [_bed_of(score) for score in listed.patients]


def _bed_of(score: PatientScore) -> Bed:
    return Bed(score.patient, score.bed, score.latest_ms, score.is_silent)


class LiveVitals(LiveTask):
    title = "Urgent vital signs"
    subject = "vitals"
    watcher = "mibes.tasks.vitals.watcher:IcuWatcher"
    sender = "monitor"
    reasons: ClassVar = {"news2": f"has a NEWS2 of {NEWS2_URGENT} or more"}
    board = PatientBoard()
    section_type = NodeSection

    def alarm_text(self, who: str) -> str:
        return f"{who} is at raised risk of sepsis."
