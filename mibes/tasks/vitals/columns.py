"""The columns that the three forms of vitals files share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mibes.readers.columns import SAME, Column, Unit
from mibes.readers.tables import Table
from mibes.tasks.vitals.cohort import MAX_STAY_H
from mibes.tasks.vitals.measures import Measure

HOUR_UNITS = {"h": SAME, "hr": SAME, "hours": SAME, "min": Unit(1 / 60), "days": Unit(24)}
PATIENT = Column("patient_id", ("patient", "stay_id"))
ONSET = Column("onset_hour", numeric=True, required=False, units=HOUR_UNITS)


def measure_columns(measures: Sequence[Measure]) -> list[Column]:
    return [
        Column(measure.name, measure.aliases, numeric=True, required=False, units=measure.units)
        for measure in measures
    ]


def read_hours(table: Table, column: str) -> NDArray[np.float64]:
    hours = table.required_numbers(column)
    if (is_too_large := np.abs(hours) > 50 * MAX_STAY_H).any():
        row = int(is_too_large.argmax())
        raise table.fail(row, f"{column} {hours[row]:.15g} is not a number of hours from admission")
    return hours
