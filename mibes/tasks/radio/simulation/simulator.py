"""What `mibes simulate` writes for the radio tasks."""

from pathlib import Path

from mibes.core.errors import MibesError
from mibes.learning.simulator import SimulationOptions, Simulator
from mibes.tasks.radio.simulation.floor import WARD, WARD_WITH_EXIT
from mibes.tasks.radio.simulation.walks import (
    simulate_walks,
    write_gateway_log,
    write_paper_log,
    write_recording,
)

MOST_MINUTES = 30_000


class WardSimulator(Simulator):
    floor = WARD

    def write(self, out: Path, options: SimulationOptions) -> None:
        if options.paper_rows:
            write_paper_log(out, options.seed, options.paper_rows, options.loss)
            return
        if options.walks * options.minutes > MOST_MINUTES:
            raise MibesError(f"A simulation may have up to {MOST_MINUTES:,} minutes over all its walks.")
        walks = simulate_walks(options.seed, options.walks, options.minutes, options.loss, self.floor)
        if out.suffix.lower() == ".csv":
            write_gateway_log(out, walks)
        else:
            write_recording(out, walks)


class ExitSimulator(WardSimulator):
    floor = WARD_WITH_EXIT
