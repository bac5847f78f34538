"""Score a room for each second, as the bridge would have answered it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mibes.core.records import WINDOW_MS
from mibes.learning.examples import UNLABELLED, Examples
from mibes.learning.scoring import Decisions, Logits, Scoring, Tally, softmax
from mibes.tasks.radio import tracks
from mibes.tasks.room import features
from mibes.tasks.room.dataset import history
from mibes.tasks.room.decoding import Decoders
from mibes.tasks.room.rule import StrongestSignal
from mibes.tasks.room.settings import RoomPlan, RoomSettings

NO_ROOM = -1

Rooms = NDArray[np.int64]


class Counts(NamedTuple):
    """They follow the confusion matrix in a tally."""

    changes: float = 0
    true_changes: float = 0
    right_by_runner_up: float = 0
    entries: float = 0
    late_s: float = 0  # over all entries. An entry that is never followed is late for the whole stay


class RoomScoring(Scoring[RoomSettings]):
    rule_words = "the room of the anchor with the strongest smoothed signal"
    recall = "macro_recall"
    percentages = ("accuracy", "macro_recall", "with_runner_up")

    def size(self, plan: RoomPlan) -> int:
        return len(plan.layout.rooms) ** 2 + len(Counts._fields)

    def tally(self, examples: Examples, logits: Logits | None, plan: RoomPlan) -> Tally:
        rooms = len(plan.layout.rooms)
        answered, runners_up = answers(examples, logits, plan)
        is_scored = examples.label != UNLABELLED
        confusion = np.bincount(examples.label[is_scored] * rooms + answered[is_scored], minlength=rooms**2)
        counts = np.array(
            Counts(right_by_runner_up=(runners_up == examples.label)[is_scored].sum()), np.float64
        )
        for run in examples.runs():
            counts += _changes(examples.label[run], answered[run])
        return np.concatenate([confusion, counts])

    def confusion(self, tally: Tally, plan: RoomPlan) -> NDArray[np.float64]:
        return tally[: -len(Counts._fields)].reshape(len(plan.layout.rooms), -1)

    def metrics(self, tally: Tally, plan: RoomPlan) -> dict[str, float]:
        confusion = self.confusion(tally, plan)
        counts = Counts(*tally[confusion.size :].tolist())
        seconds = float(confusion.sum())
        by_room = confusion.sum(axis=1)
        if not seconds:
            return {}
        scores = {
            "accuracy": float(confusion.trace()) / seconds,
            "macro_recall": float((confusion.diagonal()[by_room > 0] / by_room[by_room > 0]).mean()),
            "with_runner_up": (float(confusion.trace()) + counts.right_by_runner_up) / seconds,
            "changes_per_hour": counts.changes * 3600 / seconds,
            "true_changes_per_hour": counts.true_changes * 3600 / seconds,
        }
        if counts.entries:
            # A label is of the middle of its second and an answer comes at its end, which adds 1 s on average.
            scores["delay_s"] = counts.late_s / counts.entries + 1
        return scores

    def outcomes(self, plan: RoomPlan) -> int:
        return len(plan.layout.rooms)

    def decisions(self, examples: Examples, logits: Logits | None, plan: RoomPlan) -> Decisions:
        is_scored = examples.label != UNLABELLED
        scores = None if logits is None else softmax(logits[is_scored, :-2])
        answered, _ = answers(examples, logits, plan)
        return Decisions(examples.label[is_scored], answered[is_scored], scores)


def decode(examples: Examples, logits: Logits, plan: RoomPlan) -> Logits:
    """Adds two columns: the room, and its runner-up. Silence says nothing about the room, so the answer stays."""
    probabilities = softmax(logits)
    is_audible = features.audible(history(examples, tracks.HOLD_S)).tolist()
    decoders = Decoders(plan)
    decoded = np.empty((len(examples), 2), np.float32)
    for run in examples.runs():
        decoder = decoders.new()
        last_row = run.start - 1
        for row in range(run.start, run.stop):
            if is_audible[row]:
                decoder.step(probabilities[row], after_s=row - last_row)
                last_row = row
            runner_up = decoder.runner_up
            decoded[row] = decoder.room, NO_ROOM if runner_up is None else runner_up
    return np.hstack([logits, decoded])


def answers(examples: Examples, logits: Logits | None, plan: RoomPlan) -> tuple[Rooms, Rooms]:
    """Each second's room, and its runner-up."""
    found = _rule_answers(examples, plan) if logits is None else logits[:, -2:].astype(np.int64)
    return found[:, 0], found[:, 1]


def _rule_answers(examples: Examples, plan: RoomPlan) -> Rooms:
    layout = plan.layout
    names = [anchor.name for anchor in layout.anchors]
    homes = {anchor.name: layout.rooms.index(anchor.room or "") for anchor in layout.anchors}
    found = np.empty((len(examples), 2), np.int64)
    for run in examples.runs():
        rule = StrongestSignal()
        seconds = examples.source.track[examples.index[run]]
        for row, second in enumerate(seconds, start=run.start):
            columns = second[tracks.PACKETS].nonzero()[0].tolist()
            if columns:
                levels_dbm = second[tracks.RSSI].tolist()
                rule.step(row * WINDOW_MS, {names[column]: levels_dbm[column] for column in columns})
            room = homes[rule.anchor or names[0]]
            rival = homes.get(rule.runner_up or "", room)
            found[row] = room, NO_ROOM if rival == room else rival
    return found


def _changes(labels: Rooms, answered: Rooms) -> Counts:
    """Within one run of seconds."""
    seconds = np.flatnonzero(labels != UNLABELLED)
    truth = labels[seconds]
    answer = answered[seconds]
    starts = (np.flatnonzero(np.diff(truth)) + 1).tolist()
    entries = 0
    late_s = 0
    for start, end in zip(starts, [*starts[1:], len(truth)], strict=False):
        if (
            seconds[start] - seconds[start - 1] <= tracks.HOLD_S
        ):  # after a longer gap, the time of entry is unknown
            is_right = answer[start:end] == truth[start]
            entries += 1
            late_s += int(is_right.argmax()) if is_right.any() else end - start
    return Counts(int(np.count_nonzero(np.diff(answer))), len(starts), 0, entries, late_s)
