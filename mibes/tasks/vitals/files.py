"""Read vitals: our own tables, or by way of their readers PhysioNet's 2019 folders and MIMIC-IV."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mibes.core import cells
from mibes.core.errors import MibesError, Rejected
from mibes.core.layout import distinct_word
from mibes.learning.examples import TEST, TRAINING, UNASSIGNED, VALIDATION
from mibes.readers.columns import SAME, Column
from mibes.readers.table_files import Coverage, folder_tables, read_chunks, table_paths
from mibes.readers.tables import Table
from mibes.tasks.vitals import mimic, physionet
from mibes.tasks.vitals.cohort import Patient
from mibes.tasks.vitals.cohort_builder import CohortBuilder
from mibes.tasks.vitals.columns import HOUR_UNITS, ONSET, PATIENT, measure_columns, read_hours
from mibes.tasks.vitals.measures import COLUMN, LABS, MEASURES, VITALS, Measure

log = logging.getLogger(__name__)

PARTS = {
    "": UNASSIGNED,
    **dict.fromkeys(("train", "training"), TRAINING),
    **dict.fromkeys(("val", "valid", "validation"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
SEXES = {"m": 1, "male": 1, "f": 0, "female": 0}
HOUR = Column("hour", ("hours",), numeric=True, units=HOUR_UNITS)
PATIENTS = (
    PATIENT,
    Column("site", ("hospital",), required=False),
    Column("age", numeric=True, required=False, units=dict.fromkeys(("years", "y", "yr", "yrs"), SAME)),
    Column("male", ("sex", "gender"), required=False),
    ONSET,
    Column("split", required=False),
)


def gather(paths: Sequence[Path]) -> CohortBuilder:
    """A single CSV that is no `chartevents` is taken for labels, which may lie apart from a read-only dataset."""
    builder = CohortBuilder()
    labels = []
    for path in paths:
        if not path.exists():
            raise MibesError(f"{path}: not found.")
        if events := mimic.chartevents(path):
            mimic.read(events, builder)
            labels += table_paths(path, "labels", required=False) if path.is_dir() else []
        elif path.is_dir() and table_paths(path, "vitals", required=False):
            _Folder(path, builder).read()
        elif stays := physionet.stay_files(path):
            physionet.read(stays, builder)
        elif path.is_file() and len(paths) > 1:
            labels.append(path)
        else:
            raise MibesError(f"{path}: expected a folder with vitals.csv, with .psv files, or with MIMIC-IV.")
    mimic.read_labels(labels, builder)
    return builder


def node_name(site: str) -> str:
    """`A-MICU` is the node MICU in the zone A."""
    parts = site.split("-" if "-" in site else ".", 1)
    return ".".join(distinct_word(part.strip()) for part in parts if part.strip()) or "ICU"


class _Folder:
    """Of our own tables."""

    def __init__(self, path: Path, builder: CohortBuilder) -> None:
        self._path = path
        self._builder = builder
        self._first_place = len(builder.patients)  # earlier ones belong to other data
        self._places: dict[str, int] = {}  # by the text of a cell
        self._listed: dict[int, Path] = {}
        self._sites = cells.Spellings()

    def read(self) -> None:
        for table in folder_tables(self._path, "patients", PATIENTS, required=False):
            self._describe_patients(table)
        self._read_measures("vitals", MEASURES, expected=VITALS[:-1])
        self._read_measures("labs", LABS, expected=())
        patients = self._builder.patients
        strangers = [place for place in range(self._first_place, len(patients)) if place not in self._listed]
        if self._listed and strangers:
            words = "%s: the patients file lacks %d patients, such as %r."
            log.warning(words, self._path, len(strangers), patients[strangers[0]].name)

    def _place(self, text: str, column: str) -> int:
        if text not in self._places:
            self._places[text] = self._builder.place(cells.identifier(text, column))
            if self._places[text] < self._first_place:
                raise Rejected("twice", f"patient {text!r} is also in other data. Give each patient once.")
        return self._places[text]

    def _describe_patients(self, table: Table) -> None:
        onsets = table.numbers(ONSET.name)
        if ONSET.name in table:
            onsets = np.nan_to_num(onsets, nan=np.inf)
        rows = zip(
            table.parse("patient_id", self._place),
            table.parse(
                "site", lambda text, column: self._sites(node_name(cells.name(text or "ICU", column)), column)
            ),
            table.numbers("age").tolist(),
            table.parse("male", _male),
            onsets.tolist(),
            table.parse("split", _part),
            strict=True,
        )
        for row, (place, node, age, male, onset_hour, part) in enumerate(rows):
            patient = self._builder.patients[place]
            if place in self._listed:
                also = (
                    "" if self._listed[place] == table.path else f": it is also in {self._listed[place].name}"
                )
                raise table.fail(row, f"patient {patient.name!r} is listed twice{also}.")
            self._listed[place] = table.path
            self._builder.patients[place] = Patient(patient.name, node, age, male, onset_hour, part)

    def _read_measures(self, word: str, measures: Sequence[Measure], expected: Sequence[Measure]) -> None:
        columns = [PATIENT, HOUR, *measure_columns(measures)]
        paths = table_paths(self._path, word, required=False)
        named: set[str] = set()
        given: set[str] = set()
        coverage = Coverage()
        for path in paths:
            for table in read_chunks(path, columns, named):
                names = [measure.name for measure in measures if measure.name in table]
                given.update(names)
                places = table.coded("patient_id", self._place).array(np.int32)
                hours = read_hours(table, "hour")
                self._builder.add(places, hours, ((COLUMN[name], table.numbers(name)) for name in names))
                if len(paths) > 1:
                    self._cover(coverage, path, frozenset(names), places, hours)
        if absent := [measure.name for measure in expected if measure.name not in given]:
            log.warning("%s: has no column named %s.", paths[0], " or ".join(absent))

    def _cover(
        self,
        coverage: Coverage,
        path: Path,
        names: frozenset[str],
        places: NDArray[np.int32],
        hours: NDArray[np.float64],
    ) -> None:
        distinct, own = np.unique(places, return_inverse=True)
        first = np.full(len(distinct), np.inf)
        last = np.full(len(distinct), -np.inf)
        np.minimum.at(first, own, hours)
        np.maximum.at(last, own, hours)
        for place, start, end in zip(distinct.tolist(), first.tolist(), last.tolist(), strict=True):
            coverage.add(path, (place, names), start, end, f"patient {self._builder.patients[place].name!r}")


def _male(text: str, column: str) -> float:
    if cells.is_blank(text):
        return np.nan
    return SEXES[text.lower()] if text.lower() in SEXES else cells.flag(text, column)


def _part(text: str, column: str) -> int:
    if text.lower() not in PARTS:
        raise Rejected("bad_split", f"{column} {cells.quoted(text)} is not train, val or test")
    return PARTS[text.lower()]
