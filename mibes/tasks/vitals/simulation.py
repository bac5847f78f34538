"""Made-up ICU stays. In those with sepsis, the signs drift for most of a day before onset."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.readers.simulated import mark_simulated
from mibes.tasks.radio.simulation.walks import claim, write_table

SITES = {"A-MICU": 0.2, "A-SICU": 0.08, "B-MICU": 0.14, "B-SICU": 0.1}  # with the share who get sepsis
SPLIT = ("train", "train", "val", "train", "test")
# The usual value, its spread, how far sepsis moves it, how often it is measured, and its decimals
SIGNS = {
    "hr": (84, 12, 22, 0.9, 0),
    "spo2": (97, 1.5, -2.5, 0.88, 0),
    "temp_c": (36.9, 0.4, 1.0, 0.3, 1),
    "sbp": (124, 15, -18, 0.85, 0),
    "map": (83, 10, -13, 0.85, 0),
    "dbp": (64, 8, -9, 0.7, 0),
    "resp": (18, 3, 6, 0.85, 0),
}
LABS = {
    "WBC": (10, 2.5, 6, 0.08, 1),
    "Lactate": (1.6, 0.35, 1.5, 0.05, 1),
    "Creatinine": (1.1, 0.2, 0.5, 0.08, 1),
}
DRIFT_H = 20


def write_stays(folder: Path, seed: int, count: int = 1000) -> None:
    claim(folder)
    patients, vitals, labs = [], [], []
    for number in range(count):
        rng, name = np.random.default_rng([seed, number]), f"sim-{number + 1}"
        site = list(SITES)[number % len(SITES)]
        hours = np.arange(1, rng.integers(18, 60))
        onset = hours[-1] - 3 if rng.random() < SITES[site] else None
        illness = (
            np.clip(1 - (onset - hours) / DRIFT_H, 0, 1) * rng.uniform(0.4, 1.3) if onset else 0.0 * hours
        )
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


def _measured(
    measures: dict[str, tuple[float, float, float, float, int]],
    illness: NDArray[Any],
    rng: np.random.Generator,
) -> list[list[str]]:
    columns = []
    for name, (usual, spread, shift, share, decimals) in measures.items():
        wander = np.convolve(rng.normal(0, 0.25, len(illness) + 5), np.ones(6), "valid")
        values = usual + spread * (rng.normal(0, 0.8) + wander) + shift * illness
        values = values.clip(0.2 * usual, 100 if name == "spo2" else None)
        columns.append([f"{value:.{decimals}f}" if rng.random() < share else "" for value in values])
    return columns
