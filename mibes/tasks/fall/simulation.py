"""Simulated trials of falls, knocks and walking."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mibes.core.errors import MibesError
from mibes.readers.simulated import mark_simulated
from mibes.tasks.fall.files import MOTION
from mibes.tasks.fall.motion import Trial, TrialLabel
from mibes.tasks.fall.wrist import Wrist
from mibes.tasks.radio.simulation.walks import claim, write_table

TRIALS_EACH, TRIAL_S = 24, 12
MOST_PEOPLE = 500


def simulate_trials(seed: int, people: int = 20) -> list[Trial]:
    """A third are falls, and half have a knock."""
    if people > MOST_PEOPLE:
        raise MibesError(f"A simulation of falls may have up to {MOST_PEOPLE} people.")
    trials = []
    for person, number in np.ndindex(people, TRIALS_EACH):
        rng = np.random.default_rng([seed, person, number])
        wrist, walking, at_s, seconds = Wrist(rng), rng.random() < 0.5, rng.integers(3, 7), []
        fall = number % 3 == 0
        for second in range(TRIAL_S):
            if second == at_s and number % 6 != 1:
                wrist.fall() if fall else wrist.knock()
            seconds.append(wrist.second(second, walking=walking))
        trials.append(
            Trial(f"p{person + 1}-{number + 1}", np.vstack(seconds), TrialLabel(f"p{person + 1}", fall))
        )
    return trials


def write_trials(folder: Path, trials: Sequence[Trial]) -> None:
    claim(folder)
    samples = ((trial.name, *sample) for trial in trials for sample in trial.samples.tolist())
    write_table(folder / "motion.csv", [column.name for column in MOTION], samples)
    labels = ((trial.name, trial.label.person, int(trial.label.fall)) for trial in trials if trial.label)
    write_table(folder / "trials.csv", ("trial", "person", "fall"), labels)
    mark_simulated(folder)
