"""`room`: which room is this tag in, whether or not the room holds an anchor?"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.plan import Plan
from mibes.learning.settings import Settings
from mibes.learning.task import Candidates, Dataset, Inputs, Range, Scorer, Shortage, Tally, Task, Verdicts
from mibes.readers.recording import read_recording, walks_for
from mibes.tasks.radio import tracks
from mibes.tasks.radio.tracks import Stretch
from mibes.tasks.room import features
from mibes.tasks.room.decoding import Decoder, StrongestSignal, softmax
from mibes.zone_store.store import ZoneStore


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


class RoomTask(Task[RoomSettings, list[Stretch]]):
    settings_type = RoomSettings
    group_word = "walk"
    headline = "accuracy"
    rule_words = "the room of the anchor with the strongest smoothed signal"
    recall = "macro_recall"
    quick = MappingProxyType({"rounds": 6, "steps": 80})
    variants = MappingProxyType(
        {"last second only": {"spans_s": (1,)}, "last 10 s only": {"spans_s": (1, 2, 4, 10)}}
    )
    space = MappingProxyType(
        {
            "learning_rate": Range(3e-4, 1e-2, log=True),
            "proximal_mu": Range(1e-3, 0.1, log=True),
            "beta": Range(0, 1),
            "label_smoothing": Range(0, 0.3),
            "most_loss": Range(0, 0.8),
            "smoothing": Range(0.3, 1),
            "margin": Range(0, 0.7),
        }
    )
    predict_columns = ("walk", "time_s", "room")

    def read(self, paths: Sequence[Path], packet_loss: float = 0.0) -> Dataset[list[Stretch]]:
        return tracks.as_dataset(read_recording(paths, packet_loss=packet_loss))

    def load(self, store: ZoneStore) -> list[Stretch]:
        return tracks.labelled_stretches(store.labels(), store.windows.between)

    def examples(self, records: list[Stretch], plan: RoomPlan) -> Examples:
        rooms = {room.casefold(): place for place, room in enumerate(plan.layout.rooms)}

        def classify(stretch: Stretch) -> NDArray[np.int64]:
            classes = [rooms.get(label.room.casefold(), UNLABELLED) for label in stretch.labels]
            return np.array([*classes, UNLABELLED])[stretch.covering()]

        return tracks.walk_examples(records, plan.layout, classify)

    def shortage(self, records: list[Stretch]) -> Shortage:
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

    def answers(self, examples: Examples, logits: NDArray[np.float32], plan: RoomPlan) -> NDArray[np.int64]:
        """A room for each second. Silence says nothing about the room, so the answer stays."""
        probabilities = softmax(logits)
        audible = features.audible(tracks.history(examples.source, examples.index, features.HOLD_S))
        rooms = np.empty(len(examples), np.int64)
        for run in examples.runs():
            decoder = Decoder(
                probabilities[run.start], smoothing=plan.settings.smoothing, margin=plan.settings.margin
            )
            for row in range(run.start, run.stop):
                if audible[row]:
                    decoder.step(probabilities[row])
                rooms[row] = decoder.room
        return rooms

    def rule_answers(self, examples: Examples, plan: RoomPlan) -> NDArray[np.int64]:
        homes = [plan.layout.rooms.index(anchor.room or "") for anchor in plan.layout.anchors]
        rooms = np.empty(len(examples), np.int64)
        for run in examples.runs():
            rule = StrongestSignal(len(homes))
            for row in range(run.start, run.stop):
                rule.step(examples.source[examples.index[row]])
                rooms[row] = homes[rule.anchor]
        return rooms

    def tally(self, examples: Examples, logits: NDArray[np.float32], plan: RoomPlan) -> Tally:
        return _tally(examples, self.answers(examples, logits, plan), len(plan.layout.rooms))

    def rule_tally(self, examples: Examples, plan: RoomPlan) -> Tally:
        return _tally(examples, self.rule_answers(examples, plan), len(plan.layout.rooms))

    def verdicts(self, examples: Examples, logits: NDArray[np.float32] | None, plan: RoomPlan) -> Verdicts:
        known = examples.label != UNLABELLED
        if logits is None:
            return Verdicts(examples.label[known], self.rule_answers(examples, plan)[known])
        return Verdicts(
            examples.label[known], self.answers(examples, logits, plan)[known], softmax(logits)[known]
        )

    def tally_size(self, plan: RoomPlan) -> int:
        return len(plan.layout.rooms) ** 2 + 2

    def confusion(self, tally: Tally, plan: RoomPlan) -> NDArray[np.float64]:
        return tally[:-2].reshape(len(plan.layout.rooms), -1)

    def metrics(self, tally: Tally, plan: RoomPlan) -> dict[str, float]:
        confusion = self.confusion(tally, plan)
        seconds, by_room = float(confusion.sum()), confusion.sum(axis=1)
        if not seconds:
            return {}
        return {
            "accuracy": float(confusion.trace()) / seconds,
            "macro_recall": float((confusion.diagonal()[by_room > 0] / by_room[by_room > 0]).mean()),
            "changes_per_hour": float(tally[-2]) * 3600 / seconds,
            "true_changes_per_hour": float(tally[-1]) * 3600 / seconds,
        }

    def candidates(self, records: list[Stretch], plan: RoomPlan) -> Candidates:
        return tracks.walk_candidates(records, self.examples(records, plan), plan.layout)

    def predict(self, paths: Sequence[Path], plan: RoomPlan, scorer: Scorer) -> Iterator[Sequence[object]]:
        for walk in walks_for(paths, plan.layout):
            stretch = Stretch.of_walk(walk)
            examples = self.examples([stretch], plan)
            rooms = self.answers(examples, self.logits(examples, plan, scorer), plan)
            for second, room in zip(stretch.seconds.tolist(), rooms.tolist(), strict=True):
                yield walk.name, second, plan.layout.rooms[room]


def _tally(examples: Examples, answers: NDArray[np.int64], rooms: int) -> Tally:
    """The confusion matrix, then how often the answer and the truth changed between scored seconds."""
    scored = examples.label != UNLABELLED
    confusion = np.bincount(examples.label[scored] * rooms + answers[scored], minlength=rooms**2)
    changes = [
        sum(int(np.count_nonzero(np.diff(values[run][scored[run]]))) for run in examples.runs())
        for values in (answers, examples.label)
    ]
    return np.concatenate([confusion, changes], dtype=np.float64)
