"""Periodic work in a loop, on the monotonic clock."""

import time

QUIET_S = 1.5  # longer than the pause between two seconds of live rows
EARLY_WRITES = 20
KEPT_FOR_QUIET = 12  # of those
FIRST_WRITES_S = 2.0


class Patience:
    """For polling. The pause is a tenth of the time since anything happened, so a quick answer is seen quickly."""

    SHORTEST_S = 0.05

    def __init__(self, longest_s: float) -> None:
        self._longest_s = longest_s
        self.reset()

    def reset(self) -> None:
        self._since_s = time.monotonic()

    @property
    def pause_s(self) -> float:
        return min(max((time.monotonic() - self._since_s) / 10, self.SHORTEST_S), self._longest_s)


class Every:
    def __init__(self, period_s: float, *, first_after_s: float = 0.0) -> None:
        self._period_s = period_s
        self._due_s = time.monotonic() + first_after_s

    def due(self) -> bool:
        now_s = time.monotonic()
        if now_s < self._due_s:
            return False
        self._due_s = now_s + self._period_s
        return True


class WritePacer:
    """Says when routine changes should be written, so that an SD card is written to once a period.

    Changes are written early when they begin to come, and when they stop, as at the end of a replay. Those early
    writes have an allowance that grows by one each period, so no stream can raise the rate for long.
    """

    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self._allowance = float(EARLY_WRITES)
        self._written_s: float | None = None
        self._first_change_s: float | None = None
        self._last_change_s = 0.0

    def changed(self, now_s: float) -> None:
        self._last_change_s = now_s
        if self._first_change_s is None:
            self._first_change_s = now_s

    def is_due(self, now_s: float) -> bool:
        if self._first_change_s is None:
            return False
        if now_s - self._first_change_s >= self._period_s:
            return True
        allowance = self._allowance_at(now_s)
        if now_s - self._first_change_s >= FIRST_WRITES_S and allowance >= KEPT_FOR_QUIET + 1:
            return True
        is_quiet = now_s - self._last_change_s >= QUIET_S
        return is_quiet and allowance >= 1

    def written(self, now_s: float) -> None:
        self._allowance = max(self._allowance_at(now_s) - 1, 0)
        self._written_s = now_s
        self._first_change_s = None

    def _allowance_at(self, now_s: float) -> float:
        if self._written_s is None:
            return self._allowance
        earned = (now_s - self._written_s) / self._period_s
        return min(self._allowance + earned, EARLY_WRITES)
