"""Read vitals: our own tables, or by way of their readers PhysioNet's 2019 folders and MIMIC-IV."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mibes.core import cells
from mibes.core.errors import MibesError, Rejected
from mibes.core.layout import distinct_word
from mibes.learning.examples import TEST, TRAINING, UNASSIGNED, VALIDATION
from mibes.readers.table_files import folder_table, read_table, table_paths
from mibes.readers.tables import Column, Table, warn
from mibes.tasks.vitals import mimic
from mibes.tasks.vitals.cohort import MAX_STAY_H, Gathering
from mibes.tasks.vitals.measures import COLUMN, LABS, MEASURES, VITALS, Measure

log = logging.getLogger(__name__)

PATIENT = Column("patient_id", ("patient", "stay_id"))
PARTS = {"train": TRAINING, "training": TRAINING, "test": TEST, "testing": TEST, "": UNASSIGNED}
PARTS |= dict.fromkeys(("val", "valid", "validation"), VALIDATION)
SEXES = {"m": 1, "male": 1, "f": 0, "female": 0}
LABEL_LEAD_H = 6  # the Challenge's label turns on this long before onset
PSV_BATCH = 500


def _optional(*names: str) -> list[Column]:
    return [Column(name, numeric=True, required=False) for name in names]


def _columns(measures: Sequence[Measure]) -> list[Column]:
    return [Column(measure.name, measure.aliases, numeric=True, required=False) for measure in measures]


HOUR = Column("hour", ("hours",), numeric=True)
PATIENTS = (
    PATIENT,
    Column("site", required=False),
    *_optional("age"),
    Column("male", ("sex", "gender"), required=False),
    *_optional("onset_hour"),
    Column("split", required=False),
)
PSV = (
    *_columns(MEASURES),
    *_optional("Age", "Gender", "Unit1", "Unit2", "HospAdmTime"),
    Column("ICULOS", numeric=True),
    *_optional("SepsisLabel"),
)


def gather(paths: Sequence[Path]) -> Gathering:
    """A single CSV that is no `chartevents` is taken for labels, which may lie apart from a read-only dataset."""
    gathering, labels = Gathering(), []
    for path in paths:
        if not path.exists():
            raise MibesError(f"{path}: not found.")
        if events := mimic.chartevents(path):
            mimic.read(events, gathering)
            labels += table_paths(path, "labels", required=False) if path.is_dir() else []
        elif path.is_dir() and table_paths(path, "vitals", required=False):
            _read_folder(path, gathering)
        elif stays := sorted([*path.glob("*.psv"), *path.glob("*/*.psv"), *path.glob("*/*/*.psv")]) or (
            [path] if path.suffix.lower() == ".psv" else []
        ):
            for start in range(0, len(stays), PSV_BATCH):
                _read_psv(stays[start : start + PSV_BATCH], gathering)
        elif path.is_file() and len(paths) > 1:
            labels.append(path)
        else:
            raise MibesError(f"{path}: expected a folder with vitals.csv, with .psv files, or with MIMIC-IV.")
    for path in labels:
        mimic.read_labels(path, gathering)
    return gathering


def node_name(site: str) -> str:
    """`A-MICU` is the node MICU in the zone A."""
    parts = site.split("-" if "-" in site else ".", 1)
    return ".".join(distinct_word(part.strip()) for part in parts if part.strip()) or "ICU"


def _read_folder(folder: Path, gathering: Gathering) -> None:
    earlier, sites = len(gathering.patients), cells.Spellings()

    def place(text: str, column: str) -> int:
        if (found := gathering.place(cells.name(text, column))) < earlier:
            raise Rejected("twice", f"patient {text!r} is also in other data. Give each patient once.")
        return found

    listed: set[int] = set()
    for table in folder_table(folder, "patients", PATIENTS, required=False):
        _describe(table, table.parse("patient_id", place), listed, sites, gathering)
    for word, measures in (("vitals", MEASURES), ("labs", LABS)):
        for table in folder_table(folder, word, [PATIENT, HOUR, *_columns(measures)], required=False):
            given = [m.name for m in measures if not table.headings or m.name in table.headings]
            if (
                word == "vitals"
                and table.lines[0] < 10
                and (absent := [m.name for m in VITALS[:-1] if m.name not in given])
            ):
                log.warning("%s: has no column named %s.", table.path, " or ".join(absent))
            places, hours = np.array(table.parse("patient_id", place)), np.array(table.parse("hour", _hour))
            gathering.add(places, hours, ((COLUMN[name], table.measurements(name)) for name in given))
    if listed and (
        strangers := [p.name for at, p in enumerate(gathering.patients) if at >= earlier and at not in listed]
    ):
        log.warning(
            "%s: the patients file lacks %d patients, such as %r.", folder, len(strangers), strangers[0]
        )


def _describe(
    table: Table, places: list[int], listed: set[int], sites: cells.Spellings, gathering: Gathering
) -> None:
    onsets = table.measurements("onset_hour")
    if "onset_hour" in table.headings or not table.headings:
        onsets[np.isnan(onsets)] = np.inf
    rows = zip(
        table.parse("site", lambda text, column: sites(node_name(text), column)),
        table.measurements("age").tolist(),
        table.parse("male", _male),
        onsets.tolist(),
        table.parse("split", _part),
        strict=True,
    )
    for row, (place, facts) in enumerate(zip(places, rows, strict=True)):
        patient = gathering.patients[place]
        if place in listed:
            raise table.fail(row, f"patient {patient.name!r} is listed twice.")
        listed.add(place)
        patient.node, patient.age, patient.male, patient.onset_hour, patient.part = facts


def _hour(text: str, column: str) -> float:
    if abs(hour := cells.number(text, column)) > 50 * MAX_STAY_H:
        raise Rejected("bad_hour", f"{column} {cells.quoted(text)} is not a number of hours from admission")
    return hour


def _male(text: str, column: str) -> float:
    if cells.is_blank(text):
        return np.nan
    return SEXES[text.lower()] if text.lower() in SEXES else cells.flag(text, column)


def _part(text: str, column: str) -> int:
    if text.lower() not in PARTS:
        raise Rejected("bad_split", f"{column} {cells.quoted(text)} is not train, val or test")
    return PARTS[text.lower()]


def _read_psv(paths: Sequence[Path], gathering: Gathering) -> None:
    """A file is a stay. Its folder names the hospital, as `training_setA` does."""
    stays = []
    for path in paths:
        table = read_table(path, PSV)
        warn(path, table.preamble + table.rejected)
        if path.stem in gathering:
            raise MibesError(f"{path}: patient {path.stem!r} is given twice. Give each patient once.")
        if not table.lines:
            continue
        place, hours = gathering.place(path.stem), np.array(table.parse("ICULOS", _hour))
        age, male, medical, surgical, label = map(
            table.measurements, ("Age", "Gender", "Unit1", "Unit2", "SepsisLabel")
        )
        hospital = path.resolve().parent.name.removeprefix("training_set")
        patient = gathering.patients[place]
        unit = "MICU" if medical[0] == 1 else "SICU" if surgical[0] == 1 else "UNK"
        patient.node = f"{distinct_word(hospital)}.{unit}"
        patient.age, patient.male = age[0], male[0]
        if not np.isnan(label).all():
            patient.onset_hour = hours[label == 1].min(initial=np.inf) + LABEL_LEAD_H
        stays.append(
            np.array([np.full(len(hours), place), hours, *(table.measurements(m.name) for m in MEASURES)])
        )
    if stays:
        places, hours, *columns = np.hstack(stays)
        gathering.add(places, hours, enumerate(columns))
