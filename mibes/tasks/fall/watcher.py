"""Watch the wrists in a zone. Clips are kept with or without a model, so that staff can label them."""

import numpy as np

from mibes.learning.live import Node, Watcher
from mibes.learning.plan import EVERYWHERE
from mibes.learning.released_model import Model
from mibes.messaging.payloads import Advisory
from mibes.tasks.fall import features, impacts
from mibes.tasks.fall.motion import MotionMessage, as_samples
from mibes.tasks.fall.store import Clips
from mibes.tasks.fall.streams import Clip, Streams


class FallWatcher(Watcher):
    def __init__(self, node: Node) -> None:
        super().__init__(node)
        self._clips = node.store.tables(Clips)
        self._streams = Streams()

    def take(self, tag: int | None, payload: bytes, now_s: float) -> None:
        samples = as_samples(MotionMessage.model_validate_json(payload).samples)
        if tag is not None:
            self._judge(self._streams.add(tag, samples, now_s))

    def tick(self, now_s: float) -> None:
        self._judge(self._streams.tick(now_s))

    def _judge(self, clips: list[Clip]) -> None:
        """All advisories go out before anything waits for the disk."""
        for clip in clips:
            if self.model and is_fall(clip, self.model):
                self.node.advise(Advisory(kind="fall", tag=clip.tag, time_ms=clip.time_ms))
        for clip in clips:
            self._clips.add(*clip)


def is_fall(clip: Clip, model: Model) -> bool:
    logit = float(model.score(features.features(impacts.window(clip.samples)[None]))[0, 0])
    if not np.isfinite(logit):
        raise ValueError("the model's answer is not a number")
    return logit >= (model.plan.thresholds[EVERYWHERE][0] if model.plan.thresholds else 0)
