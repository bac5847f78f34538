"""Simulated trials of falls, knocks and walking, and motion played as a wearable's gateway would publish it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mibes.core.errors import MibesError
from mibes.core.times import UNIX_FROM_S
from mibes.learning.simulator import (
    ReplayOptions,
    SimulatedWearable,
    SimulationOptions,
    Simulator,
    TimedMessage,
    chosen,
)
from mibes.readers.simulated import mark_simulated, refuse_to_overwrite, write_table
from mibes.readers.table_files import table_paths
from mibes.site import Site
from mibes.tasks.fall.files import MOTION, read_trials
from mibes.tasks.fall.impacts import SAME_FALL_S
from mibes.tasks.fall.motion import MAX_MESSAGE_SAMPLES, MotionMessage, Trial, TrialLabel
from mibes.tasks.fall.wrist import LYING_S, Wrist

TRIALS_EACH = 24
TRIAL_S = 12
USUAL_PEOPLE = 20
MOST_PEOPLE = 500
MESSAGE_EVERY_S = 0.5


class FallSimulator(Simulator):
    def write(self, out: Path, options: SimulationOptions) -> None:
        write_trials(out, simulate_trials(options.seed, options.people or USUAL_PEOPLE))

    def recognises(self, folder: Path) -> bool:
        return bool(table_paths(folder, "motion", required=False))

    def messages(self, site: Site, folder: Path, options: ReplayOptions) -> list[TimedMessage]:
        """The trials one after another, far enough apart to be judged singly. A file's own dates are kept."""
        trials = {trial.name: trial for trial in read_trials([folder], labelled=False)}
        topic = site.topics.of("motion", options.tag)
        messages = []
        cursor_s = 0.0
        for trial in chosen(trials, options.only, "trial"):
            samples = trial.samples.copy()
            since_s = samples[:, 0] - samples[0, 0]
            if samples[0, 0] < UNIX_FROM_S:
                samples[:, 0] = options.start_ms / 1000 + cursor_s + since_s
            batches = since_s // MESSAGE_EVERY_S + np.arange(len(samples)) // MAX_MESSAGE_SAMPLES
            for rows in np.split(np.arange(len(samples)), np.flatnonzero(np.diff(batches)) + 1):
                payload = MotionMessage.of(samples[rows]).model_dump_json().encode()
                messages.append(TimedMessage(cursor_s + since_s[rows[-1]], topic, payload))
            cursor_s += since_s[-1] + SAME_FALL_S
        return messages

    def wearable(self, tag: int) -> SimulatedWearable:
        return _Wearable(tag)


class _Wearable(SimulatedWearable):
    def __init__(self, tag: int) -> None:
        self._wrist = Wrist(np.random.default_rng(tag))

    def second(self, start_s: float, *, walking: bool) -> bytes:
        return MotionMessage.of(self._wrist.second(start_s, walking=walking)).model_dump_json().encode()

    def begin_emergency(self) -> int:
        self._wrist.fall()
        return LYING_S


def simulate_trials(seed: int, people: int = USUAL_PEOPLE) -> list[Trial]:
    if people > MOST_PEOPLE:
        raise MibesError(f"A simulation of falls may have up to {MOST_PEOPLE} people.")
    return [_trial(seed, person, number) for person in range(people) for number in range(TRIALS_EACH)]


def _trial(seed: int, person: int, number: int) -> Trial:
    """A third are falls, and half have a knock."""
    rng = np.random.default_rng([seed, person, number])
    wrist = Wrist(rng)
    walking = rng.random() < 0.5
    event_s = rng.integers(3, 7)
    is_fall = number % 3 == 0
    is_calm = number % 6 == 1
    seconds = []
    for second in range(TRIAL_S):
        if second == event_s and is_fall:
            wrist.fall()
        elif second == event_s and not is_calm:
            wrist.knock()
        seconds.append(wrist.second(second, walking=walking))
    return Trial(f"p{person + 1}-{number + 1}", np.vstack(seconds), TrialLabel(f"p{person + 1}", is_fall))


def write_trials(folder: Path, trials: Sequence[Trial]) -> None:
    refuse_to_overwrite(folder)
    samples = ((trial.name, *sample) for trial in trials for sample in trial.samples.tolist())
    write_table(folder / "motion.csv", [column.name for column in MOTION], samples)
    labels = ((trial.name, trial.label.person, int(trial.label.fall)) for trial in trials if trial.label)
    write_table(folder / "trials.csv", ("trial", "person", "fall"), labels)
    mark_simulated(folder)
