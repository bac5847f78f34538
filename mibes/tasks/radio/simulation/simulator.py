"""What `mibes simulate` writes for the radio tasks."""

from pathlib import Path

from mibes.core.errors import MibesError
from mibes.learning.simulator import SimulationOptions, Simulator
from mibes.tasks.radio.simulation.buildings import HOME, WARD, WARD_WITH_EXIT
from mibes.tasks.radio.simulation.floor import Floor
from mibes.tasks.radio.simulation.walks import (
    simulate_walks,
    write_gateway_log,
    write_paper_log,
    write_recording,
)

MOST_MINUTES = 30_000


class WardSimulator(Simulator):
    def write(self, out: Path, options: SimulationOptions) -> None:
        if options.paper_rows:
            write_paper_log(out, options.seed, options.paper_rows, options.loss)
            return
        floor = self._floor(options)
        if (options.walks or floor.residents) * options.minutes > MOST_MINUTES:
            raise MibesError(f"A simulation may have up to {MOST_MINUTES:,} minutes over all its walks.")
        walks = simulate_walks(options.seed, options.walks, options.minutes, options.loss, floor)
        if out.suffix.lower() == ".csv":
            write_gateway_log(out, walks)
        else:
            write_recording(out, walks)

    def _floor(self, options: SimulationOptions) -> Floor:
        return HOME if options.home else WARD


class ExitSimulator(WardSimulator):
    def _floor(self, options: SimulationOptions) -> Floor:
        if options.home:
            raise MibesError("The simulated home has no door to watch. Leave out --home.")
        return WARD_WITH_EXIT
