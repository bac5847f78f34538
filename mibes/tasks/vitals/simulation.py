"""Made-up ICU stays. In those with sepsis, the signs drift for most of a day before onset."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.learning.simulator import ReplayOptions, SimulationOptions, Simulator, TimedMessage
from mibes.readers.simulated import mark_simulated, refuse_to_overwrite, write_table
from mibes.readers.table_files import table_paths
from mibes.site import Site
from mibes.tasks.vitals import mimic, physionet
from mibes.tasks.vitals.replay import vitals_messages


class Sign(NamedTuple):
    usual: float
    spread: float
    sepsis_shift: float
    measured_share: float  # of hours
    decimals: int


SITES = {"A-MICU": 0.2, "A-SICU": 0.08, "B-MICU": 0.14, "B-SICU": 0.1}  # with the share who get sepsis
SPLIT = ("train", "train", "val", "train", "test")
SIGNS = {
    "hr": Sign(84, 12, 22, 0.9, 0),
    "spo2": Sign(97, 1.5, -2.5, 0.88, 0),
    "temp_c": Sign(36.9, 0.4, 1.0, 0.3, 1),
    "sbp": Sign(124, 15, -18, 0.85, 0),
    "map": Sign(83, 10, -13, 0.85, 0),
    "dbp": Sign(64, 8, -9, 0.7, 0),
    "resp": Sign(18, 3, 6, 0.85, 0),
}
LABS = {
    "WBC": Sign(10, 2.5, 6, 0.08, 1),
    "Lactate": Sign(1.6, 0.35, 1.5, 0.05, 1),
    "Creatinine": Sign(1.1, 0.2, 0.5, 0.08, 1),
}
DRIFT_H = 20
USUAL_PATIENTS = 1000


class VitalsSimulator(Simulator):
    def write(self, out: Path, options: SimulationOptions) -> None:
        write_stays(out, options.seed, options.people or USUAL_PATIENTS)

    def recognises(self, folder: Path) -> bool:
        own = table_paths(folder, "vitals", required=False)
        return bool(own or mimic.chartevents(folder) or physionet.stay_files(folder))

    def messages(self, site: Site, folder: Path, options: ReplayOptions) -> list[TimedMessage]:
        return vitals_messages(site, folder, options)


def write_stays(folder: Path, seed: int, count: int = USUAL_PATIENTS) -> None:
    refuse_to_overwrite(folder)
    patients = []
    vitals = []
    labs = []
    for number in range(count):
        rng = np.random.default_rng([seed, number])
        name = f"sim-{number + 1}"
        site = list(SITES)[number % len(SITES)]
        hours = np.arange(1, rng.integers(18, 60))
        onset = hours[-1] - 3 if rng.random() < SITES[site] else None
        illness = np.zeros(len(hours))
        if onset:
            illness = np.clip(1 - (onset - hours) / DRIFT_H, 0, 1) * rng.uniform(0.4, 1.3)
        patients.append(
            (name, site, rng.integers(25, 90), rng.integers(2), onset, SPLIT[number % len(SPLIT)])
        )
        vitals += [(name, *row) for row in zip(hours, *_measured(SIGNS, illness, rng), strict=True)]
        labs += [
            (name, *row) for row in zip(hours, *_measured(LABS, illness, rng), strict=True) if any(row[1:])
        ]
    write_table(
        folder / "patients.csv", ("patient_id", "site", "age", "male", "onset_hour", "split"), patients
    )
    write_table(folder / "vitals.csv", ("patient_id", "hour", *SIGNS), vitals)
    write_table(folder / "labs.csv", ("patient_id", "hour", *LABS), labs)
    mark_simulated(folder)


def _measured(signs: dict[str, Sign], illness: NDArray[Any], rng: np.random.Generator) -> list[list[str]]:
    columns = []
    for name, sign in signs.items():
        wander = np.convolve(rng.normal(0, 0.25, len(illness) + 5), np.ones(6), "valid")
        values = sign.usual + sign.spread * (rng.normal(0, 0.8) + wander) + sign.sepsis_shift * illness
        values = values.clip(0.2 * sign.usual, 100 if name == "spo2" else None)
        columns.append(
            [f"{value:.{sign.decimals}f}" if rng.random() < sign.measured_share else "" for value in values]
        )
    return columns
