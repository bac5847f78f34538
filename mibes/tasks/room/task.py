"""`room`: which room is this tag in, whether or not the room holds an anchor?"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mibes.core.layout import Layout
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.plan import Plan
from mibes.learning.settings import Settings
from mibes.learning.study_hints import Candidates, Range, StudyHints
from mibes.learning.task import Dataset, Inputs, Lossy, Scorer, Task
from mibes.readers.recording import read_recording, walks_for
from mibes.tasks.radio import tracks
from mibes.tasks.radio.examples import Stretch, as_dataset, labelled_stretches, walk_candidates, walk_examples
from mibes.tasks.room import features
from mibes.tasks.room.scoring import RoomScoring, answers
from mibes.zone_store.store import ZoneStore

SHORTAGES = {
    "no-labels": "has no labelled records; survey the ward, or import labels",
    "seven-columns": (
        "has only seven-column rows, which name one anchor each; telling rooms apart needs every anchor's "
        "signal, so use the readings column or let the anchors report to the bridge"
    ),
}


class RoomSettings(Settings):
    network: Literal["mlp", "transformer"] = "mlp"
    steps: int = Field(400, ge=0, le=1_000_000)
    drift_correction: bool = True
    balance: bool = True
    proximal_mu: float = Field(0.015, ge=0)
    label_smoothing: float = Field(0.1, ge=0, lt=1)
    learning_rate: float = Field(3e-3, gt=0)
    final_rate_share: float = Field(0.1, ge=0, le=1)
    focal_gamma: float = Field(0.0, ge=0)

    spans_s: tuple[Annotated[int, Field(ge=1, le=30)], ...] = Field(
        (1, 2, 4, 10, 30), min_length=1, max_length=8
    )
    most_loss: float = Field(0.6, ge=0, lt=1)  # training loses up to this share of an example's packets
    short_share: float = Field(0.35, ge=0, le=1)  # of training examples, shown with their past cut short
    dead_share: float = Field(0.1, ge=0, le=1)  # of training examples, shown with one anchor dead
    smoothing: float = Field(0.8, gt=0, le=1)
    margin: float = Field(0.42, ge=0, lt=1)


RoomPlan = Plan[RoomSettings]


class RoomTask(Lossy[list[Stretch]], Task[RoomSettings, list[Stretch]]):
    settings_type = RoomSettings
    scoring = RoomScoring()
    shortages = SHORTAGES
    group_word = "walk"
    study = StudyHints(
        quick={"rounds": 6, "steps": 80},
        variants={"last second only": {"spans_s": (1,)}, "last 10 s only": {"spans_s": (1, 2, 4, 10)}},
        space={
            "learning_rate": Range(3e-4, 1e-2, log=True),
            "proximal_mu": Range(1e-3, 0.1, log=True),
            "beta": Range(0, 1),
            "label_smoothing": Range(0, 0.3),
            "most_loss": Range(0, 0.8),
            "smoothing": Range(0.3, 1),
            "margin": Range(0, 0.7),
        },
    )
    predict_columns = ("walk", "time_s", "room")

    def read_with_loss(self, paths: Sequence[Path], share: float) -> Dataset[list[Stretch]]:
        return as_dataset(read_recording(paths, packet_loss=share))

    def load(self, store: ZoneStore) -> list[Stretch]:
        return labelled_stretches(store.labels(), store.windows.between)

    def examples(self, records: list[Stretch], plan: RoomPlan) -> Examples:
        rooms = {room.casefold(): place for place, room in enumerate(plan.layout.rooms)}

        def classify(stretch: Stretch) -> NDArray[np.int64]:
            classes = [rooms.get(label.room.casefold(), UNLABELLED) for label in stretch.labels]
            return np.array([*classes, UNLABELLED])[stretch.covering()]

        return walk_examples(records, plan.layout, classify)

    def shortage(self, records: list[Stretch]) -> str:
        windows = [window for stretch in records for window, _ in stretch.windows]
        return "seven-columns" if windows and not any(window.readings for window in windows) else "no-labels"

    def inputs(self, examples: Examples, plan: RoomPlan, rng: np.random.Generator | None = None) -> Inputs:
        settings = plan.settings
        past = tracks.history(examples.source, examples.index, features.look_back_s(settings.spans_s))
        if rng is not None:
            features.degrade(past, rng, settings.most_loss, settings.short_share, settings.dead_share)
        return features.features(past, settings.spans_s)

    def input_count(self, plan: RoomPlan) -> int:
        return features.count(len(plan.layout.anchors), plan.settings.spans_s)

    def classes(self, plan: RoomPlan) -> Sequence[str]:
        return plan.layout.rooms

    def output_count(self, plan: RoomPlan) -> int:
        return len(plan.layout.rooms)

    def misfit(self, trained: Layout, present: Layout) -> str | None:
        has_the_same_anchors = trained.anchor_names == present.anchor_names
        if has_the_same_anchors and set(trained.rooms) <= set(present.rooms):
            return None
        return "it was made for other anchors or rooms"

    def candidates(self, records: list[Stretch], plan: RoomPlan) -> Candidates:
        return walk_candidates(records, self.examples(records, plan), plan.layout)

    def predict(self, paths: Sequence[Path], plan: RoomPlan, scorer: Scorer) -> Iterator[Sequence[object]]:
        for walk in walks_for(paths, plan.layout):
            stretch = Stretch.of_walk(walk)
            examples = self.examples([stretch], plan)
            rooms = answers(examples, self.logits(examples, plan, scorer), plan)
            for second, room in zip(stretch.seconds.tolist(), rooms.tolist(), strict=True):
                yield walk.name, second, plan.layout.rooms[room]
