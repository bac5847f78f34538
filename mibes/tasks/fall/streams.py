"""Follow many wrists, and give each impact its clip as soon as that is complete. It does no I/O."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mibes.tasks.fall import impacts
from mibes.tasks.fall.aftermath import WATCHED_S
from mibes.tasks.fall.motion import Samples, in_order

KEPT_S = 36.0  # enough for an impact with its aftermath, or for a message that is about 30 s late
MOST_SAMPLES = 18_000
SILENCE_S = 1.5  # a wearable may break in the fall, so a stream that stops is judged on what there is
FORGET_S = 120.0
MAX_TAGS = 2000


class Clip(NamedTuple):
    tag: int
    time_ms: int
    samples: Samples


@dataclass
class _Stream:
    samples: Samples
    heard_s: float
    flushed: bool = False
    cut_s: float = -np.inf  # what came before has been let go
    done: set[float] = field(default_factory=set)


class Streams:
    def __init__(self) -> None:
        self._streams: dict[int, _Stream] = {}

    def add(self, tag: int, samples: Samples, now_s: float) -> list[Clip]:
        stream, clips = self._streams.get(tag), []
        if stream is None and len(self._streams) >= MAX_TAGS:
            return []
        if stream is None or samples[-1, 0] < stream.samples[-1, 0] - KEPT_S:  # its clock has been set back
            clips = [] if stream is None else _clips(tag, stream, ended=True)
            stream = self._streams[tag] = _Stream(samples, now_s)
        else:
            joined = np.concatenate([stream.samples, samples])
            stream.samples = joined if samples[0, 0] > stream.samples[-1, 0] else in_order(joined)
        stream.heard_s, stream.flushed = now_s, False
        clips += _clips(tag, stream, ended=False)
        times_s = stream.samples[:, 0]
        if first := max(int(np.searchsorted(times_s, times_s[-1] - KEPT_S)), len(times_s) - MOST_SAMPLES):
            stream.samples, stream.cut_s = stream.samples[first:], times_s[first - 1]
            stream.done = {time_s for time_s in stream.done if time_s > stream.cut_s}
        return clips

    def since(self, tag: int, impact_ms: int) -> Samples:
        """An impact's clip, with all of its aftermath that has come. It is a single blank if the stream has gone."""
        stream = self._streams.get(tag)
        found = impacts.clip(stream.samples, impact_ms / 1000, WATCHED_S + 1) if stream else np.zeros((0, 4))
        return found if len(found) else np.zeros((1, 4))

    def tick(self, now_s: float) -> list[Clip]:
        """The clips that silence has cut short. Each is given again, whole, if its stream comes back."""
        clips = []
        for tag, stream in list(self._streams.items()):
            if not stream.flushed and now_s - stream.heard_s >= SILENCE_S:
                clips += _clips(tag, stream, ended=True)
                stream.flushed = True
            if now_s - stream.heard_s >= FORGET_S:
                del self._streams[tag]
        return clips


def _clips(tag: int, stream: _Stream, *, ended: bool) -> list[Clip]:
    times_s, clips = stream.samples[:, 0], []
    for time_s in times_s[impacts.find(stream.samples)].tolist():
        whole = time_s + impacts.AFTER_S < times_s[-1]
        if time_s not in stream.done and time_s > stream.cut_s + impacts.BEFORE_S and (whole or ended):
            clips.append(Clip(tag, round(time_s * 1000), impacts.clip(stream.samples, time_s)))
            if whole:
                stream.done.add(time_s)
    return clips
