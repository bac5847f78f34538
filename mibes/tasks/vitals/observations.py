"""A bedside monitor's message."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, model_validator

from mibes.core.times import UNIX_FROM_S, UNIX_UNTIL_S
from mibes.site.schema import Name
from mibes.tasks.vitals.measures import MEASURES, possible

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
        return {
            **self.model_dump(include={"bed", "age", "male", "onset_ms"}),
            "sepsis": True if self.onset_ms else self.sepsis,
            "discharged_ms": self.time_ms if self.discharged else None,
        }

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
    if payload.lstrip().startswith(b"["):
        return _Batch.validate_json(payload)
    return [Observation.model_validate_json(payload)]
