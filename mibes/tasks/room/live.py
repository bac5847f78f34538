"""Follow many tags with a released model, through the features and the decoder that `predict` uses."""

from collections import defaultdict

import numpy as np

from mibes.model import Model
from mibes.records import Window
from mibes.tasks.room import features
from mibes.tasks.room.decoding import Decoder, softmax
from mibes.tracks import LiveTrack

CLOSE_CALL = 0.35  # the runner-up is named when it has at least this share of the answer's probability


class RoomFollower:
    def __init__(self, model: Model) -> None:
        self.model = model
        span_s = features.look_back_s(model.plan.settings.spans_s)
        self._tracks: defaultdict[int, LiveTrack] = defaultdict(lambda: LiveTrack(model.plan.layout, span_s))
        self._decoders: dict[int, Decoder] = {}
        self._waiting: list[Window] = []

    def add(self, window: Window) -> None:
        self._waiting.append(window)

    def forget(self, tag: int) -> None:
        self._tracks.pop(tag, None)
        self._decoders.pop(tag, None)

    def answers(self) -> dict[int, tuple[str, str | None]]:
        """The room and any runner-up, for each tag that has had a window since the last call."""
        waiting, self._waiting = self._waiting, []
        settings, rooms = self.model.plan.settings, self.model.plan.layout.rooms
        seconds = [
            (w.tag, past) for w in waiting for past in self._tracks[w.tag].add(w, hold_s=features.HOLD_S)
        ]
        if not seconds:
            return {}
        logits = self.model.score(
            features.features(np.stack([past for _, past in seconds], axis=1), settings.spans_s)
        )
        if not np.isfinite(logits).all():
            raise ValueError("the model's answers are not numbers")
        for (tag, _), probabilities in zip(seconds, softmax(logits), strict=True):
            if tag not in self._decoders:
                self._decoders[tag] = Decoder(
                    probabilities, smoothing=settings.smoothing, margin=settings.margin
                )
            self._decoders[tag].step(probabilities)
        answers = {}
        for tag in {tag for tag, _ in seconds}:
            belief, room = self._decoders[tag].belief.tolist(), self._decoders[tag].room
            rival = max(range(len(rooms)), key=lambda other: -1 if other == room else belief[other])
            close = rival != room and belief[rival] >= CLOSE_CALL * belief[room]
            answers[tag] = rooms[room], rooms[rival] if close else None
        return answers
