"""Read the PhysioNet Challenge 2019 as it is published: a `.psv` file for each stay."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np

from mibes.core.errors import MibesError
from mibes.core.layout import distinct_word
from mibes.readers.columns import Column
from mibes.readers.table_files import parse_chunks, read_table, text_chunks
from mibes.readers.tables import Table, warn
from mibes.tasks.vitals.cohort_builder import CohortBuilder
from mibes.tasks.vitals.columns import measure_columns, read_hours
from mibes.tasks.vitals.measures import MEASURES

LABEL_LEAD_H = 6  # the Challenge's label turns on this long before onset
FILES_AT_A_TIME = 500
FACTS = ("Age", "Gender", "Unit1", "Unit2", "HospAdmTime")
COLUMNS = (
    *measure_columns(MEASURES),
    *(Column(name, numeric=True, required=False) for name in FACTS),
    Column("ICULOS", numeric=True),
    Column("SepsisLabel", numeric=True, required=False),
)


def stay_files(path: Path) -> list[Path]:
    if path.suffix.lower() == ".psv":
        return [path]
    return sorted(found for pattern in ("*.psv", "*/*.psv", "*/*/*.psv") for found in path.glob(pattern))


def read(paths: Sequence[Path], builder: CohortBuilder) -> None:
    """Files with the same first line are read as one table, as each is too small to be worth a call of pandas."""
    named: set[str] = set()
    for start in range(0, len(paths), FILES_AT_A_TIME):
        texts = {
            path: "".join(text_chunks(path)).partition("\n")
            for path in paths[start : start + FILES_AT_A_TIME]
        }
        for header, group in groupby(texts, key=lambda path: texts[path][0]):
            bodies = {path: texts[path][2].rstrip("\n") + "\n" for path in group}
            if table := _clean_table(header, bodies, named):
                last_lines = 1 + np.cumsum([body.count("\n") for body in bodies.values()])
                _add_stays(
                    table, list(bodies), np.searchsorted(table.lines, last_lines, side="right"), builder
                )
                continue
            for path in bodies:  # one at a time, so that each complaint names its own file
                table = read_table(path, COLUMNS, named)
                warn(path, table.preamble + table.rejected)
                _add_stays(table, [path], [len(table)], builder)


def _clean_table(header: str, bodies: dict[Path, str], named: set[str]) -> Table | None:
    """None if anything about the files needs to be said."""
    with suppress(MibesError):
        (table,) = parse_chunks(
            next(iter(bodies)), iter([f"{header}\n{''.join(bodies.values())}"]), COLUMNS, named
        )
        read_hours(table, "ICULOS")
        is_all_numbers = all(cells.dtype != object for cells in table.cells.values())
        if table.header and is_all_numbers and not table.preamble and not table.rejected:
            return table
    return None


def _add_stays(
    table: Table, paths: Sequence[Path], ends: Sequence[int] | np.ndarray, builder: CohortBuilder
) -> None:
    """`ends` says where each file's rows end. A file's folder names the hospital, as `training_setA` does."""
    hours = read_hours(table, "ICULOS")
    age, male, medical, surgical = map(table.numbers, FACTS[:4])
    labels = table.numbers("SepsisLabel")
    places = np.empty(len(table), np.int32)
    for path, start, end in zip(paths, [0, *ends[:-1]], ends, strict=True):
        if path.stem in builder:
            raise MibesError(f"{path}: patient {path.stem!r} is given twice. Give each patient once.")
        if start == end:
            continue
        places[start:end] = builder.place(path.stem)
        patient = builder.patients[-1]
        unit = "MICU" if medical[start] == 1 else "SICU" if surgical[start] == 1 else "UNK"
        patient.node = f"{_hospital(path.absolute().parent)}.{unit}"
        patient.age = age[start]
        patient.male = male[start]
        if not np.isnan(labels[start:end]).all():
            patient.onset_hour = hours[start:end][labels[start:end] == 1].min(initial=np.inf) + LABEL_LEAD_H
    builder.add(
        places, hours, ((column, table.numbers(measure.name)) for column, measure in enumerate(MEASURES))
    )


@cache
def _hospital(folder: Path) -> str:
    return distinct_word(folder.resolve().name.removeprefix("training_set"))
