"""Patients' stays, with a row for every hour. Nothing in a row comes from a later one but its label."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.learning.examples import UNASSIGNED
from mibes.tasks.vitals.measures import LABS, VITALS
from mibes.tasks.vitals.store import Stay

MAX_HOURS = 12_000_000
MAX_STAY_H = 20_000
# How long a value is carried forward
VITALS_KEPT_H = 24
LABS_KEPT_H = 72
NEVER = 255
BLOCK_ROWS = 8000  # few enough to stay in the processor's cache

ROW = np.dtype(
    [
        ("value", np.float32, len(VITALS)),  # the latest, or NaN
        ("since_h", np.uint8, len(VITALS)),  # its age, or NEVER
        ("lab_row", np.int32),  # the latest row of labs
        ("age", np.float32),
        ("male", np.float32),
        # None of these is ever an input.
        ("hour", np.int32),
        ("earlier", np.int32),  # how many rows of this stay come before
        ("to_onset_h", np.float32),
    ]
)
LAB_ROW = np.dtype(
    [("value", np.float32, len(LABS)), ("row", np.int32), ("since_h", np.uint8, len(LABS))], align=True
)

Rows = NDArray[np.integer[Any]]
# Given a measure's place in MEASURES, some rows and its value in each. Of two for one row, the later holds.
Observations = Callable[[int], Iterable[tuple[Rows, NDArray[np.float32]]]]


@dataclass
class Patient:
    name: str
    node: str = "ICU"
    age: float = np.nan
    male: float = np.nan
    onset_hour: float = np.nan  # infinite without sepsis, and NaN if nobody has said
    part: int = UNASSIGNED
    person: str = ""  # where one may have several stays

    @property
    def group(self) -> str:
        return self.person or self.name


@dataclass(frozen=True)
class Hours:
    """Labs are many and seldom taken, so they have a row only for a stay's first hour and for hours with a result."""

    rows: NDArray[np.void]
    labs: NDArray[np.void]

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes + self.labs.nbytes

    def lab_ages_h(self, index: Rows) -> NDArray[np.uint8]:
        lab_row = self.rows["lab_row"][index]
        later_h = np.minimum(index - self.labs["row"][lab_row], LABS_KEPT_H + 1).astype(np.uint8)
        ages_h: NDArray[np.uint8] = (
            np.minimum(self.labs["since_h"][lab_row], LABS_KEPT_H + 1) + later_h[..., None]
        )
        ages_h[ages_h > LABS_KEPT_H] = NEVER
        return ages_h

    def lab_values(self, index: Rows) -> NDArray[np.float32]:
        values = self.labs["value"][self.rows["lab_row"][index]]
        return np.where(self.lab_ages_h(index) == NEVER, np.float32(np.nan), values)

    def values(self, index: Rows) -> NDArray[np.float32]:
        """Of all MEASURES."""
        return np.concatenate([self.rows["value"][index], self.lab_values(index)], axis=-1)

    def ages_h(self, index: Rows) -> NDArray[np.uint8]:
        return np.concatenate([self.rows["since_h"][index], self.lab_ages_h(index)], axis=-1)


class Cohort(NamedTuple):
    patients: Sequence[Patient]
    starts: NDArray[np.int64]  # each one's first row
    lengths: NDArray[np.int64]
    hours: Hours

    def at(self, node: str) -> "Cohort":
        """Shares its rows with the whole."""
        places = [place for place, patient in enumerate(self.patients) if patient.node == node]
        patients = [self.patients[place] for place in places]
        return Cohort(patients, self.starts[places], self.lengths[places], self.hours)

    def places(self) -> NDArray[np.int64]:
        """Of its patients' rows, in order."""
        skipped = self.starts - starts_of(self.lengths)
        return np.asarray(np.arange(self.lengths.sum()) + np.repeat(skipped, self.lengths))


