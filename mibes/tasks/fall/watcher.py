"""Watch the wrists in a zone. Clips are kept with or without a model, so that staff can label them."""

from typing import NamedTuple

import numpy as np

from mibes.learning.live import Node, Watcher
from mibes.learning.release.released_model import Model
from mibes.messaging.payloads import Advisory
from mibes.tasks.fall import aftermath, features, impacts
from mibes.tasks.fall.motion import MotionMessage, Samples, as_samples
from mibes.tasks.fall.settings import threshold_of
from mibes.tasks.fall.store import Clips
from mibes.tasks.fall.streams import Clip, Streams

LATE_S = 2.0  # how long past its time a doubt waits for its last message


class Doubt(NamedTuple):
    """An impact that stillness could yet make an alarm."""

    margin: float  # its logit, less the threshold
    credit: float
    until_s: float


class FallWatcher(Watcher):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._clips = node.store.tables(Clips)
        self._streams = Streams()
        self._doubts: dict[tuple[int, int], Doubt] = {}  # by the impact's tag and time

    def take(self, tag: int | None, payload: bytes, now_s: float) -> None:
        samples = as_samples(MotionMessage.model_validate_json(payload).samples)
        if tag is not None:
            clips = self._streams.add(tag, samples, now_s)
            self._keep([*self._judge(clips, now_s), *self._settle_doubts(now_s, heard=tag)])

    def tick(self, now_s: float) -> None:
        self._keep([*self._judge(self._streams.tick(now_s), now_s), *self._settle_doubts(now_s, heard=None)])

    def _keep(self, clips: list[Clip]) -> None:
        """It comes last, so that all advisories go out before anything waits for the disk."""
        for clip in clips:
            self._clips.add(*clip)

    def _judge(self, clips: list[Clip], now_s: float) -> list[Clip]:
        if self.model is None:
            return clips
        credit = self.model.plan.settings.still_credit
        for tag, time_ms, samples in clips:
            margin = margin_of(samples, self.model)
            self._doubts.pop((tag, time_ms), None)
            if margin >= 0:
                self.node.advise(Advisory(kind="fall", tag=tag, time_ms=time_ms))
            elif (
                credit
                and margin + credit * aftermath.credited_s(aftermath.WATCHED_S) >= aftermath.NOTE_MARGIN
            ):
                until_s = now_s + aftermath.WATCHED_S - impacts.AFTER_S + LATE_S
                self._doubts[tag, time_ms] = Doubt(margin, credit, until_s)
        return clips

    def _settle_doubts(self, now_s: float, heard: int | None) -> list[Clip]:
        """Returns a longer clip for each that has led to an alarm or a note."""
        clips = []
        for (tag, time_ms), doubt in list(self._doubts.items()):
            is_overdue = now_s >= doubt.until_s
            if tag != heard and not is_overdue:
                continue
            samples = self._streams.since(tag, time_ms)
            margin = doubt.margin + doubt.credit * float(aftermath.credited_s(aftermath.still_s(samples, 0)))
            if margin < 0 and not is_overdue and samples[-1, 0] < aftermath.WATCHED_S:
                continue
            del self._doubts[tag, time_ms]
            if margin >= aftermath.NOTE_MARGIN:
                self.node.advise(Advisory(kind="fall", tag=tag, time_ms=time_ms, quiet=margin < 0))
                clips.append(Clip(tag, time_ms, samples))
        return clips


def margin_of(clipped: Samples, model: Model) -> float:
    """The impact's own logit, less the threshold."""
    inputs = features.inputs(impacts.window(clipped)[None], model.plan.settings.network)
    logit = float(model.score(inputs)[0, 0])
    if not np.isfinite(logit):
        raise ValueError("the model's answer is not a number")
    return logit - threshold_of(model.plan)
