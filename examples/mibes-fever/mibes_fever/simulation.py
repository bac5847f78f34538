"""Made-up readings, for `mibes simulate --task fever`."""

from pathlib import Path

import numpy as np

from mibes.learning.simulator import SimulationOptions, Simulator
from mibes.readers.simulated import mark_simulated, refuse_to_overwrite, write_table
from mibes_fever.task import COLUMNS

READINGS_EACH = 20


class FeverSimulator(Simulator):
    def write(self, out: Path, options: SimulationOptions) -> None:
        refuse_to_overwrite(out)
        rng = np.random.default_rng(options.seed)
        rows = []
        for person in np.repeat(np.arange(1, 1 + (options.people or 30)), READINGS_EACH).tolist():
            core_c = rng.normal(38.8 if rng.random() < 0.25 else 36.8, 0.3)
            room_c = rng.normal(21, 2)
            skin_c = core_c - 2 + 0.2 * (room_c - 21) + rng.normal(0, 0.3)
            pulse = 72 + 12 * (core_c - 37) + rng.normal(0, 8)
            rows.append((f"Zone_{'ABC'[person % 3]}", person, *np.round([skin_c, room_c, pulse, core_c], 1)))
        write_table(out / "readings.csv", [column.name for column in COLUMNS], rows)
        mark_simulated(out)
