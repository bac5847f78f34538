"""Survey walks: someone carries a tag about and says which room they are in, and that becomes labels."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import Any

from gateway_bridge.engine import Engine
from gateway_bridge.now import Now
from mibes.core.errors import MibesError
from mibes.core.records import Label
from mibes.learning.splits import is_validation_group

HEARD_S = 10.0
ABANDONED_S = 600.0  # a stay that nobody ends is thrown away, as the surveyor has probably moved on


@dataclass
class _Walk:
    name: str
    touched_s: float
    room: str | None = None
    since_ms: int = 0


class Survey:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._walks: dict[int, _Walk] = {}

    def enter(self, tag: int, room: str | None, earlier_walks: int, now: Now) -> None:
        """End the present stay, and begin one in `room`. None pauses the walk."""
        followed = self._engine.locator.tags.get(tag)
        if room is not None and room not in self._engine.site.layout.rooms:
            raise MibesError("That room is not in the site file.")
        if followed is None or (room and now.monotonic_s - followed.heard_s > HEARD_S):
            raise MibesError(f"Tag {tag} cannot be heard just now.")
        self._forget_abandoned(now)
        walk = self._walks.get(tag) or _Walk(walk_name(earlier_walks, now), now.monotonic_s)
        # The tag's own time, so that labels fit its windows whatever this machine's clock says.
        if walk.room and followed.time_ms > walk.since_ms:
            stay = Label(tag, walk.since_ms, followed.time_ms, walk.room, walk.name, now.utc_ms)
            self._engine.answering.labels.append(stay)
        self._walks[tag] = _Walk(walk.name, now.monotonic_s, room, followed.time_ms)

    def finish(self, tag: int, now: Now) -> None:
        if tag in self._walks:
            self.enter(tag, None, 0, now)
            del self._walks[tag]

    def view(self, now: Now) -> dict[int, dict[str, Any]]:
        self._forget_abandoned(now)
        return {
            tag: {"room": w.room, "stay_s": round(now.monotonic_s - w.touched_s)}
            for tag, w in self._walks.items()
        }

    def _forget_abandoned(self, now: Now) -> None:
        self._walks = {
            tag: walk for tag, walk in self._walks.items() if now.monotonic_s - walk.touched_s < ABANDONED_S
        }


def walk_name(earlier_walks: int, now: Now) -> str:
    """Named so that the second walk, and every fifth after it, is one that the zones set aside for scoring."""
    names = (
        f"survey-{datetime.fromtimestamp(now.utc_s, UTC):%Y%m%d-%H%M%S}-{earlier_walks + 1}.{n}"
        for n in count()
    )
    return next(name for name in names if is_validation_group(name) == (earlier_walks % 5 == 1))
