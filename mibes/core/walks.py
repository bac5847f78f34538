"""A recording in memory: a layout, and walks through it."""

from dataclasses import dataclass, field

from mibes.core.layout import Layout
from mibes.core.records import WINDOW_MS, Label, Window

WALK_GAP_MS = 120_000  # longer than any feature looks back


@dataclass
class Walk:
    """One tag's windows and labels, on the walk's own clock."""

    name: str
    windows: list[Window]
    labels: list[Label] = field(default_factory=list)

    def shifted(self, by_ms: int) -> "Walk":
        return Walk(
            self.name,
            [window._replace(time_ms=window.time_ms + by_ms) for window in self.windows],
            [
                label._replace(start_ms=label.start_ms + by_ms, end_ms=label.end_ms + by_ms)
                for label in self.labels
            ],
        )


@dataclass(frozen=True)
class Recording:
    layout: Layout
    walks: list[Walk]
    simulated: bool

    def timeline(self, start_ms: int) -> list[Walk]:
        """The walks laid end to end from `start_ms`, as replay and the import of labels both place them."""
        placed, cursor_ms = [], start_ms - start_ms % WINDOW_MS
        for walk in self.walks:
            placed.append(walk.shifted(cursor_ms + WINDOW_MS - walk.windows[0].time_ms))
            cursor_ms = placed[-1].windows[-1].time_ms + WALK_GAP_MS
        return placed
