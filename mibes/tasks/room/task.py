"""`room`: which room is this tag in, whether or not the room holds an anchor?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.core.layout import Layout
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.ridge import RidgeSums, ridge_shapes
from mibes.learning.scoring import Logits
from mibes.learning.study_hints import Candidates, Range, StudyHints
from mibes.learning.task import Dataset, Inputs, Lossy, Scorer, Shapes, Solved, Standardised, Sums, Task
from mibes.readers.recording import read_recording, walks_for
from mibes.tasks.radio.examples import Stretch, as_dataset, labelled_stretches, walk_candidates
from mibes.tasks.radio.layout_changes import anchor_changes
from mibes.tasks.room import features, radio_map
from mibes.tasks.room.dataset import history, room_examples
from mibes.tasks.room.decoding import NEIGHBOURS, UNSEEN, known_rooms
from mibes.tasks.room.scoring import RoomScoring, decode
from mibes.tasks.room.settings import LONG_SPANS_S, SHORT_SPANS_S, RoomPlan, RoomSettings, spans_of
from mibes.zone_store.store import ZoneStore

MOVES = "moves"
DEGRADED_COPIES = 2  # of each example, besides the clean one, in the ridge's sums
BLOCK = 512  # examples at a time
SHORTAGES = {
    "no-labels": "has no labelled records; survey the ward, or import labels",
    "seven-columns": (
        "has only seven-column rows, which name one anchor each; telling rooms apart needs every anchor's "
        "signal, so use the readings column or let the anchors report to the bridge"
    ),
}


class RoomTask(
    Lossy[list[Stretch]], Standardised[RoomSettings], Solved[RoomSettings], Task[RoomSettings, list[Stretch]]
):
    settings_type = RoomSettings
    scoring = RoomScoring()
    shortages = SHORTAGES
    group_word = "walk"
    is_about_people = False
    scoring_batch = 256  # in a large building, the radio map needs 100 kB for each example
    predict_columns = ("walk", "time_s", "room")
    study = StudyHints(
        quick={"rounds": 2, "units": 400},
        paper={"network": "mlp"},
        quick_paper={"rounds": 6, "steps": 80},
        variants={
            "the ridge alone": {"map_weight": 0.0, "ridge_weight": 0.8},
            "the radio map alone": {"ridge_weight": 0.0},
            "the last 10 s": {"spans_s": SHORT_SPANS_S},
            "the last 30 s": {"spans_s": LONG_SPANS_S},
        },
        space={
            "ridge": Range(1e-4, 3e-2, log=True),
            "ridge_weight": Range(0.1, 1.5),
            "map_weight": Range(0.1, 1.5),
            "stay": Range(0.7, 0.99),
            "margin": Range(0, 0.7),
            "most_loss": Range(0, 0.8),
            "learning_rate": Range(3e-4, 1e-2, log=True),
        },
    )

    def read_with_loss(self, paths: Sequence[Path], share: float) -> Dataset[list[Stretch]]:
        return as_dataset(read_recording(paths, packet_loss=share))

    def load(self, store: ZoneStore) -> list[Stretch]:
        return labelled_stretches(store.labels(), store.windows.between)

    def shortage(self, records: list[Stretch]) -> str:
        windows = [window for stretch in records for window, _ in stretch.windows]
        return "seven-columns" if windows and not any(window.readings for window in windows) else "no-labels"

    def examples(self, records: list[Stretch], plan: RoomPlan) -> Examples:
        return room_examples(records, plan.layout)

    def inputs(self, examples: Examples, plan: RoomPlan, rng: np.random.Generator | None = None) -> Inputs:
        past = history(examples, features.look_back_s(spans_of(plan)))
        if rng is not None:
            features.degrade(past, rng, plan.settings)
        return features.inputs(past, plan)

    def candidates(self, records: list[Stretch], plan: RoomPlan) -> Candidates:
        examples = self.examples(records, plan)
        return walk_candidates(records, replace(examples, source=examples.source.track), plan.layout)

    def input_count(self, plan: RoomPlan) -> int:
        anchors = len(plan.layout.anchors)
        for_the_map = 3 * anchors if _is_ridge(plan) else 0
        return features.count(anchors, spans_of(plan)) + for_the_map

    def classes(self, plan: RoomPlan) -> Sequence[str]:
        return plan.layout.rooms

    def output_count(self, plan: RoomPlan) -> int:
        return len(plan.layout.rooms)

    def network_sizes(self, plan: RoomPlan) -> Mapping[str, Any]:
        if not _is_ridge(plan):
            return {}
        sizes = plan.settings.model_dump(include={"units", "ridge_weight", "map_weight"})
        return {"anchors": len(plan.layout.anchors), **sizes}

    def logits(self, examples: Examples, plan: RoomPlan, scorer: Scorer) -> Logits:
        """Each second's logits, and then the room that the model's own decoder answers, and its runner-up."""
        return decode(examples, super().logits(examples, plan, scorer), plan)

    def predict(self, paths: Sequence[Path], plan: RoomPlan, scorer: Scorer) -> Iterator[Sequence[object]]:
        for walk in walks_for(paths, plan.layout):
            stretch = Stretch.of_walk(walk)
            rooms = self.logits(self.examples([stretch], plan), plan, scorer)[:, -2].astype(np.int64)
            for second, room in zip(stretch.seconds.tolist(), rooms.tolist(), strict=True):
                yield walk.name, second, plan.layout.rooms[room]

    def misfit(self, trained: Layout, present: Layout) -> str | None:
        if all(anchor.is_gone for anchor in trained.anchors):
            return "it was made for other anchors"
        return None if set(trained.rooms) & set(present.rooms) else "it was made for other rooms"

    def outdated(self, trained: Layout, present: Layout) -> list[str]:
        new_rooms = [room for room in present.rooms if room not in trained.rooms]
        gone_rooms = [room for room in trained.rooms if room not in present.rooms]
        return [
            *anchor_changes(trained, present),
            *(f"It cannot name the new room {room}. Survey it, and train again." for room in new_rooms),
            *(f"It learned the room {room}, which has gone. Train again." for room in gone_rooms),
        ]

    def forgotten(self, earlier: RoomPlan, later: RoomPlan) -> str | None:
        """A node that has lost its records has lost the means to score their rooms too."""
        lost = [
            room
            for room in known_rooms(earlier)
            if room in later.layout.rooms and room not in known_rooms(later)
        ]
        return f"it has no examples of {', '.join(lost)}" if lost else None

    # The scale

    def standardised_count(self, plan: RoomPlan) -> int:
        return features.count(len(plan.layout.anchors), spans_of(plan)) if _is_ridge(plan) else 0

    def unscaled(self, examples: Examples, plan: RoomPlan) -> NDArray[np.float32]:
        spans_s = spans_of(plan)
        return features.features(history(examples, features.look_back_s(spans_s)), spans_s)

    # The start

    def start_shapes(self, plan: RoomPlan) -> Shapes:
        if not _is_ridge(plan):
            return {}
        rooms = len(plan.layout.rooms)
        return {
            **ridge_shapes(plan.settings.units, rooms),
            **radio_map.map_shapes(rooms, len(plan.layout.anchors)),
            MOVES: (rooms, rooms),
        }

    def start_sums(
        self, examples: Examples, plan: RoomPlan, hidden: Scorer, rng: np.random.Generator
    ) -> Sums:
        rooms = len(plan.layout.rooms)
        ridge = RidgeSums(plan.settings.units, rooms)
        shapes = radio_map.map_shapes(rooms, len(plan.layout.anchors))
        sums = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
        weights = np.array(plan.repeats or [1.0] * rooms)
        for block in examples.blocks(BLOCK):
            radio_map.add_to_sums(sums, history(block, radio_map.CLUSTER_SPAN_S), block.label)
            copies = [self.inputs(block, plan, chance) for chance in (None, *[rng] * DEGRADED_COPIES)]
            labels = np.tile(block.label, len(copies))
            ridge.add(hidden(np.vstack(copies)), labels, weights[labels])

        came_from = examples.source.came_from[examples.index]
        has_moved = came_from != UNLABELLED
        sums[MOVES] = np.zeros((rooms, rooms), np.float32)
        np.add.at(sums[MOVES], (came_from[has_moved], examples.label[has_moved]), 1)
        return sums | ridge.as_arrays()

    def facts(self, totals: Sums, plan: RoomPlan) -> Mapping[str, Any]:
        adjoins = totals[MOVES] + totals[MOVES].T > 0.5
        is_unseen = totals[radio_map.CLUSTER_SIZES].sum(axis=1) < 0.5
        return {
            NEIGHBOURS: np.argwhere(np.triu(adjoins)).tolist(),
            UNSEEN: np.flatnonzero(is_unseen).tolist(),
        }


def _is_ridge(plan: RoomPlan) -> bool:
    return plan.settings.network == "ridge"
