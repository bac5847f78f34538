"""Survey walks: someone carries a tag about and says which room they are in, and that becomes labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import count
from typing import Any

from gateway_bridge.engine import Engine
from gateway_bridge.now import Now
from mibes.core.errors import MibesError
from mibes.core.records import Label, Window
from mibes.learning.splits import is_validation_group

PREFIX = "survey-"
HEARD_S = 10.0
GAP_MS = 5000  # a longer silence is left out of a stay
ABANDONED_S = 600.0  # a stay that nobody ends is thrown away, as the surveyor has probably moved on


@dataclass
class _Walk:
    name: str
    by: str
    is_check: bool  # it is set aside for scoring
    touched_s: float
    room: str | None = None
    heard_ms: list[tuple[int, int]] = field(
        default_factory=list
    )  # stretches of the tag's own time, in this stay


class Survey:
    """It runs on the main loop."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._walks: dict[int, _Walk] = {}  # by tag

    def enter(
        self, tag: int, room: str | None, by: str, wants_check: Callable[[list[bool]], bool], now: Now
    ) -> None:
        """End the present stay, and begin one in `room`. None pauses the walk.

        For a new walk, `wants_check` is told which of those under way are check walks, and says if this one should be.
        """
        followed = self._engine.locator.tags.get(tag)
        if room is not None and room not in self._engine.site.layout.rooms:
            raise MibesError("That room is not in the site file.")
        if followed is None or (room and now.monotonic_s - followed.heard_s > HEARD_S):
            raise MibesError(f"Tag {tag} cannot be heard just now.")
        self.tick(now)
        walk = self._walks.get(tag)
        if walk is None:
            is_check = wants_check([other.is_check for other in self._walks.values()])
            walk = self._walks[tag] = _Walk(
                walk_name(tag, now, is_check=is_check), by, is_check, now.monotonic_s
            )
        self._save_stay(tag, walk, now)
        walk.by = by
        walk.room = room
        walk.touched_s = now.monotonic_s
        walk.heard_ms = [(followed.time_ms, followed.time_ms)] if room else []

    def finish(self, tag: int, now: Now) -> None:
        self.tick(now)
        if walk := self._walks.pop(tag, None):
            self._save_stay(tag, walk, now)

    def discard_stay(self, tag: int) -> None:
        """After a wrong tap."""
        if walk := self._walks.get(tag):
            walk.room = None
            walk.heard_ms = []

    def hear(self, windows: Iterable[Window]) -> None:
        for window in windows if self._walks else ():
            walk = self._walks.get(window.tag)
            if walk and walk.heard_ms and window.time_ms > walk.heard_ms[-1][1]:
                start_ms, end_ms = walk.heard_ms[-1]
                if window.time_ms - end_ms <= GAP_MS:
                    walk.heard_ms[-1] = start_ms, window.time_ms
                else:
                    walk.heard_ms.append((window.time_ms, window.time_ms))

    def tick(self, now: Now) -> None:
        self._walks = {
            tag: walk for tag, walk in self._walks.items() if now.monotonic_s - walk.touched_s < ABANDONED_S
        }

    def view(self, now: Now) -> dict[int, dict[str, Any]]:
        tags = self._engine.locator.tags
        return {
            tag: {
                "by": walk.by,
                "is_check": walk.is_check,
                "room": walk.room,
                "heard_s": sum(end_ms - start_ms for start_ms, end_ms in walk.heard_ms) // 1000,
                "is_heard": tag in tags and now.monotonic_s - tags[tag].heard_s < GAP_MS / 1000,
            }
            for tag, walk in self._walks.items()
        }

    def _save_stay(self, tag: int, walk: _Walk, now: Now) -> None:
        """Its labels share the time at which they were entered, which is how the stay is known afterwards."""
        for start_ms, end_ms in walk.heard_ms:
            if walk.room and end_ms > start_ms:
                self._engine.answering.labels.append(
                    Label(tag, start_ms, end_ms, walk.room, walk.name, now.utc_ms)
                )


def walk_name(tag: int, now: Now, *, is_check: bool) -> str:
    """The zones tell from a walk's name whether it is set aside for scoring."""
    names = (
        f"{PREFIX}{datetime.fromtimestamp(now.utc_s, UTC):%Y%m%d-%H%M%S}-{tag}.{number}" for number in count()
    )
    return next(name for name in names if is_validation_group(name) == is_check)
