"""A bedside monitor's message, and the scores of stays in a store, through the features that `predict` uses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from mibes.core.times import UNIX_FROM_S, UNIX_UNTIL_S
from mibes.learning.plan import EVERYWHERE
from mibes.learning.released_model import Model
from mibes.messaging.payloads import PatientScore
from mibes.site.schema import Name
from mibes.tasks.vitals.cohort import of_stays
from mibes.tasks.vitals.features import LOOK_BACK_H
from mibes.tasks.vitals.measures import MEASURES, partial_news2, possible
from mibes.tasks.vitals.scoring import LEVELS
from mibes.tasks.vitals.store import Stay
from mibes.tasks.vitals.task import VitalsTask, risk_of, thresholds_at

TREND_H = 12
NEEDED_H = LOOK_BACK_H + TREND_H
MAX_MESSAGE_BYTES = 2**18
NAMES = {name.casefold(): place for place, m in enumerate(MEASURES) for name in (m.name, *m.aliases)}

Moment = Annotated[int, Field(ge=UNIX_FROM_S * 1000, lt=UNIX_UNTIL_S * 1000)]


class Observation(BaseModel):
    """Its further keys are measures."""

    model_config = ConfigDict(extra="allow", coerce_numbers_to_str=True)
    __pydantic_extra__: dict[str, Any]

    patient_id: Name
    time_ms: Moment
    bed: Name | None = None
    age: Annotated[float, Field(ge=0, le=130)] | None = None
    male: bool | None = None
    discharged: bool = False
    sepsis: bool | None = None
    onset_ms: Moment | None = None

    @model_validator(mode="after")
    def _sepsis_has_an_onset(self) -> Self:
        if self.sepsis is not None and self.sepsis != (self.onset_ms is not None):
            raise ValueError("give onset_ms if and only if sepsis is true")
        return self

    def facts(self) -> dict[str, Any]:
        outcome = {"sepsis": True if self.onset_ms else self.sepsis, "onset_ms": self.onset_ms}
        return (
            outcome
            | self.model_dump(include={"bed", "age", "male"})
            | {"discharged_ms": self.time_ms if self.discharged else None}
        )

    def values(self) -> tuple[dict[int, float], int]:
        """By position in MEASURES; and how many were set aside, as unknown, impossible or not numbers."""
        given = {key: value for key, value in self.__pydantic_extra__.items() if value is not None}
        values = {}
        for key, value in given.items():
            column = NAMES.get(key.casefold())
            if column is not None and type(value) in (int, float) and abs(value) < 1e9:
                values[column] = float(possible(MEASURES[column], np.array(value)))
        values = {column: value for column, value in values.items() if not np.isnan(value)}
        return values, len(given) - len(values)


_Batch = TypeAdapter(Annotated[list[Observation], Field(max_length=1000)])


def observations(payload: bytes) -> list[Observation]:
    """One, or a list of them."""
    payload = payload[:MAX_MESSAGE_BYTES].lstrip()
    return (
        _Batch.validate_json(payload)
        if payload.startswith(b"[")
        else [Observation.model_validate_json(payload)]
    )


def score_stays(
    stays: Sequence[Stay], node: str, model: Model | None, thresholds: Sequence[float] | None = None
) -> list[PatientScore]:
    """`thresholds` replace the model's. Without a model there is only NEWS2."""
    cohort = of_stays(stays, node)
    ends = cohort.starts + cohort.lengths
    trends: list[list[float]] = [[] for _ in stays]
    if model:
        task = VitalsTask()
        plan = replace(model.plan, thresholds={EVERYWHERE: thresholds or thresholds_at(model.plan, node)})
        lengths = np.minimum(cohort.lengths, TREND_H)
        logits = task.risk_logits(
            task.examples(cohort._replace(starts=ends - lengths, lengths=lengths), plan), plan, model.score
        )
        trends = [
            part.tolist() for part in np.split(risk_of(np.asarray_chkfinite(logits)), np.cumsum(lengths)[:-1])
        ]
        thresholds = thresholds_at(plan, node)
    return [
        PatientScore(
            patient=stay.patient,
            bed=stay.bed,
            urgency=LEVELS[sum(trend[-1] >= level for level in thresholds)] if trend and thresholds else None,
            risks=[round(risk, 5) for risk in trend],
            news2=news2,
            latest_ms=stay.latest_ms,
        )
        for stay, trend, news2 in zip(
            stays, trends, partial_news2(cohort.hours.rows["value"][ends - 1]).tolist(), strict=True
        )
    ]
