"""Periodic work in a loop, on the monotonic clock."""

import time


class Every:
    def __init__(self, period_s: float, *, at_once: bool = True) -> None:
        self._period_s = period_s
        self._due_s = time.monotonic() + (0 if at_once else period_s)

    def due(self) -> bool:
        if (now_s := time.monotonic()) < self._due_s:
            return False
        self._due_s = now_s + self._period_s
        return True
