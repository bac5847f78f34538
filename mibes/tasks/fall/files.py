"""Read trials of wrist motion: a folder with `motion` and `trials` tables, or one file from a phone."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mibes.core import cells
from mibes.core.errors import MibesError
from mibes.core.layout import distinct_word
from mibes.readers.columns import SAME, Column, Unit, plain, time_column
from mibes.readers.table_files import Coverage, conflict, folder_tables, read_table
from mibes.readers.tables import Table, warn
from mibes.readers.time_columns import require_times
from mibes.tasks.fall.motion import (
    MAX_G,
    NARROW_WORDS,
    PLAUSIBLE_G,
    SLOWEST_HZ,
    Samples,
    Trial,
    TrialLabel,
    in_order,
    is_narrow,
    strength_g,
)

log = logging.getLogger(__name__)

MAX_SAMPLES = 30_000_000  # in a folder
GRAVITY_M_S2 = 9.80665
GRAVITY_SAMPLES = 500  # about this many of a trial's samples are enough to find its unit
UNITS = {"g": SAME, "m/s²": Unit(1 / GRAVITY_M_S2), "mg": Unit(1e-3)}
AXES = ("x_g", "y_g", "z_g")
MOTION = (
    Column("trial", required=False),
    time_column("time_s", "time", "timestamp"),
    *(
        Column(
            f"{axis}_g",
            (axis, f"acceleration_{axis}", f"accel_{axis}", f"acc_{axis}"),
            numeric=True,
            units=UNITS,
        )
        for axis in "xyz"
    ),
)
TRIALS = (
    Column("trial"),
    Column("person", ("subject",)),
    Column("fall"),
    Column("activity", required=False),
    Column("zone", required=False),
)


def read_trials(paths: Sequence[Path], *, labelled: bool = True) -> list[Trial]:
    trials: dict[str, Trial] = {}
    people = cells.Spellings()
    zones = cells.Spellings()
    for path in paths:
        if not (path.is_dir() or (path.is_file() and not labelled)):
            raise MibesError(f"{path}: expected a folder with motion.csv and, for training, trials.csv.")
        names = cells.Spellings()
        motion = _read_motion(path, names)
        if is_narrow(list(motion.values())):
            log.warning("%s: its sensor %s", path, NARROW_WORDS)
        labels = _read_labels(path, names, people, zones) if labelled else {}
        if labelled and (lacking := sorted(motion.keys() ^ labels.keys())):
            there, absent = ("motion", "trials") if lacking[0] in motion else ("trials", "motion")
            raise MibesError(f"{path}: trial {lacking[0]!r} is in {there} but not in {absent}.")
        for name, samples in motion.items():
            trial = Trial(name, samples, labels.get(name))
            if name in trials:
                if np.array_equal(samples, trials[name].samples):
                    raise MibesError(f"{path}: trial {name!r} is given twice. Give each trial once.")
                trial = replace(trial, name=f"{name}-{len(trials) + 1}")
            trials[trial.name] = trial
    return list(trials.values())


def _motion_tables(path: Path) -> Iterator[Table]:
    if path.is_dir():
        yield from folder_tables(path, "motion", MOTION)
    else:
        table = read_table(path, MOTION)
        warn(path, table.preamble + table.rejected)
        yield table


def _read_motion(path: Path, names: cells.Spellings) -> dict[str, Samples]:
    parts: dict[str, list[Samples]] = {}
    coverage = Coverage()
    count = 0
    for table in _motion_tables(path):
        count += len(table)
        if count > MAX_SAMPLES:
            raise MibesError(f"{path}: has more than {MAX_SAMPLES:,} samples. Split it.")
        for name, samples in _trials_in(table, names).items():
            coverage.add(table.path, name, samples[0, 0], samples[-1, 0], f"trial {name!r}")
            parts.setdefault(name, []).append(samples)
    if not parts:
        raise MibesError(f"{path}: the motion file has no usable rows.")
    return {name: own[0] if len(own) == 1 else in_order(np.concatenate(own)) for name, own in parts.items()}


def _trials_in(table: Table, names: cells.Spellings) -> dict[str, Samples]:
    """A file with no `trial` column is one trial, named after the file. A sample with a blank axis is left out."""
    own_name = table.path.name.partition(".")[0].removeprefix("motion-").removeprefix("motion_")
    owners = table.coded("trial", lambda text, column: names(text if "trial" in table else own_name, column))
    samples = np.column_stack([require_times(table, "time_s"), *map(table.numbers, AXES)])
    table.cells.clear()
    is_known = ~np.isnan(samples[:, 1] + samples[:, 2] + samples[:, 3])
    rows_by_trial = {name: rows[is_known[rows]] for name, rows in owners.rows_by_value().items()}
    rows_by_trial = {name: rows for name, rows in rows_by_trial.items() if len(rows)}

    gravities = {
        name: float(np.median(strength_g(samples[rows[:: len(rows) // GRAVITY_SAMPLES + 1]])))
        for name, rows in rows_by_trial.items()
    }
    if _is_all_in_metres(table, gravities):
        log.warning("%s: is taken to be in m/s², as its typical acceleration is about 9.8.", table.path)
        samples[:, 1:] /= GRAVITY_M_S2
        gravities = {}
    for name, gravity in gravities.items():
        if not PLAUSIBLE_G[0] <= gravity <= PLAUSIBLE_G[1]:
            raise table.fail(
                rows_by_trial[name][0],
                f"the typical acceleration of trial {name!r} is {gravity:.3g}, where gravity is 1. "
                "Give it in g, with gravity left in, or name the unit in the headings: `x (m/s²)`.",
            )
    if len(beyond := np.flatnonzero(np.abs(samples[:, 1:]) > MAX_G)):
        raise table.fail(
            beyond[0] // 3, f"no wearable measures more than {MAX_G:g} g. Give acceleration in g."
        )

    trials = {name: in_order(samples[rows]) for name, rows in rows_by_trial.items()}
    _check_pace(table.path, trials)
    return trials


def _is_all_in_metres(table: Table, gravities: dict[str, float]) -> bool:
    """Only where the headings name no unit. Gravity itself then tells the two units apart."""
    headings = [table.header[axis] for axis in AXES if axis in table.header]
    names_a_unit = any(found.unit or plain(found.heading).endswith("g") for found in headings)
    is_metres = [0.8 < gravity / GRAVITY_M_S2 < 1.3 for gravity in gravities.values()]
    return bool(headings) and not names_a_unit and bool(is_metres) and all(is_metres)


def _check_pace(path: Path, trials: dict[str, Samples]) -> None:
    for name, samples in trials.items():
        steps_s = np.diff(samples[:, 0])
        if np.count_nonzero(steps_s > 1 / SLOWEST_HZ) > 0.5 * len(steps_s) or _is_too_fast(steps_s):
            raise MibesError(
                f"{path}: the samples of trial {name!r} are {np.median(steps_s):.3g} s apart, and falls need "
                "about 20 a second. If the times are in milliseconds, head the column time_ms."
            )


def _is_too_fast(steps_s: Samples) -> bool:
    """No wearable gives 10,000 samples a second, so such times are in another unit or have lost their digits."""
    return len(steps_s) > 20 and bool(steps_s.sum() < 1e-4 * len(steps_s))


def _read_labels(
    folder: Path, names: cells.Spellings, people: cells.Spellings, zones: cells.Spellings
) -> dict[str, TrialLabel]:
    labels: dict[str, TrialLabel] = {}
    sources: dict[str, Path] = {}
    for table in folder_tables(folder, "trials", TRIALS):
        rows = zip(
            table.parse("trial", names),
            table.parse("person", people),
            table.parse("fall", cells.flag),
            table.parse("zone", lambda text, column: text and zones(distinct_word(text), column)),
            strict=True,
        )
        for row, (name, person, fall, zone) in enumerate(rows):
            label = TrialLabel(person, bool(fall), zone)
            sources.setdefault(name, table.path)
            if labels.setdefault(name, label) != label:
                raise conflict(table, row, f"trial {name!r}", sources[name])
    return labels
