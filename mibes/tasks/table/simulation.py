"""A made-up table of hospital stays, to try the task with. It says nothing about real patients."""

from pathlib import Path

import numpy as np

from mibes.core.errors import MibesError
from mibes.learning.simulator import SimulationOptions, Simulator
from mibes.readers.simulated import mark_simulated, refuse_to_overwrite, write_table

USUAL_PEOPLE = 3000
MOST_PEOPLE = 1_000_000
HOSPITALS = {"North": -1.0, "South": 0.0, "East": 0.4, "West": 1.0}  # with how much sicker its patients are
ADMISSIONS = {"planned": -0.8, "emergency": 0.6, "transfer": 0.3}


class TableSimulator(Simulator):
    def write(self, out: Path, options: SimulationOptions) -> None:
        count = options.people or USUAL_PEOPLE
        if count > MOST_PEOPLE:
            raise MibesError(f"A simulated table may have up to {MOST_PEOPLE:,} people.")
        rng = np.random.default_rng(options.seed)
        hospital = rng.choice(list(HOSPITALS), count, p=[0.4, 0.3, 0.2, 0.1])
        admission = rng.choice(list(ADMISSIONS), count)
        sickness = rng.normal([HOSPITALS[name] for name in hospital], 1)
        age = rng.normal(66 + 5 * sickness, 11).clip(18, 100).round()
        pulse = rng.normal(84 + 6 * sickness, 14).round()
        lactate = rng.lognormal(0.5 + 0.3 * sickness, 0.35).round(1)
        risk = (
            (age - 66) / 14
            + np.abs(pulse - 80) / 14
            + 2 * np.log(lactate)
            + [ADMISSIONS[name] for name in admission]
        )
        died = risk - 4.2 > rng.logistic(size=count)
        columns = {
            "patient": [f"example-{number}" for number in range(1, count + 1)],
            "site": hospital.tolist(),
            "age": age.tolist(),
            "pulse": pulse.tolist(),
            "lactate": np.where(rng.random(count) < 0.2, "", lactate.astype(str)).tolist(),
            "admission": admission.tolist(),
            "label": np.where(died, "died", "survived").tolist(),
        }
        refuse_to_overwrite(out)
        write_table(out, list(columns), zip(*columns.values(), strict=True))
        mark_simulated(out)
