"""Collect observations from files, in any order, and make a cohort of them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.tasks.vitals.cohort import MAX_STAY_H, Cohort, Patient, Rows, build_cohort, starts_of
from mibes.tasks.vitals.measures import MEASURES, possible


@dataclass
class _Batch:
    places: NDArray[np.int32]  # each line's patient
    hours: NDArray[np.float32]
    found: dict[
        int, tuple[NDArray[np.bool_], NDArray[np.float32]]
    ]  # by measure: which lines have it, and its values


class CohortBuilder:
    """An observation belongs to the whole hour at or after its time."""

    def __init__(self) -> None:
        self.patients: list[Patient] = []
        self.set_aside: Counter[str] = Counter()  # impossible values, by measure
        self._kept: Counter[str] = Counter()
        self._places: dict[str, int] = {}
        self._batches: list[_Batch] = []

    def __contains__(self, name: str) -> bool:
        return name.casefold() in self._places

    def place(self, name: str) -> int:
        """The position of this patient, who is added if new."""
        place = self._places.setdefault(name.casefold(), len(self.patients))
        if place == len(self.patients):
            self.patients.append(Patient(name))
        return place

    def add(
        self, places: NDArray[Any], hours: NDArray[Any], columns: Iterable[tuple[int, NDArray[Any]]]
    ) -> None:
        """Each column is a measure's place in MEASURES, and its value on each line."""
        batch = _Batch(places.astype(np.int32), hours.astype(np.float32), {})
        for column, raw in columns:
            measure = MEASURES[column]
            is_known = ~np.isnan(raw)
            values = possible(measure, raw[is_known])
            if (is_impossible := np.isnan(values)).any():
                self.set_aside[measure.name] += int(is_impossible.sum())
                is_known[is_known] = ~is_impossible
                values = values[~is_impossible]
            self._kept[measure.name] += len(values)
            batch.found[column] = is_known, values
        self._batches.append(batch)

    def lose(self, share: float) -> None:
        """That share of the values, the same way each time."""
        rng = np.random.default_rng(0)
        for batch in self._batches:
            for _, values in batch.found.values():
                values[rng.random(len(values)) < share] = np.nan

    def cohort(self) -> Cohort:
        """Of the patients who have any row. It uses the observations up."""
        self._check_units()
        first, last = self._first_and_last_hours()
        is_present = first <= last
        patients = [patient for patient, present in zip(self.patients, is_present, strict=True) if present]
        lengths = (last - first + 1)[is_present].astype(np.int64)
        origins = np.zeros(len(first), np.int32)
        origins[is_present] = starts_of(lengths) - first[is_present]
        rows = [origins[batch.places] + np.ceil(batch.hours).astype(np.int32) for batch in self._batches]
        has_fractions = any((batch.hours != np.ceil(batch.hours)).any() for batch in self._batches)

        def observations(column: int) -> Iterator[tuple[Rows, NDArray[np.float32]]]:
            parts = [
                (found, batch.hours, *batch.found.pop(column))
                for found, batch in zip(rows, self._batches, strict=True)
                if column in batch.found
            ]
            latest = np.full(lengths.sum() if has_fractions else 0, -np.inf, np.float32)
            for found, hours, is_known, values in parts:
                found = found[is_known]
                if has_fractions:  # an hour keeps its latest value
                    np.maximum.at(latest, found, hours[is_known])
                    is_latest = hours[is_known] == latest[found]
                    found, values = found[is_latest], values[is_latest]
                yield found, values

        return build_cohort(patients, first[is_present].astype(np.int64), lengths, observations)

    def _first_and_last_hours(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        first = np.full(len(self.patients), np.inf, np.float32)
        last = np.full(len(self.patients), -np.inf, np.float32)
        for batch in self._batches:
            np.minimum.at(first, batch.places, np.ceil(batch.hours))
            np.maximum.at(last, batch.places, np.ceil(batch.hours))
        if not (first <= last).any():
            raise MibesError("The data has no observations.")
        if (last - first).max() > MAX_STAY_H:
            name = self.patients[(last - first).argmax()].name
            raise MibesError(
                f"The stay of {name!r} lasts more than {MAX_STAY_H:,} hours. Are its times in hours?"
            )
        return first, last

    def _check_units(self) -> None:
        for measure in MEASURES:
            if self.set_aside[measure.name] > max(self._kept[measure.name], 20):
                raise MibesError(
                    f"Most values of {measure.name} are outside {measure.lowest:g} to {measure.highest:g}. "
                    "Are they in another unit? Name it in the heading, in brackets."
                )
