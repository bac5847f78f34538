"""`fall`: was this impact at the wrist a fall?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.learning.examples import Examples
from mibes.learning.plan import EVERYWHERE, Thresholds
from mibes.learning.scoring import Tally
from mibes.learning.study_hints import Candidates, Range, StudyHints
from mibes.learning.task import Calibrated, Dataset, Inputs, Lossy, Scorer, Task
from mibes.readers.simulated import is_simulated
from mibes.tasks.fall import aftermath, features, impacts, scoring
from mibes.tasks.fall.dataset import LONG_S, Episode, as_dataset, as_examples
from mibes.tasks.fall.disturbing import disturb
from mibes.tasks.fall.files import read_trials
from mibes.tasks.fall.motion import TrialLabel
from mibes.tasks.fall.scoring import FallScoring
from mibes.tasks.fall.settings import FallPlan, FallSettings, threshold_of
from mibes.tasks.fall.store import Clips
from mibes.zone_store.store import ZoneStore


class FallTask(Lossy[list[Episode]], Calibrated[FallSettings], Task[FallSettings, list[Episode]]):
    settings_type = FallSettings
    scoring = FallScoring()
    shortages: ClassVar = {"no-verdicts": "has nothing that staff have given a verdict on"}
    group_word = "person"
    warm_start = True
    caveat = "A model of staged falls will miss more of the real ones."
    study = StudyHints(
        quick={"rounds": 4, "steps": 20, "learning_rate": 3e-3},
        variants={
            "summaries alone": {"network": "mlp", "still_credit": 0.22},
            "no credit for stillness": {"still_credit": 0.0},
            "not turned": {"tilt_deg": 0.0},
            "daily wear shown once": {"wear_repeats": 1},
        },
        space={
            "learning_rate": Range(3e-4, 1e-2, log=True),
            "momentum": Range(0, 0.9),
            "beta": Range(0, 1),
            "width": Range(32, 512, log=True, whole=True),
            "tilt_deg": Range(0, 60),
            "label_smoothing": Range(0, 0.2),
        },
        rare_events="fall",
    )
    predict_columns = ("trial", "time_s")

    def read_with_loss(self, paths: Sequence[Path], share: float) -> Dataset[list[Episode]]:
        rng, trials = np.random.default_rng(0), []
        for trial in read_trials(paths):
            kept = rng.random(len(trial.samples)) >= share
            kept[0] = True
            trials.append(replace(trial, samples=trial.samples[kept]))
        if len(kinds := {trial.label.fall for trial in trials if trial.label}) < 2:
            lacking = "without a fall" if True in kinds else "with a fall"
            raise MibesError(
                f"{paths[0]}: has no trial {lacking}, and training needs both. Add some with --data."
            )
        return as_dataset(trials, simulated=any(map(is_simulated, paths)))

    def load(self, store: ZoneStore) -> list[Episode]:
        return [
            Episode.of(clip, TrialLabel(f"tag-{tag}", fall), [int(np.abs(clip[:, 0]).argmin())])
            for tag, clip, fall in store.tables(Clips).judged()
        ]

    def examples(self, records: list[Episode], plan: FallPlan) -> Examples:
        return as_examples(records, plan.layout)

    def inputs(self, examples: Examples, plan: FallPlan, rng: np.random.Generator | None = None) -> Inputs:
        windows = examples.source["window"][examples.index]
        if rng is not None:
            windows = disturb(windows, rng, plan.settings)
        return features.inputs(windows, plan.settings.network)

    def input_count(self, plan: FallPlan) -> int:
        return features.count(plan.settings.network)

    def classes(self, plan: FallPlan) -> Sequence[str]:
        return ("no fall", "fall")

    def emphasis(self, examples: Examples, plan: FallPlan) -> NDArray[np.int64]:
        """A knock in daily wear that stillness follows is what a false alarm would be made of."""
        settings = plan.settings
        rows = examples.source[["length_s", "still_s"]][examples.index]
        is_wear = rows["length_s"] >= LONG_S
        is_then_still = rows["still_s"] > aftermath.PAUSE_S
        return np.select(
            [examples.severe, is_wear & is_then_still, is_wear],
            [settings.fall_repeats, settings.wear_repeats * settings.still_repeats, settings.wear_repeats],
            1,
        )

    def network_sizes(self, plan: FallPlan) -> Mapping[str, Any]:
        return {"width": plan.settings.width}

    def logits(self, examples: Examples, plan: FallPlan, scorer: Scorer) -> NDArray[np.float32]:
        """With the credit for stillness, and less the threshold. At or above 0 is an alarm."""
        is_impact = examples.source["peak_g"][examples.index] > 0
        struck = examples.select(is_impact)
        credit = plan.settings.still_credit * aftermath.credited_s(struck.source["still_s"][struck.index])
        margins = np.full((len(examples), 1), scoring.NEVER, np.float32)
        margins[is_impact] = super().logits(struck, plan, scorer) + credit[:, None] - threshold_of(plan)
        return margins

    def calibration_size(self, plan: FallPlan) -> int:
        return len(scoring.LEVELS) * self.scoring.size(plan)

    def calibration_tally(self, examples: Examples, scorer: Scorer, plan: FallPlan) -> Tally:
        return scoring.calibration_tally(examples, self.logits(examples, plan, scorer)[:, 0])

    def thresholds(self, tally: Tally, plan: FallPlan) -> Thresholds:
        parting = scoring.threshold(tally)
        if not plan.settings.still_credit:
            return {EVERYWHERE: [parting]}
        return {EVERYWHERE: [aftermath.cautious(parting, scoring.highest_other(tally))]}

    def candidates(self, records: list[Episode], plan: FallPlan) -> Candidates:
        strongest = np.array([episode.rows[episode.rows["peak_g"].argmax()] for episode in records])
        columns = {name: strongest[name].astype(np.float64) for name in ("time_s", "length_s", "peak_g")}
        people = np.array([episode.person for episode in records])
        return Candidates(strongest["fall"].astype(np.int64), people, columns, frozenset({"peak_g"}))

    def predict(self, paths: Sequence[Path], plan: FallPlan, scorer: Scorer) -> Iterator[Sequence[object]]:
        for trial in read_trials(paths, labelled=False):
            episode = Episode.of(trial.samples, None)
            margins = self.logits(self.examples([episode], plan), plan, scorer)[:, 0]
            for time_s in impacts.alarms(episode.rows["time_s"][margins >= 0]):
                yield trial.name, round(time_s, 3)
