"""Read MIMIC-IV's `chartevents`, a chunk at a time. A patient is an ICU stay, and hours count from its start."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mibes.core import cells
from mibes.core.errors import Rejected
from mibes.core.layout import zone_word
from mibes.readers.columns import Column
from mibes.readers.table_files import conflict, read_chunks, table_paths
from mibes.readers.tables import Table
from mibes.tasks.vitals.cohort_builder import CohortBuilder
from mibes.tasks.vitals.columns import ONSET, PATIENT
from mibes.tasks.vitals.measures import COLUMN

log = logging.getLogger(__name__)

FAHRENHEIT = 223761
ITEMS = {
    "hr": (220045,),
    "spo2": (220277,),
    "temp_c": (223762, FAHRENHEIT),
    "sbp": (220050, 220179, 225309),
    "map": (220052, 220181, 225312),
    "dbp": (220051, 220180, 225310),
    "resp": (220210, 224690),
    "etco2": (228640,),
    "BaseExcess": (224828,),
    "HCO3": (227443,),
    "FiO2": (223835,),
    "pH": (223830,),
    "PaCO2": (220235,),
    "SaO2": (220227,),
    "AST": (220587,),
    "BUN": (225624,),
    "Alkalinephos": (225612,),
    "Calcium": (225625,),
    "Chloride": (220602,),
    "Creatinine": (220615,),
    "Bilirubin_direct": (225651,),
    "Glucose": (220621, 225664, 226537),
    "Lactate": (225668,),
    "Magnesium": (220635,),
    "Phosphate": (225677,),
    "Potassium": (227442,),
    "Bilirubin_total": (225690,),
    "Hct": (220545,),
    "Hgb": (220228,),
    "PTT": (227466,),
    "WBC": (220546,),
    "Fibrinogen": (227468,),
    "Platelets": (227457,),
}
MEASURE_OF = {item: COLUMN[name] for name, items in ITEMS.items() for item in items}

EVENTS = (
    Column("stay_id"),
    Column("charttime"),
    Column("itemid", numeric=True),
    Column("valuenum", numeric=True),
)
STAYS = (
    Column("subject_id", numeric=True, as_text=True),
    Column("stay_id"),
    Column("first_careunit"),
    Column("intime"),
)
SUBJECTS = (Column("subject_id"), Column("gender"), Column("anchor_age", numeric=True), Column("anchor_year"))


class _Stay(NamedTuple):
    place: int
    start_h: float


class _Subject(NamedTuple):
    male: float = np.nan
    born: float = np.nan  # a year


def chartevents(path: Path) -> list[Path]:
    """Given the dataset's folder, its `icu` folder, or the file itself. Empty if this is not MIMIC."""
    if not path.is_dir():
        return [path] if path.name.lower().startswith("chartevents") else []
    return table_paths(path / "icu" if (path / "icu").is_dir() else path, "chartevents", required=False)


def read(paths: list[Path], builder: CohortBuilder) -> None:
    stays = _read_stays(paths[0].resolve().parent, builder)

    def known_stay(text: str, column: str) -> _Stay:
        text = cells.identifier(text, column)
        if text not in stays:
            raise Rejected("bad_stay", f"{column} {cells.quoted(text)} is not in icustays")
        return stays[text]

    for path in paths:
        for chunk in read_chunks(path, EVENTS):
            table = chunk.select(np.isin(chunk.required_numbers("itemid"), list(MEASURE_OF)))
            if not len(table):
                continue
            items = table.numbers("itemid")
            values = table.numbers("valuenum")
            values = np.where(items == FAHRENHEIT, (values - 32) / 1.8, values)
            places, starts_h = table.coded("stay_id", known_stay).array().T
            hours = np.maximum(table.coded("charttime", _hours).array() - starts_h, 1e-3)
            for name, own_items in ITEMS.items():
                if (rows := np.isin(items, own_items)).any():
                    builder.add(places[rows], hours[rows], [(COLUMN[name], values[rows])])


def read_labels(paths: Sequence[Path], builder: CohortBuilder) -> None:
    """A blank onset means no sepsis. A stay that is not listed stays unlabelled."""
    listed: dict[str, tuple[float, Path]] = {}
    for path in paths:
        for table in read_chunks(path, (PATIENT, ONSET), named=set()):
            onsets = np.nan_to_num(table.numbers(ONSET.name), nan=np.inf).tolist()
            for row, (name, onset) in enumerate(
                zip(table.parse("patient_id", cells.identifier), onsets, strict=True)
            ):
                first_onset, first_path = listed.setdefault(name.casefold(), (onset, path))
                if onset != first_onset:
                    raise conflict(table, row, f"patient {name!r}", first_path)
                if name in builder:
                    builder.patients[builder.place(name)].onset_hour = onset
    if strangers := [name for name in listed if name not in builder]:
        log.warning("The labels name %d stays that the data lacks, such as %r.", len(strangers), strangers[0])


def _hours(text: str, column: str) -> float:
    """MIMIC's dates are shifted and have no zone, so none may be applied."""
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() / 3600
    except ValueError:
        cause = f"{column} {cells.quoted(text)} is not as published: 2180-07-23 14:00:00"
        raise Rejected("bad_time", cause) from None


def _tables(folder: Path, word: str, columns: Sequence[Column]) -> list[Table]:
    return [table for path in table_paths(folder, word) for table in read_chunks(path, columns)]


def _read_subjects(hosp: Path) -> dict[str, _Subject]:
    subjects = {}
    for table in _tables(hosp, "patients", SUBJECTS):
        sexes = table.parse("gender", lambda text, _: {"M": 1.0, "F": 0.0}.get(text.upper(), np.nan))
        years = table.numbers("anchor_year") - table.numbers("anchor_age")
        for name, male, born in zip(
            table.parse("subject_id", cells.identifier), sexes, years.tolist(), strict=True
        ):
            subjects[name] = _Subject(male, born)
    return subjects


def _read_stays(icu: Path, builder: CohortBuilder) -> dict[str, _Stay]:
    hosp = icu.parent / "hosp"
    subjects = _read_subjects(hosp) if hosp.is_dir() else {}
    stays = {}
    for table in _tables(icu, "icustays", STAYS):
        rows = zip(
            table.parse("subject_id", cells.identifier),
            table.parse("stay_id", cells.identifier),
            table.parse("first_careunit", lambda text, _: zone_word(text.rpartition("(")[2])),
            table.parse("intime", _hours),
            strict=True,
        )
        for row, (subject, stay, unit, start_h) in enumerate(rows):
            if stay in builder:
                raise table.fail(row, f"stay {stay!r} is given twice.")
            stays[stay] = _Stay(builder.place(stay), start_h)
            male, born = subjects.get(subject, _Subject())
            patient = builder.patients[-1]
            patient.node = f"MIMIC.{unit}"
            patient.age = datetime.fromtimestamp(start_h * 3600, UTC).year - born
            patient.male = male
            patient.person = f"subject-{subject}"
    return stays
