"""Decide which node gets each wearable's motion, so that one node has all of each impact."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field

from pydantic import ValidationError

from mibes.core.errors import Rejected, explain
from mibes.learning.live import Event, Passing, Router
from mibes.tasks.fall.aftermath import WATCHED_S
from mibes.tasks.fall.impacts import APART_S, BEFORE_S, IMPACT_G
from mibes.tasks.fall.motion import NARROW_WORDS, MotionMessage, Samples, as_samples, strength_g
from mibes.tasks.fall.quality import Quality

# This much is sent again to a node that has been away.
TRAIL_S = 30.0
TRAIL_MESSAGES = 1500
MAX_WEARABLES = 200
FORGET_S = 600.0
WHOLE_IMPACT_S = WATCHED_S + APART_S


@dataclass
class _Wrist:
    node: str
    since: str | None
    heard_s: float
    quality: Quality
    struck_s: float = 0.0  # the source time of its last strong sample
    # Its latest messages, each with the source time of its last sample
    trail: deque[tuple[float, bytes]] = field(default_factory=lambda: deque(maxlen=TRAIL_MESSAGES))

    @property
    def latest_s(self) -> float:
        return self.trail[-1][0] if self.trail else 0.0

    def keep_only(self, span_s: float) -> None:
        latest_s = self.latest_s
        while self.trail and abs(latest_s - self.trail[0][0]) > span_s:
            self.trail.popleft()


class MotionRouter(Router):
    def __init__(self) -> None:
        self._wrists: dict[int, _Wrist] = {}

    def route(self, tag: int, payload: bytes, node: str, since: Mapping[str, str], now_s: float) -> Passing:
        try:
            samples = as_samples(MotionMessage.model_validate_json(payload).samples)
        except ValidationError as error:
            raise Rejected("bad_motion", explain(error)[:200]) from None
        wrist = self._wrists.get(tag) or self._welcome(
            tag, _Wrist(node, since.get(node), now_s, Quality(now_s))
        )

        # A node keeps a tag until it has all of its last impact and what followed. The next needs only a lead-up.
        is_moving = node != wrist.node and abs(wrist.latest_s - wrist.struck_s) > WHOLE_IMPACT_S
        if is_moving:
            wrist.node = node
            wrist.keep_only(BEFORE_S)
        needs_trail = is_moving or wrist.since != since.get(wrist.node)
        wrist.since = since.get(wrist.node)
        wrist.heard_s = now_s
        wrist.trail.append((samples[-1, 0], payload))
        wrist.keep_only(TRAIL_S)

        payloads = [earlier for _, earlier in wrist.trail] if needs_trail else [payload]
        was_narrow = wrist.quality.is_narrow
        wrist.quality.add(samples, now_s)
        notice = (
            f"The wearable of tag {tag} {NARROW_WORDS}"
            if wrist.quality.is_narrow and not was_narrow
            else None
        )
        return Passing(wrist.node, payloads, _impact(wrist, samples), wrist.quality.flaw(now_s), notice)

    def _welcome(self, tag: int, wrist: _Wrist) -> _Wrist:
        self._wrists = {
            other: known for other, known in self._wrists.items() if wrist.heard_s - known.heard_s < FORGET_S
        }
        if len(self._wrists) >= MAX_WEARABLES:
            raise Rejected("motion_tags", f"more than {MAX_WEARABLES} wearables")
        self._wrists[tag] = wrist
        return wrist


def _impact(wrist: _Wrist, samples: Samples) -> Event | None:
    strengths = strength_g(samples)
    if strengths.max() < IMPACT_G:
        return None
    wrist.struck_s = samples[strengths >= IMPACT_G][-1, 0]
    return Event(round(samples[strengths.argmax(), 0] * 1000), float(strengths.max()))
