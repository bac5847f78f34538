"""Which node gets which window: its own, and enough of the past to compute their features."""

from collections import deque
from collections.abc import Iterator

from mibes.core.records import Window

CONTEXT_MS = 32_000  # the longest look back of any task
MAX_TRAIL = 256  # a tag gives one window a second; more comes only from a faulty sender


class ContextRouter:
    def __init__(self) -> None:
        self._trails: dict[int, deque[tuple[Window, set[str]]]] = {}

    def route(self, window: Window, node: str) -> Iterator[tuple[Window, bool]]:
        """What `node`, the window's owner, must now be sent, and whether each is its own."""
        trail = self._trails.setdefault(window.tag, deque(maxlen=MAX_TRAIL))
        while trail and not 0 <= window.time_ms - trail[0][0].time_ms <= CONTEXT_MS:
            trail.popleft()
        if trail and node not in trail[-1][1]:
            for earlier, holders in trail:
                if node not in holders:
                    holders.add(node)
                    yield earlier, False
        if window.readings:  # a seven-column row is of no use as context
            trail.append((window, {node}))
        yield window, True
