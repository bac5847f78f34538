"""Wrist motion: its samples, its files, and its message."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from mibes.core import cells
from mibes.core.errors import MibesError
from mibes.core.layout import distinct_word
from mibes.readers.table_files import folder_table
from mibes.readers.tables import Column
from mibes.readers.time_columns import UNIX_FROM_S, UNIX_UNTIL_S, require_times

Samples = NDArray[np.float64]  # a row for each, in time order: seconds, then x, y and z in g

MAX_G = 400.0
MAX_SAMPLES = 50_000_000  # in files
MAX_MESSAGE_SAMPLES = 2000
MAX_MESSAGE_BYTES = 2**18
SLOWEST_HZ = 5.0
PLAUSIBLE_G = (0.3, 3.0)  # for the median strength of any wearer's motion, which is gravity

AXES = ("x_g", "y_g", "z_g")
MOTION = (
    Column("trial"),
    Column("time_s", ("time", "timestamp", "time_ms", "timestamp_ms"), numeric=True),
    *(Column(axis, (axis[0],), numeric=True) for axis in AXES),
)
TRIALS = (
    Column("trial"),
    Column("person", ("subject",)),
    Column("fall"),
    Column("activity", required=False),
    Column("zone", required=False),
)

Axis = Annotated[float, Field(ge=-MAX_G, le=MAX_G)]
Sample = tuple[Annotated[float, Field(ge=UNIX_FROM_S * 1000, lt=UNIX_UNTIL_S * 1000)], Axis, Axis, Axis]


class MotionMessage(BaseModel):
    """From a wearable's gateway. Each sample is Unix milliseconds, then x, y and z in g."""

    model_config = ConfigDict(allow_inf_nan=False)

    samples: list[Sample] = Field(min_length=1, max_length=MAX_MESSAGE_SAMPLES)

    @classmethod
    def of(cls, samples: Samples) -> "MotionMessage":
        return cls(samples=(samples * (1000, 1, 1, 1)).round(4).tolist())


def as_samples(rows: Sequence[Sample]) -> Samples:
    return in_order(np.array(rows, np.float64).reshape(-1, 4) / (1000, 1, 1, 1))


def in_order(samples: Samples) -> Samples:
    """A sample that came twice is kept once. Several with one time stamp keep their order."""
    samples = samples[np.sort(np.unique(samples, axis=0, return_index=True)[1])]
    return samples[np.argsort(samples[:, 0], kind="stable")]


def strength_g(samples: Samples) -> NDArray[np.float64]:
    return np.asarray(np.linalg.norm(samples[:, 1:], axis=1))


class TrialLabel(NamedTuple):
    person: str
    fall: bool
    zone: str = ""


@dataclass(frozen=True)
class Trial:
    name: str
    samples: Samples
    label: TrialLabel | None = None


def read_trials(folders: Sequence[Path], *, labelled: bool = True) -> list[Trial]:
    trials: dict[str, Trial] = {}
    people, zones = cells.Spellings(), cells.Spellings()
    for folder in folders:
        if not folder.is_dir():
            raise MibesError(f"{folder}: expected a folder with motion.csv and, for training, trials.csv.")
        names = cells.Spellings()
        motion = _read_motion(folder, names)
        labels = _read_labels(folder, names, people, zones) if labelled else {}
        if labelled and (lacking := sorted(motion.keys() ^ labels.keys())):
            there, absent = ("motion", "trials") if lacking[0] in motion else ("trials", "motion")
            raise MibesError(f"{folder}: trial {lacking[0]!r} is in {there} but not in {absent}.")
        for name, samples in motion.items():
            if name in trials and np.array_equal(samples, trials[name].samples):
                raise MibesError(f"{folder}: trial {name!r} is given twice. Give each trial once.")
            unique = name if name not in trials else f"{name}-{len(trials) + 1}"
            trials[unique] = Trial(unique, samples, labels.get(name))
    return list(trials.values())


def _read_motion(folder: Path, names: cells.Spellings) -> dict[str, Samples]:
    parts: defaultdict[str, list[Samples]] = defaultdict(list)
    count = 0
    for table in folder_table(folder, "motion", MOTION):
        rows = np.column_stack([require_times(table, "time_s"), *map(table.measurements, AXES)])
        if (count := count + len(rows)) > MAX_SAMPLES:
            raise MibesError(f"{folder}: has more than {MAX_SAMPLES:,} samples. Split it.")
        if len(beyond := np.flatnonzero((np.abs(rows[:, 1:]) > MAX_G).any(axis=1))):
            raise table.fail(
                beyond[0], f"no wearable measures more than {MAX_G:g} g. Give acceleration in g."
            )
        known, owners = ~np.isnan(rows).any(axis=1), np.array(table.parse("trial", names))
        for name in dict.fromkeys(owners[known].tolist()):
            parts[name].append(rows[known & (owners == name)])
    motion = {name: in_order(np.concatenate(pieces)) for name, pieces in parts.items()}
    if not motion:
        raise MibesError(f"{folder}: the motion file has no usable rows.")
    _check_units(folder, list(motion.values()))
    return motion


def _check_units(folder: Path, motion: list[Samples]) -> None:
    gravity = np.median(np.concatenate([strength_g(samples) for samples in motion]))
    if not PLAUSIBLE_G[0] <= gravity <= PLAUSIBLE_G[1]:
        raise MibesError(
            f"{folder}: the typical acceleration is {gravity:.3g}, where gravity is 1. "
            "Give it in g, with gravity left in. Divide m/s² by 9.81."
        )
    steps_s = np.concatenate([np.diff(samples[:, 0]) for samples in motion])
    if len(steps_s) and np.percentile(steps_s, 75) > 1 / SLOWEST_HZ:
        raise MibesError(
            f"{folder}: samples are {np.percentile(steps_s, 75):.3g} s apart, and falls need about 20 a second. "
            "If the times are in milliseconds, head the column time_ms."
        )


def _read_labels(
    folder: Path, names: cells.Spellings, people: cells.Spellings, zones: cells.Spellings
) -> dict[str, TrialLabel]:
    labels: dict[str, TrialLabel] = {}
    for table in folder_table(folder, "trials", TRIALS):
        homes = table.parse("zone", lambda text, column: text and zones(distinct_word(text), column))
        found = map(
            TrialLabel, table.parse("person", people), map(bool, table.parse("fall", cells.flag)), homes
        )
        for row, (name, label) in enumerate(zip(table.parse("trial", names), found, strict=True)):
            if labels.setdefault(name, label) != label:
                raise table.fail(row, f"trial {name!r} is already listed, differently.")
    return labels
