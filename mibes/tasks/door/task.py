"""`door`: which side of this door is the tag on?"""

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
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.plan import Plan
from mibes.learning.settings import Settings
from mibes.learning.task import Candidates, Dataset, Inputs, Range, Scorer, Shortage, Tally, Task, Verdicts
from mibes.readers.recording import read_recording, walks_for
from mibes.tasks.door import features
from mibes.tasks.door import scoring as crossings
from mibes.tasks.door.dataset import DOOR, Held, as_dataset, door_examples, sides_of
from mibes.tasks.radio import tracks
from mibes.tasks.radio.tracks import Stretch, Track
from mibes.zone_store.store import ZoneStore

RULE_DECODING = (0.7, 0.4)
PAPERS_RECIPE = {"learning_rate": 1e-3, "batch": 25, "steps": 100, "rounds": 6, "label_smoothing": 0.0}


class DoorSettings(Settings):
    network: Literal["mlp", "lstm", "gru", "hybrid"] = "mlp"
    steps: int = Field(200, ge=0, le=1_000_000)
    momentum: float = Field(0.5, ge=0, lt=1)
    learning_rate: float = Field(3e-3, gt=0)
    final_rate_share: float = Field(0.1, ge=0, le=1)
    focal_alpha: float = Field(0.5, gt=0, lt=1)
    focal_gamma: float = Field(0.0, ge=0)
    label_smoothing: float = Field(0.05, ge=0, lt=1)

    crossing_repeats: int = Field(4, ge=1, le=50)
    width: int = Field(128, ge=2, le=512)
    offset_db: float = Field(3.0, ge=0, le=20)  # training shifts an example's signals by about this much
    most_loss: float = Field(0.3, ge=0, lt=1)
    smoothing: float = Field(0.85, gt=0, le=1)
    margin: float = Field(0.24, ge=0, lt=0.5)


DoorPlan = Plan[DoorSettings]


