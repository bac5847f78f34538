"""Score a room for each second, as the bridge would have answered it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mibes.core.records import WINDOW_MS
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.plan import Plan
from mibes.learning.scoring import Decisions, Logits, Scoring, Tally, softmax
from mibes.tasks.radio import tracks
from mibes.tasks.room import features
from mibes.tasks.room.decoding import Decoder
from mibes.tasks.room.rule import StrongestSignal


class RoomScoring(Scoring[Any]):
    """A tally is the confusion matrix, and then how often the answer and the truth changed."""

    rule_words = "the room of the anchor with the strongest smoothed signal"
    recall = "macro_recall"
    percentages = ("accuracy", "macro_recall")

    def size(self, plan: Plan[Any]) -> int:
        return len(plan.layout.rooms) ** 2 + 2

    def tally(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Tally:
        rooms = len(plan.layout.rooms)
        answered = answers(examples, logits, plan)
        is_scored = examples.label != UNLABELLED
        confusion = np.bincount(examples.label[is_scored] * rooms + answered[is_scored], minlength=rooms**2)

        def changes(values: NDArray[np.int64]) -> int:
            return sum(int(np.count_nonzero(np.diff(values[run][is_scored[run]]))) for run in examples.runs())

        return np.concatenate([confusion, [changes(answered), changes(examples.label)]], dtype=np.float64)

    def confusion(self, tally: Tally, plan: Plan[Any]) -> NDArray[np.float64]:
        return tally[:-2].reshape(len(plan.layout.rooms), -1)

    def metrics(self, tally: Tally, plan: Plan[Any]) -> dict[str, float]:
        confusion = self.confusion(tally, plan)
        seconds = float(confusion.sum())
        by_room = confusion.sum(axis=1)
        if not seconds:
            return {}
        return {
            "accuracy": float(confusion.trace()) / seconds,
            "macro_recall": float((confusion.diagonal()[by_room > 0] / by_room[by_room > 0]).mean()),
            "changes_per_hour": float(tally[-2]) * 3600 / seconds,
            "true_changes_per_hour": float(tally[-1]) * 3600 / seconds,
        }

    def decisions(self, examples: Examples, logits: Logits | None, plan: Plan[Any]) -> Decisions:
        is_scored = examples.label != UNLABELLED
        scores = None if logits is None else softmax(logits)[is_scored]
        return Decisions(examples.label[is_scored], answers(examples, logits, plan)[is_scored], scores)


def answers(examples: Examples, logits: Logits | None, plan: Plan[Any]) -> NDArray[np.int64]:
    """A room for each second. Silence says nothing about the room, so the answer stays."""
    if logits is None:
        return _rule_answers(examples, plan)
    probabilities = softmax(logits)
    audible = features.audible(tracks.history(examples.source, examples.index, tracks.HOLD_S))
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


def _rule_answers(examples: Examples, plan: Plan[Any]) -> NDArray[np.int64]:
    names = [anchor.name for anchor in plan.layout.anchors]
    homes = {anchor.name: plan.layout.rooms.index(anchor.room or "") for anchor in plan.layout.anchors}
    rooms = np.empty(len(examples), np.int64)
    for run in examples.runs():
        rule = StrongestSignal()
        for row in range(run.start, run.stop):
            second = examples.source[examples.index[row]]
            columns = np.flatnonzero(second[tracks.PACKETS]).tolist()
            if columns:
                levels_dbm = second[tracks.RSSI].tolist()
                rule.step(row * WINDOW_MS, {names[column]: levels_dbm[column] for column in columns})
            rooms[row] = homes[rule.anchor or names[0]]
    return rooms
