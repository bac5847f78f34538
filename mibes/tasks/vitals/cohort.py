"""Patients' stays as one array with a row for every hour. Nothing in a row comes from a later one but its label."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.learning.examples import UNASSIGNED
from mibes.tasks.vitals.measures import MEASURES, VITALS, possible
from mibes.tasks.vitals.store import Stay

MAX_HOURS = 12_000_000
MAX_STAY_H = 20_000
VITALS_KEPT_H, LABS_KEPT_H = 24, 72  # how long a value is carried forward
NEVER = 255
ROW = np.dtype(
    [
        ("value", np.float32, len(MEASURES)),  # the latest, or NaN
        ("since_h", np.uint8, len(MEASURES)),  # its age, or NEVER
        ("age", np.float32),
        ("male", np.float32),
        # None of these is ever an input.
        ("hour", np.int32),
        ("earlier", np.int32),  # how many rows of this stay come before
        ("to_onset_h", np.float32),
    ],
    align=True,
)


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


class Cohort(NamedTuple):
    patients: Sequence[Patient]
    starts: NDArray[np.int64]  # each one's first row
    lengths: NDArray[np.int64]
    rows: NDArray[np.void]

    def at(self, node: str) -> "Cohort":
        """Shares its rows with the whole."""
        places = [place for place, patient in enumerate(self.patients) if patient.node == node]
        return Cohort(
            [self.patients[place] for place in places], self.starts[places], self.lengths[places], self.rows
        )

    def places(self) -> NDArray[np.int64]:
        """Of its patients' rows, in order."""
        skipped = self.starts - (np.cumsum(self.lengths) - self.lengths)
        return np.asarray(np.arange(self.lengths.sum()) + np.repeat(skipped, self.lengths))


def _blank(patients: Sequence[Patient], first_hours: NDArray[Any], lengths: NDArray[np.int64]) -> Cohort:
    if lengths.sum() > MAX_HOURS:
        raise MibesError(f"The stays add up to {lengths.sum():,} hours, and there may be {MAX_HOURS:,}.")
    rows, starts = np.empty(lengths.sum(), ROW), np.cumsum(lengths) - lengths
    rows["value"], rows["earlier"] = np.nan, np.arange(len(rows)) - np.repeat(starts, lengths)
    rows["hour"] = np.repeat(first_hours, lengths) + rows["earlier"]
    rows["age"], rows["male"] = (
        np.repeat([getattr(p, name) for p in patients], lengths) for name in ("age", "male")
    )
    rows["to_onset_h"] = np.repeat([patient.onset_hour for patient in patients], lengths) - rows["hour"]
    return Cohort(patients, starts, lengths, rows)


def _carry_forward(cohort: Cohort) -> Cohort:
    kept_h = np.where(np.arange(len(MEASURES)) < len(VITALS), VITALS_KEPT_H, LABS_KEPT_H)
    for stays in np.array_split(
        np.arange(len(cohort.starts)), len(cohort.rows) // 8000 + 1
    ):  # to stay in cache
        if len(stays):
            rows = cohort.rows[cohort.starts[stays[0]] : cohort.starts[stays[-1]] + cohort.lengths[stays[-1]]]
            places = np.arange(len(rows), dtype=np.int32)[:, None]
            latest = np.maximum.accumulate(np.where(np.isnan(rows["value"]), -1, places))
            known = places - latest <= np.minimum(rows["earlier"][:, None], kept_h)
            rows["value"] = np.where(known, np.take_along_axis(rows["value"], latest, axis=0), np.nan)
            rows["since_h"] = np.where(known, places - latest, NEVER)
    return cohort


def of_stays(stays: Sequence[Stay], node: str) -> Cohort:
    """From a zone's store. Every stay has at least one hour."""
    patients = [Patient(s.patient, node, s.age, s.male, s.onset_hour) for s in stays]
    first_hours = np.array([stay.hours[0] for stay in stays], np.int64)
    cohort = _blank(
        patients, first_hours, np.array([stay.hours[-1] for stay in stays], np.int64) - first_hours + 1
    )
    for stay, start in zip(stays, cohort.starts - first_hours, strict=True):
        cohort.rows["value"][start + stay.hours] = stay.values
    return _carry_forward(cohort)


@dataclass
class Gathering:
    """Collects observations from files, in any order. One belongs to the whole hour at or after its time."""

    patients: list[Patient] = field(default_factory=list)
    set_aside: Counter[str] = field(default_factory=Counter)
    _places: dict[str, int] = field(default_factory=dict)
    _seen: list[tuple[NDArray[np.int32], NDArray[np.float32]]] = field(default_factory=list)
    _found: list[list[tuple[NDArray[Any], ...]]] = field(default_factory=lambda: [[] for _ in MEASURES])

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._places

    def place(self, name: str) -> int:
        """The position of this patient, who is added if new."""
        if name not in self:
            self._places[name.casefold()] = len(self.patients)
            self.patients.append(Patient(name))
        return self._places[name.casefold()]

    def add(
        self, places: NDArray[Any], hours: NDArray[Any], columns: Iterable[tuple[int, NDArray[Any]]]
    ) -> None:
        places, hours = places.astype(np.int32), hours.astype(np.float32)
        self._seen.append((places, hours))
        for column, raw in columns:
            values = possible(MEASURES[column], raw)
            known = ~np.isnan(values)
            self.set_aside[MEASURES[column].name] += int((~np.isnan(raw)).sum() - known.sum())
            self._found[column].append((places[known], hours[known], values[known]))

    def lose(self, share: float) -> None:
        """That share of the values, the same way each time."""
        rng = np.random.default_rng(0)
        for parts in self._found if share else ():
            for *_, values in parts:
                values[rng.random(len(values)) < share] = np.nan

    def cohort(self) -> Cohort:
        """Of the patients who have any row. It uses the observations up."""
        first, last = np.full(len(self.patients), np.inf), np.full(len(self.patients), -np.inf)
        for places, hours in self._seen:
            np.minimum.at(first, places, np.ceil(hours, dtype=np.float64))
            np.maximum.at(last, places, np.ceil(hours, dtype=np.float64))
        if not (present := first <= last).any():
            raise MibesError("The data has no observations.")
        if (last - first).max() > MAX_STAY_H:
            name = self.patients[(last - first).argmax()].name
            raise MibesError(
                f"The stay of {name!r} lasts more than {MAX_STAY_H:,} hours. Are its times in hours?"
            )
        patients = [patient for patient, there in zip(self.patients, present, strict=True) if there]
        cohort = _blank(patients, first[present], (last - first + 1)[present].astype(np.int64))
        origins = np.zeros(len(first), np.int64)
        origins[present] = cohort.starts - first[present]
        for column, (measure, parts) in enumerate(zip(MEASURES, self._found, strict=True)):
            if parts:
                places, hours, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
                parts.clear()
                if self.set_aside[measure.name] > max(len(values), 20):
                    raise MibesError(
                        f"Most values of {measure.name} are outside {measure.lowest:g} to {measure.highest:g}. "
                        "Are they in another unit? docs/vitals.md lists ours."
                    )
                order = np.argsort(hours, kind="stable")  # so that an hour keeps its latest value
                cohort.rows["value"][(origins[places] + np.ceil(hours).astype(np.int64))[order], column] = (
                    values[order]
                )
        return _carry_forward(cohort)