class DoorTask(Task[DoorSettings, list[Held]]):
    settings_type = DoorSettings
    group_word = "walk"
    headline = "accuracy"
    compared = "crossing_f1"  # accuracy would hide flicker
    recall = "crossings_found"
    rule_words = "the side whose anchor has the stronger smoothed signal"
    quick = MappingProxyType({"rounds": 5, "steps": 80})
    variants = MappingProxyType(
        {
            f"the paper's {name}": {**PAPERS_RECIPE, "network": name.lower()}
            for name in ("LSTM", "GRU", "hybrid")
        }
    )
    space = MappingProxyType(
        {
            "learning_rate": Range(3e-4, 1e-2, log=True),
            "crossing_repeats": Range(1, 16, log=True, whole=True),
            "offset_db": Range(0, 6),
            "smoothing": Range(0.3, 1),
            "margin": Range(0.05, 0.45),
        }
    )
    predict_columns = ("walk", "time_s", "door", "inside")

    def read(self, paths: Sequence[Path], packet_loss: float = 0.0) -> Dataset[list[Held]]:
        recording = read_recording(paths, packet_loss=packet_loss)
        if not recording.layout.doors:
            raise MibesError(
                f"{paths[0]}: has no doors.csv, with door, room, inside_anchor and outside_anchor."
            )
        return as_dataset(recording)

    def load(self, store: ZoneStore) -> list[Held]:
        stretches = tracks.labelled_stretches(store.labels(), store.windows.between)
        return [Held(stretch, only_doors_of=store.node) for stretch in stretches]

    def examples(self, records: list[Held], plan: DoorPlan) -> Examples:
        layout, parts = plan.layout, []
        for place, door in enumerate(layout.doors):
            for stretch, node, holder in records:
                if holder in (None, layout.node_of(door)):
                    part = door_examples(stretch, door, place, layout)
                    owner = layout.nodes.index(node or layout.node_of(door))
                    parts.append(replace(part, node=np.full(len(part), owner)))
        return Examples.join(parts, np.zeros((0, DOOR + 1, 2), np.float32))

    def shortage(self, records: list[Held]) -> Shortage:
        return "no-door"

    def inputs(self, examples: Examples, plan: DoorPlan, rng: np.random.Generator | None = None) -> Inputs:
        past = tracks.history(examples.source, examples.index, features.LOOK_BACK_S)
        if rng is not None:
            features.degrade(past, rng, plan.settings.offset_db, plan.settings.most_loss)
        return inputs_of(past, past[0, :, DOOR, 0], plan)

    def input_count(self, plan: DoorPlan) -> int:
        signals = features.STATISTICS if plan.settings.network == "mlp" else 2 * features.SERIES_S
        return signals + len(plan.layout.doors) - 1

    def classes(self, plan: DoorPlan) -> Sequence[str]:
        return ("outside", "inside")

    def emphasis(self, examples: Examples, plan: DoorPlan) -> NDArray[np.int64]:
        return np.where(examples.severe, plan.settings.crossing_repeats, 1)

    def network_sizes(self, plan: DoorPlan) -> Mapping[str, Any]:
        return {"width": plan.settings.width}

    def answers(
        self, examples: Examples, logits: NDArray[np.float32] | None, plan: DoorPlan
    ) -> NDArray[np.int64]:
        """A side for each second, the rule's without logits. Until there is a clear one, it is outside."""
        past = tracks.history(examples.source, examples.index, features.HOLD_S)
        odds = (features.rule_logits(past) if logits is None else logits[:, 1] - logits[:, 0]).tolist()
        judgeable, inside = features.judgeable(past).tolist(), np.zeros(len(examples), np.int64)
        for run in examples.runs():
            side = new_side(None if logits is None else plan.settings)
            for row in range(run.start, run.stop):
                if judgeable[row]:
                    side.step(odds[row])
                inside[row] = bool(side.inside)
        return inside

    def tally(self, examples: Examples, logits: NDArray[np.float32], plan: DoorPlan) -> Tally:
        return crossings.tally(examples, self.answers(examples, logits, plan))

    def rule_tally(self, examples: Examples, plan: DoorPlan) -> Tally:
        return crossings.tally(examples, self.answers(examples, None, plan))

    def verdicts(self, examples: Examples, logits: NDArray[np.float32] | None, plan: DoorPlan) -> Verdicts:
        known = examples.label != UNLABELLED
        scores = None if logits is None else (logits[:, 1] - logits[:, 0])[known]
        return Verdicts(examples.label[known], self.answers(examples, logits, plan)[known], scores)

    def tally_size(self, plan: DoorPlan) -> int:
        return 4 + len(crossings.Counts._fields)

    def confusion(self, tally: Tally, plan: DoorPlan) -> NDArray[np.float64]:
        return tally[:4].reshape(2, 2)

    def metrics(self, tally: Tally, plan: DoorPlan) -> dict[str, float]:
        return crossings.metrics(tally)

    def merit(self, metrics: Mapping[str, float]) -> float | None:
        return metrics.get(self.compared)

    def suits(self, trained: Layout, present: Layout) -> bool:
        known = [
            {door.model_dump_json().casefold() for door in layout.doors} for layout in (trained, present)
        ]
        return known[0] == known[1]

    def candidates(self, records: list[Held], plan: DoorPlan) -> Candidates:
        stretches, door = [held.stretch for held in records], plan.layout.doors[0]
        examples = tracks.walk_examples(stretches, plan.layout, lambda stretch: sides_of(stretch, door))
        return tracks.walk_candidates(stretches, examples, plan.layout)

    def predict(self, paths: Sequence[Path], plan: DoorPlan, scorer: Scorer) -> Iterator[Sequence[object]]:
        for walk in walks_for(paths, plan.layout):
            for door in plan.layout.doors:
                if absent := {door.inside_anchor.casefold(), door.outside_anchor.casefold()} & {
                    anchor.casefold() for anchor in walk.windows[0].dead
                }:
                    raise MibesError(
                        f"Walk {walk.name!r} lacks the anchor {min(absent)!r} of the door {door.name!r}."
                    )
            stretch = Stretch.of_walk(walk)
            examples = self.examples([Held(stretch)], plan)
            inside = self.answers(examples, self.logits(examples, plan, scorer), plan)
            by_second = inside.reshape(len(plan.layout.doors), -1).T.tolist()
            for second, sides in zip(stretch.seconds.tolist(), by_second, strict=True):
                for door, side in zip(plan.layout.doors, sides, strict=True):
                    yield walk.name, second, door.name, side


def inputs_of(past: Track, doors: NDArray[Any], plan: DoorPlan) -> Inputs:
    """No two doors sound alike, so each but the first has a flag."""
    signals = features.statistics(past) if plan.settings.network == "mlp" else features.series(past)
    return np.hstack([signals, doors[:, None] == np.arange(1, len(plan.layout.doors))], dtype=np.float32)


def new_side(settings: DoorSettings | None, inside: bool | None = None) -> crossings.Side:
    """Without settings, the rule's."""
    return crossings.Side(*((settings.smoothing, settings.margin) if settings else RULE_DECODING), inside)
