"""Read MIMIC-IV's `chartevents`, a chunk at a time. A patient is an ICU stay, and hours count from its start."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mibes.core import cells
from mibes.core.errors import Rejected
from mibes.core.layout import zone_word
from mibes.readers.table_files import folder_table, read_chunks, table_paths
from mibes.readers.tables import Column
from mibes.tasks.vitals.cohort import Gathering
from mibes.tasks.vitals.measures import COLUMN

FAHRENHEIT = 223761
ITEMS = {
    "hr": (220045,),
    "spo2": (220277,),
    "temp_c": (223762, FAHRENHEIT),
    "sbp": (220050, 220179),
    "map": (220052, 220181),
    "dbp": (220051, 220180),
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
WANTED = re.compile("|".join(map(str, MEASURE_OF)))

EVENTS = (
    Column("stay_id"),
    Column("charttime"),
    Column("itemid", numeric=True),
    Column("valuenum", numeric=True),
)
STAYS = (Column("subject_id", numeric=True), Column("stay_id"), Column("first_careunit"), Column("intime"))
SUBJECTS = (Column("subject_id"), Column("gender"), Column("anchor_age", numeric=True), Column("anchor_year"))
LABELS = (Column("patient_id", ("stay_id", "patient")), Column("onset_hour", numeric=True, required=False))


class _Stay(NamedTuple):
    place: int
    start_h: float


def chartevents(path: Path) -> list[Path]:
    """Given the dataset's folder, its `icu` folder, or the file itself. Empty if this is not MIMIC."""
    if not path.is_dir():
        return [path] if path.name.lower().startswith("chartevents") else []
    return table_paths(path / "icu" if (path / "icu").is_dir() else path, "chartevents", required=False)


def read(paths: list[Path], gathering: Gathering) -> None:
    stays = _read_stays(paths[0].resolve().parent, gathering)

    def stay(text: str, column: str) -> _Stay:
        if text not in stays:
            raise Rejected("bad_stay", f"{column} {cells.quoted(text)} is not in icustays")
        return stays[text]

    for table in (table for path in paths for table in read_chunks(path, EVENTS, WANTED)):
        items, values = np.array(table.parse("itemid", cells.number)), table.measurements("valuenum")
        values = np.where(items == FAHRENHEIT, (values - 32) / 1.8, values)
        columns = np.array([MEASURE_OF.get(item, -1) for item in items.tolist()])
        places, starts_h = np.array(table.parse("stay_id", stay)).T
        hours = np.maximum(np.array(table.parse("charttime", _hours)) - starts_h, 1e-3)
        for column in np.unique(columns[columns >= 0]).tolist():
            rows = columns == column
            gathering.add(places[rows], hours[rows], [(column, values[rows])])


def _hours(text: str, column: str) -> float:
    """MIMIC's dates are shifted and have no zone, so none may be applied."""
    try:
        return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp() / 3600
    except ValueError:
        raise Rejected(
            "bad_time", f"{column} {cells.quoted(text)} is not as published: 2180-07-23 14:00:00"
        ) from None


def _read_stays(icu: Path, gathering: Gathering) -> dict[str, _Stay]:
    subjects: dict[str, tuple[str, float]] = {}  # each one's sex and year of birth
    for table in (
        folder_table(icu.parent / "hosp", "patients", SUBJECTS) if (icu.parent / "hosp").is_dir() else ()
    ):
        born = table.measurements("anchor_year") - table.measurements("anchor_age")
        subjects |= zip(
            table.cells["subject_id"], zip(table.cells["gender"], born.tolist(), strict=True), strict=True
        )
    stays = {}
    for table in folder_table(icu, "icustays", STAYS):
        rows = zip(
            *(table.cells[column.name] for column in STAYS[:3]), table.parse("intime", _hours), strict=True
        )
        for row, (subject, stay, unit, start_h) in enumerate(rows):
            if stay in gathering:
                raise table.fail(row, f"stay {stay!r} is given twice.")
            stays[stay] = _Stay(gathering.place(stay), start_h)
            patient, (sex, year) = gathering.patients[-1], subjects.get(subject, ("", np.nan))
            patient.node = f"MIMIC.{zone_word(unit.rpartition('(')[2])}"
            patient.age = datetime.fromtimestamp(start_h * 3600, UTC).year - year
            patient.male = {"M": 1, "F": 0}.get(sex.upper(), np.nan)
            patient.person = f"subject-{subject}"
    return stays


def read_labels(path: Path, gathering: Gathering) -> None:
    """A blank onset means no sepsis. A stay that is not listed stays unlabelled."""
    for table in read_chunks(path, LABELS):
        onsets = np.nan_to_num(table.measurements("onset_hour"), nan=np.inf).tolist()
        for name, onset in zip(table.parse("patient_id", cells.name), onsets, strict=True):
            if name in gathering:
                gathering.patients[gathering.place(name)].onset_hour = onset
