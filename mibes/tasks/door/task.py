"""`door`: which side of this door is the tag on?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mibes.core.errors import MibesError
from mibes.core.layout import Layout
from mibes.core.walks import Walk
from mibes.learning.examples import Examples
from mibes.learning.study_hints import Candidates, Range, StudyHints
from mibes.learning.task import Dataset, Inputs, Lossy, Scorer, Task
from mibes.readers.recording import read_recording, walks_for
from mibes.tasks.door import features
from mibes.tasks.door.dataset import DoorWalk, as_dataset, door_examples, sides_of
from mibes.tasks.door.scoring import DoorScoring, answers
from mibes.tasks.door.settings import DoorPlan, DoorSettings
from mibes.tasks.radio import tracks
from mibes.tasks.radio.examples import Stretch, labelled_stretches, walk_candidates, walk_examples
from mibes.zone_store.store import ZoneStore

PAPERS_RECIPE = {"learning_rate": 1e-3, "batch": 25, "steps": 100, "rounds": 6, "label_smoothing": 0.0}


class DoorTask(Lossy[list[DoorWalk]], Task[DoorSettings, list[DoorWalk]]):
    settings_type = DoorSettings
    scoring = DoorScoring()
    shortages: ClassVar = {"no-door": "has no labelled walk past a door of its own"}
    group_word = "walk"
    is_about_people = False
    study = StudyHints(
        quick={"rounds": 5, "steps": 80},
        variants={
            f"the paper's {name}": {**PAPERS_RECIPE, "network": name.lower()}
            for name in ("LSTM", "GRU", "hybrid")
        },
        space={
            "learning_rate": Range(3e-4, 1e-2, log=True),
            "crossing_repeats": Range(1, 16, log=True, whole=True),
            "offset_db": Range(0, 6),
            "smoothing": Range(0.3, 1),
            "margin": Range(0.05, 0.45),
        },
    )
    predict_columns = ("walk", "time_s", "door", "inside")

    def read_with_loss(self, paths: Sequence[Path], share: float) -> Dataset[list[DoorWalk]]:
        recording = read_recording(paths, packet_loss=share)
        if not recording.layout.doors:
            raise MibesError(
                f"{paths[0]}: has no doors.csv, with door, room, inside_anchor and outside_anchor."
            )
        return as_dataset(recording)

    def load(self, store: ZoneStore) -> list[DoorWalk]:
        stretches = labelled_stretches(store.labels(), store.windows.between)
        return [DoorWalk(stretch, only_doors_of=store.node) for stretch in stretches]

    def examples(self, records: list[DoorWalk], plan: DoorPlan) -> Examples:
        layout = plan.layout
        parts = []
        for place, door in enumerate(layout.doors):
            for stretch, node, holder in records:
                if holder in (None, layout.node_of(door)):
                    part = door_examples(stretch, door, place, layout)
                    owner = layout.nodes.index(node or layout.node_of(door))
                    parts.append(replace(part, node=np.full(len(part), owner)))
        return Examples.join(parts, np.zeros((0, features.NEARNESS + 1, 2), np.float32))

    def inputs(self, examples: Examples, plan: DoorPlan, rng: np.random.Generator | None = None) -> Inputs:
        past = tracks.history(examples.source, examples.index, features.LOOK_BACK_S)
        if rng is not None:
            features.degrade(past, rng, plan.settings.offset_db, plan.settings.most_loss)
        return features.inputs(past, past[0, :, features.DOOR, 0], plan)

    def input_count(self, plan: DoorPlan) -> int:
        return features.count(plan)

    def output_count(self, plan: DoorPlan) -> int:
        return 2

    def classes(self, plan: DoorPlan) -> Sequence[str]:
        return ("outside", "inside")

    def emphasis(self, examples: Examples, plan: DoorPlan) -> NDArray[np.int64]:
        return np.where(examples.severe, plan.settings.crossing_repeats, 1)

    def network_sizes(self, plan: DoorPlan) -> Mapping[str, Any]:
        return {"width": plan.settings.width}

    def misfit(self, trained: Layout, present: Layout) -> str | None:
        def doors_of(layout: Layout) -> set[str]:
            return {door.model_dump_json().casefold() for door in layout.doors}

        if doors_of(trained) != doors_of(present):
            return "it was made for other doors"
        used = {name for door in trained.doors for name in (door.inside_anchor, door.outside_anchor)}
        moved = [anchor.name for anchor in trained.anchors if anchor.is_gone and anchor.name in used]
        return f"the anchor {moved[0]} has moved since it was trained" if moved else None

    def candidates(self, records: list[DoorWalk], plan: DoorPlan) -> Candidates:
        stretches = [walk.stretch for walk in records]
        door = plan.layout.doors[0]
        examples = walk_examples(stretches, plan.layout, lambda stretch: sides_of(stretch, door, plan.layout))
        return walk_candidates(stretches, examples, plan.layout)

    def predict(self, paths: Sequence[Path], plan: DoorPlan, scorer: Scorer) -> Iterator[Sequence[object]]:
        for walk in walks_for(paths, plan.layout):
            _require_anchors(walk, plan.layout)
            stretch = Stretch.of_walk(walk)
            examples = self.examples([DoorWalk(stretch)], plan)
            inside = answers(examples, self.logits(examples, plan, scorer), plan)
            by_second = inside.reshape(len(plan.layout.doors), -1).T.tolist()
            for second, sides in zip(stretch.seconds.tolist(), by_second, strict=True):
                for door, side in zip(plan.layout.doors, sides, strict=True):
                    yield walk.name, second, door.name, side


def _require_anchors(walk: Walk, layout: Layout) -> None:
    dead = {anchor.casefold() for anchor in walk.windows[0].dead}
    for door in layout.doors:
        for anchor in (door.inside_anchor, door.outside_anchor):
            if anchor.casefold() in dead:
                raise MibesError(f"Walk {walk.name!r} lacks the anchor {anchor!r} of the door {door.name!r}.")
