"""Watch the wrists in this zone. Clips are kept with or without a model, so that staff can label them."""

from collections.abc import Callable

from mibes.core import cells
from mibes.learning.released_model import Model
from mibes.messaging.payloads import Advisory
from mibes.site import Site
from mibes.tasks.fall.live import Clip, Streams, is_fall
from mibes.tasks.fall.motion import MotionMessage, as_samples
from mibes.zone_store.store import ZoneStore


class FallWatcher:
    subject = "motion"

    def __init__(
        self,
        site: Site,
        store: ZoneStore,
        tell: Callable[[str, bytes], None],
        advise: Callable[[Advisory], None],
    ) -> None:
        self._clips, self._advise, self._streams = store.clips, advise, Streams()
        self._model: Model | None = None

    def use(self, model: Model | None) -> None:
        self._model = model

    def take(self, more: list[str], payload: bytes, now_s: float) -> None:
        samples = as_samples(MotionMessage.model_validate_json(payload).samples)
        self._judge(self._streams.add(cells.tag(more[0], "tag"), samples, now_s))

    def tick(self, now_s: float) -> None:
        self._judge(self._streams.tick(now_s))

    def _judge(self, clips: list[Clip]) -> None:
        """All advisories go out before anything waits for the disk."""
        for clip in clips:
            if self._model and is_fall(clip, self._model):
                self._advise(Advisory(kind="fall", tag=clip.tag, time_ms=clip.time_ms))
        for clip in clips:
            self._clips.add(*clip)