def starts_of(lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.cumsum(lengths) - lengths


def build_cohort(
    patients: Sequence[Patient], first_hours: Rows, lengths: NDArray[np.int64], observations: Observations
) -> Cohort:
    """The stays' rows lie end to end, in the order of `patients`."""
    if lengths.sum() > MAX_HOURS:
        raise MibesError(f"The stays add up to {lengths.sum():,} hours, and there may be {MAX_HOURS:,}.")
    starts = starts_of(lengths)

    def hourly(by_patient: Sequence[float] | Rows, kind: type) -> NDArray[Any]:
        return np.repeat(np.asarray(by_patient, kind), lengths)

    rows = np.empty(lengths.sum(), ROW)
    position = np.arange(len(rows), dtype=np.int32)
    earlier = position - hourly(starts, np.int32)
    hour = hourly(first_hours, np.int32) + earlier
    rows["earlier"] = earlier
    rows["hour"] = hour
    rows["age"] = hourly([patient.age for patient in patients], np.float32)
    rows["male"] = hourly([patient.male for patient in patients], np.float32)
    rows["to_onset_h"] = hourly([patient.onset_hour for patient in patients], np.float64) - hour

    rows["value"] = np.nan
    for column in range(len(VITALS)):
        for found, values in observations(column):
            rows["value"][found, column] = values
    _carry_forward(rows, position, earlier, VITALS_KEPT_H)

    results = [list(observations(len(VITALS) + column)) for column in range(len(LABS))]
    has_lab_row = earlier == 0
    for found, _ in (part for parts in results for part in parts):
        has_lab_row[found] = True
    lab_row = np.cumsum(has_lab_row, dtype=np.int32) - 1
    rows["lab_row"] = lab_row
    labs = np.empty(np.count_nonzero(has_lab_row), LAB_ROW)
    labs["row"] = position[has_lab_row]
    labs["value"] = np.nan
    for column, parts in enumerate(results):
        for found, values in parts:
            labs["value"][lab_row[found], column] = values
    _carry_forward(labs, position[has_lab_row], earlier[has_lab_row], LABS_KEPT_H)
    return Cohort(patients, starts, lengths, Hours(rows, labs))


def of_stays(stays: Sequence[Stay], node: str) -> Cohort:
    """From a zone's store. Every stay has at least one hour."""
    patients = [Patient(stay.patient, node, stay.age, stay.male, stay.onset_hour) for stay in stays]
    first_hours = np.array([stay.hours[0] for stay in stays], np.int64)
    lengths = np.array([stay.hours[-1] for stay in stays], np.int64) - first_hours + 1
    origins = starts_of(lengths) - first_hours
    found = np.concatenate(
        [np.zeros(0, np.int64), *(at + stay.hours for at, stay in zip(origins, stays, strict=True))]
    )
    values = np.concatenate(
        [np.zeros((0, len(VITALS) + len(LABS)), np.float32), *(stay.values for stay in stays)]
    )

    def observations(column: int) -> list[tuple[Rows, NDArray[np.float32]]]:
        is_known = ~np.isnan(values[:, column])
        return [(found[is_known], values[is_known, column])]

    return build_cohort(patients, first_hours, lengths, observations)


def _carry_forward(table: NDArray[np.void], position: Rows, earlier: Rows, kept_h: int) -> None:
    """Fill each blank `value` from earlier in its stay, and set `since_h`. `position` counts hours over all stays."""
    stay_starts = np.flatnonzero(earlier == 0)
    _, firsts = np.unique(stay_starts // BLOCK_ROWS, return_index=True)
    edges = [*stay_starts[firsts].tolist(), len(table)]
    for block in map(slice, edges, edges[1:]):
        values = np.ascontiguousarray(table["value"][block].T)
        cell = np.arange(values.size, dtype=np.int32).reshape(values.shape)
        latest = np.maximum.accumulate(np.where(np.isnan(values), cell[:, :1], cell), axis=1)
        since_h = position[block] - position[block].take(latest - cell[:, :1])
        carried = values.take(latest)
        is_gone = np.isnan(carried) | (since_h > np.minimum(earlier[block], kept_h))
        carried[is_gone] = np.nan
        since_h[is_gone] = NEVER
        table["value"][block] = carried.T
        table["since_h"][block] = since_h.T
