"""How ICU patients are watched on a running site, and the list of them that the console shows."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from mibes.learning.live import Board, LiveTask
from mibes.messaging.payloads import Text
from mibes.site.schema import Section

Urgency = Literal["routine", "watch", "urgent"]

MAX_PATIENTS = 1000  # on the console, from each node
STALE_S = 10.0


class NodeThresholds(Section):
    """One node's thresholds, as risks, in place of those that the model came with."""

    watch: float = Field(gt=0, le=1)
    urgent: float = Field(gt=0, le=1)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.watch > self.urgent:
            raise ValueError("watch cannot be above urgent")
        return self


class PatientScore(BaseModel):
    patient: Text
    bed: Text | None
    urgency: Urgency | None  # None without a model
    risks: list[Annotated[float, Field(ge=0, le=1)]] = Field(max_length=48)  # hour by hour, up to the latest
    news2: int = Field(ge=0, le=20)
    latest_ms: int = Field(ge=0, lt=2**53)

    @property
    def rank(self) -> tuple[int, float, int]:
        latest_risk = self.risks[-1] if self.risks else 0.0
        return ["urgent", "watch", None, "routine"].index(self.urgency), -latest_risk, -self.news2


class PatientList(BaseModel):
    patients: list[PatientScore] = Field(max_length=MAX_PATIENTS)
    set_aside: int  # values, since the node started


class PatientBoard(Board):
    subject = "patients"
    message_type = PatientList

    def view(self, lists: Mapping[str, tuple[PatientList, float]], now_s: float) -> dict[str, Any]:
        scored = [
            (score, node, age_s) for node, (listed, age_s) in lists.items() for score in listed.patients
        ]
        patients = [
            {
                **score.model_dump(),
                "node": node,
                "quiet_s": max(0, round(now_s - score.latest_ms / 1000)),
                "stale": age_s > STALE_S,
            }
            for score, node, age_s in sorted(scored, key=lambda entry: entry[0].rank)
        ]
        return {"patients": patients, "set_aside": sum(listed.set_aside for listed, _ in lists.values())}


class LiveVitals(LiveTask):
    title = "Urgent vital signs"
    subject = "vitals"
    watcher = "mibes.tasks.vitals.watcher:IcuWatcher"
    sender = "monitor"
    board = PatientBoard()
    section_type = NodeThresholds

    def alarm_text(self, who: str) -> str:
        return f"{who} is at raised risk of sepsis."
