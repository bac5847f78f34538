"""Follow many tags with a released model, through the features and the decoder that `predict` uses."""

from collections.abc import Sequence

import numpy as np

from mibes.core.records import MAX_FOLLOWED_TAGS, Window
from mibes.learning.released_model import Model
from mibes.learning.scoring import softmax
from mibes.tasks.radio.tracks import LiveTracks, Track
from mibes.tasks.room import features
from mibes.tasks.room.decoding import Decoder

CLOSE_CALL = 0.35  # the runner-up is named when it has at least this share of the answer's probability


class RoomFollower:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._tracks = LiveTracks(model.plan.layout, features.look_back_s(model.plan.settings.spans_s))
        self._decoders: dict[int, Decoder] = {}

    def answers(self, windows: Sequence[Window]) -> dict[int, tuple[str, str | None]]:
        """The room and any runner-up of each of these windows' tags."""
        seconds = [(window.tag, past) for window in windows for past in self._tracks.add(window)]
        if len(self._decoders) > MAX_FOLLOWED_TAGS:
            self._decoders = {tag: decoder for tag, decoder in self._decoders.items() if tag in self._tracks}
        if seconds:
            self._decode(seconds)
        return {tag: self._answer(tag) for tag in {window.tag for window in windows} & self._decoders.keys()}

    def _decode(self, seconds: list[tuple[int, Track]]) -> None:
        settings = self.model.plan.settings
        pasts = np.stack([past for _, past in seconds], axis=1)
        logits = self.model.score(features.features(pasts, settings.spans_s))
        if not np.isfinite(logits).all():
            raise ValueError("the model's answers are not numbers")
        for (tag, _), probabilities in zip(seconds, softmax(logits), strict=True):
            if tag not in self._decoders:
                self._decoders[tag] = Decoder(
                    probabilities, smoothing=settings.smoothing, margin=settings.margin
                )
            self._decoders[tag].step(probabilities)

    def _answer(self, tag: int) -> tuple[str, str | None]:
        rooms = self.model.plan.layout.rooms
        belief = self._decoders[tag].belief.tolist()
        room = self._decoders[tag].room
        rival = max(range(len(rooms)), key=lambda other: -1 if other == room else belief[other])
        is_close = rival != room and belief[rival] >= CLOSE_CALL * belief[room]
        return rooms[room], rooms[rival] if is_close else None
