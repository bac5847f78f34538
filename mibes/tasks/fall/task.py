"""`fall`: was this impact at the wrist a fall?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mibes.core.errors import MibesError
from mibes.core.layout import Layout
from mibes.learning.examples import Examples
from mibes.learning.plan import EVERYWHERE, Plan, Thresholds
from mibes.learning.settings import Settings
from mibes.learning.task import Candidates, Dataset, Inputs, Range, Scorer, Shortage, Tally, Task, Verdicts
from mibes.readers.simulated import is_simulated
from mibes.tasks.fall import features, impacts, scoring
from mibes.tasks.fall.dataset import LONG_S, Episode, as_dataset, as_examples
from mibes.tasks.fall.files import read_trials
from mibes.tasks.fall.motion import TrialLabel
from mibes.zone_store.store import ZoneStore

RULE_G = 3.0


class FallSettings(Settings):
    network: Literal["mlp"] = "mlp"
    epochs: int = Field(10, ge=1, le=100_000)
    batch: int = Field(32, ge=1, le=65536)
    momentum: float = Field(0.5, ge=0, lt=1)
    learning_rate: float = Field(1.5e-3, gt=0)
    final_rate_share: float = Field(0.2, ge=0, le=1)
    focal_gamma: float = Field(0.0, ge=0)
    label_smoothing: float = Field(0.1, ge=0, lt=1)

    width: int = Field(256, ge=2, le=2048)
    wear_repeats: int = Field(4, ge=1, le=50)  # how often an impact from daily wear is shown
    tilt_deg: float = Field(15.0, ge=0, le=180)  # training turns each example by about this much
    cut_share: float = Field(0.1, ge=0, le=1)  # of training examples, shown with an end of the stream in them


FallPlan = Plan[FallSettings]


class FallTask(Task[FallSettings, list[Episode]]):
    settings_type = FallSettings
    group_word = "person"
    headline = compared = "balanced_accuracy"
    recall = "sensitivity"
    rule_words = f'"fall" for any impact of {RULE_G:g} g or more'
    rare_events = "fall"
    warm_start = True
    caveat = "A model of staged falls will miss more of the real ones."
    quick = MappingProxyType({"rounds": 5, "epochs": 3, "learning_rate": 3e-3})
    variants = MappingProxyType(
        {"not turned": {"tilt_deg": 0.0}, "daily wear shown once": {"wear_repeats": 1}}
    )
    space = MappingProxyType(
        {
            "learning_rate": Range(3e-4, 1e-2, log=True),
            "momentum": Range(0, 0.9),
            "beta": Range(0, 1),
            "width": Range(32, 512, log=True, whole=True),
            "tilt_deg": Range(0, 60),
            "label_smoothing": Range(0, 0.2),
        }
    )
    predict_columns = ("trial", "time_s")

    def read(self, paths: Sequence[Path], packet_loss: float = 0.0) -> Dataset[list[Episode]]:
        rng, trials = np.random.default_rng(0), []
        for trial in read_trials(paths):
            kept = rng.random(len(trial.samples)) >= packet_loss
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
            for tag, clip, fall in store.clips.judged()
        ]

    def examples(self, records: list[Episode], plan: FallPlan) -> Examples:
        return as_examples(records, plan.layout)

    def shortage(self, records: list[Episode]) -> Shortage:
        return "no-verdicts"

    def inputs(self, examples: Examples, plan: FallPlan, rng: np.random.Generator | None = None) -> Inputs:
        windows = examples.source["window"][examples.index]
        if rng is not None:
            windows = features.disturb(windows, rng, plan.settings.tilt_deg, plan.settings.cut_share)
        return features.features(windows)

    def input_count(self, plan: FallPlan) -> int:
        return features.COUNT

    def classes(self, plan: FallPlan) -> Sequence[str]:
        return ("no fall", "fall")

    def output_count(self, plan: FallPlan) -> int:
        return 1

    def emphasis(self, examples: Examples, plan: FallPlan) -> NDArray[np.int64]:
        is_wear = (examples.source["length_s"][examples.index] >= LONG_S) & ~examples.severe
        return np.where(is_wear, plan.settings.wear_repeats, 1)

    def network_sizes(self, plan: FallPlan) -> Mapping[str, Any]:
        return {"width": plan.settings.width}

    def logits(self, examples: Examples, plan: FallPlan, scorer: Scorer) -> NDArray[np.float32]:
        """At or above 0 is a fall."""
        threshold = plan.thresholds[EVERYWHERE][0] if plan.thresholds else 0.0
        is_impact = examples.source["peak_g"][examples.index] > 0
        margins = np.full((len(examples), 1), scoring.NEVER, np.float32)
        margins[is_impact] = self.outputs(examples.select(is_impact), plan, scorer) - np.float32(threshold)
        return margins

    def calibration_size(self, plan: FallPlan) -> int:
        return len(scoring.LEVELS) * self.tally_size(plan)

    def calibration_tally(self, examples: Examples, scorer: Scorer, plan: FallPlan) -> Tally:
        return scoring.calibration_tally(examples, self.logits(examples, plan, scorer)[:, 0])

    def thresholds(self, tally: Tally, plan: FallPlan) -> Thresholds:
        return {EVERYWHERE: [scoring.threshold(tally)]}

    def tally(self, examples: Examples, logits: NDArray[np.float32], plan: FallPlan) -> Tally:
        return scoring.tally(examples, logits[:, 0])

    def rule_tally(self, examples: Examples, plan: FallPlan) -> Tally:
        return scoring.tally(examples, _rule_margins(examples))

    def verdicts(self, examples: Examples, logits: NDArray[np.float32] | None, plan: FallPlan) -> Verdicts:
        starts = [run.start for run in examples.runs()]
        highest = np.maximum.reduceat(_rule_margins(examples) if logits is None else logits[:, 0], starts)
        return Verdicts(examples.label[starts], (highest >= 0).astype(np.int64), highest)

    def tally_size(self, plan: FallPlan) -> int:
        return len(scoring.Counts._fields)

    def confusion(self, tally: Tally, plan: FallPlan) -> NDArray[np.float64]:
        return tally[:4].reshape(2, 2)

    def metrics(self, tally: Tally, plan: FallPlan) -> dict[str, float]:
        return scoring.metrics(tally)

    def merit(self, metrics: Mapping[str, float]) -> float | None:
        """A site's verdicts are mostly on what the model in use raised, so any quieter model would look
        more specific. Sensitivity therefore counts four times as much."""
        if "balanced_accuracy" not in metrics or metrics["falls"] < scoring.FEWEST_FALLS:
            return None
        return (4 * metrics["sensitivity"] + metrics["specificity"]) / 5

    def suits(self, trained: Layout, present: Layout) -> bool:
        return True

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


def _rule_margins(examples: Examples) -> NDArray[np.float32]:
    return np.asarray(examples.source["peak_g"][examples.index] - np.float32(RULE_G))
