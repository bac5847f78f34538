"""Follow many tags with a released model, through the features and the decoder that `predict` uses."""

from collections.abc import Collection, Sequence

import numpy as np

from mibes.core.records import MAX_FOLLOWED_TAGS, Window
from mibes.learning.release.released_model import Model
from mibes.learning.scoring import softmax
from mibes.tasks.radio.tracks import LiveTracks, Second
from mibes.tasks.room import features
from mibes.tasks.room.decoding import Decoder, Decoders
from mibes.tasks.room.settings import spans_of


class RoomFollower:
    def __init__(self, model: Model, rooms: Collection[str] | None = None) -> None:
        """If `rooms` are given, the model's other rooms are never the answer."""
        plan = model.plan
        self.model = model
        self._tracks = LiveTracks(plan.layout, features.look_back_s(spans_of(plan)))
        self._maker = Decoders(plan)
        self._decoders: dict[int, Decoder] = {}
        self._is_gone = np.array([rooms is not None and room not in rooms for room in plan.layout.rooms])

    def answers(self, windows: Sequence[Window]) -> dict[int, tuple[str, str | None]]:
        """The room and any runner-up of each of these windows' tags."""
        seconds = [(window.tag, second) for window in windows for second in self._tracks.add(window)]
        if len(self._decoders) > MAX_FOLLOWED_TAGS:
            self._decoders = {tag: decoder for tag, decoder in self._decoders.items() if tag in self._tracks}
        if seconds:
            self._decode(seconds)
        return {tag: self._answer(tag) for tag in {window.tag for window in windows} & self._decoders.keys()}

    def _decode(self, seconds: list[tuple[int, Second]]) -> None:
        pasts = np.stack([second.past for _, second in seconds], axis=1)
        logits = self.model.score(features.inputs(pasts, self.model.plan))
        if not np.isfinite(logits).all():
            raise ValueError("the model's answers are not numbers")
        logits[:, self._is_gone] = -np.inf
        for (tag, second), probabilities in zip(seconds, softmax(logits), strict=True):
            if tag not in self._decoders:
                self._decoders[tag] = self._maker.new()
            self._decoders[tag].step(probabilities, second.after_s)

    def _answer(self, tag: int) -> tuple[str, str | None]:
        rooms = self.model.plan.layout.rooms
        decoder = self._decoders[tag]
        rival = decoder.runner_up
        return rooms[decoder.room], None if rival is None else rooms[rival]
