"""Map a device's time stamps to UTC, once for each of its boots."""

import math
from typing import NamedTuple

from gateway_bridge.now import Now
from mibes.core import cells
from mibes.core.errors import Rejected
from mibes.core.times import UNIX_UNTIL_S, iso_seconds, unix_seconds

WRAP_MS = 2**32  # `millis()` starts again after 49.7 days
REORDER_MS = 3000  # further back than this, the device has rebooted
LAG_MS = 60_000  # this far behind the bridge, it rebooted unseen
EARLY_MS = 500
DRIFT_PERIOD_MS = 600_000
MAX_DRIFT_MS = 1000  # more in one period is a fast or slow replay, not a crystal
RECENT_UNIX_S = 1.5e9


class _Mark(NamedTuple):
    """A stamp, with what was added to it to give the bridge's monotonic time."""

    stamp: float
    offset_ms: float

    def step_to(self, stamp: float) -> float:
        return (stamp - self.stamp + WRAP_MS / 2) % WRAP_MS - WRAP_MS / 2


class SourceClock:
    """Unix and ISO stamps are kept. Time since boot is tied to the arrival of the boot's first line."""

    def __init__(self) -> None:
        self._last: _Mark | None = None  # None until a stamp has shown itself to be time since boot
        self._before_last: _Mark | None = None
        self._epoch_ms = math.nan  # from monotonic time to UTC
        self._period_start = 0.0
        self._least_delay_ms = math.inf
        self._doubted: tuple[float, float] | None = None

    def to_utc_ms(self, text: str, now: Now) -> int:
        try:
            stamp = cells.number(text, "timestamp")
        except Rejected:
            if (iso := iso_seconds(text)) is None:
                raise
            return round(iso * 1000)
        if unix := unix_seconds(stamp):
            return round(unix * 1000)
        if not 0 <= stamp < UNIX_UNTIL_S:
            raise Rejected("bad_timestamp", f"timestamp {cells.quoted(text)} is not a time")
        if self._is_unix_seconds(stamp, now):
            return round(stamp * 1000)
        return self.uptime_to_utc_ms(stamp, now, live=False)

    def uptime_to_utc_ms(self, stamp: float, now: Now, *, live: bool) -> int:
        """A `live` line is known not to be a replay, so its time cannot lie in the future."""
        epoch_ms = (now.utc_s - now.monotonic_s) * 1000
        if not abs(epoch_ms - self._epoch_ms) < 2000:  # the first line, or this machine's clock was set
            self._epoch_ms = epoch_ms
        mapped_ms = self._to_monotonic_ms(stamp, now.monotonic_s * 1000)
        early_ms = mapped_ms - now.monotonic_s * 1000
        if live and early_ms > EARLY_MS and self._last:  # the first line was a stale one
            self._last = self._last._replace(offset_ms=self._last.offset_ms - early_ms)
            mapped_ms -= early_ms
        return round(mapped_ms + self._epoch_ms)

    def _is_unix_seconds(self, stamp: float, now: Now) -> bool:
        """For a few days of each 49.7, `millis()` looks like a Unix time. It runs 1,000 times as fast."""
        if not RECENT_UNIX_S <= stamp <= max(now.utc_s, RECENT_UNIX_S) + 86400:
            return False
        if self._last and -REORDER_MS <= stamp - self._last.stamp < 86_400_000:
            return False
        earlier, self._doubted = self._doubted, (stamp, now.monotonic_s)
        if earlier is None or now.monotonic_s - earlier[1] < 0.05:
            return True
        return not 500 < (stamp - earlier[0]) / (now.monotonic_s - earlier[1]) < 2000

    def _to_monotonic_ms(self, stamp: float, now_ms: float) -> float:
        if self._last_was_garbled(stamp):
            self._last = self._before_last
        last = self._last
        if last is None:
            return self._begin_boot(stamp, now_ms)

        step_ms = last.step_to(stamp)
        last_ms = last.stamp + last.offset_ms
        mapped_ms = last_ms + step_ms
        has_wrapped = abs(stamp - last.stamp) > WRAP_MS / 2
        if step_ms < -REORDER_MS or now_ms - mapped_ms > LAG_MS or (has_wrapped and abs(step_ms) > LAG_MS):
            # Never into the previous boot's time, which a fast replay has pushed into the future.
            return self._begin_boot(stamp, max(now_ms, last_ms + 1000))
        if step_ms < 0:
            return mapped_ms

        # The least delayed line of a period shows how far the device's crystal has drifted.
        self._least_delay_ms = min(self._least_delay_ms, now_ms - mapped_ms)
        if mapped_ms - self._period_start >= DRIFT_PERIOD_MS:
            if abs(self._least_delay_ms) <= MAX_DRIFT_MS:
                mapped_ms += self._least_delay_ms
            self._period_start = mapped_ms
            self._least_delay_ms = math.inf
        self._mark(stamp, mapped_ms)
        return mapped_ms

    def _last_was_garbled(self, stamp: float) -> bool:
        """It was if this stamp follows on from the one before it, and the last does not lie between the two."""
        if self._last is None or self._before_last is None:
            return False
        step_ms = self._before_last.step_to(stamp)
        step_to_last_ms = self._before_last.step_to(self._last.stamp)
        follows_on = step_ms >= -REORDER_MS and (step_ms <= LAG_MS or step_ms < step_to_last_ms)
        return follows_on and not -REORDER_MS <= step_to_last_ms <= step_ms + REORDER_MS

    def _begin_boot(self, stamp: float, mapped_ms: float) -> float:
        self._period_start = mapped_ms
        self._least_delay_ms = math.inf
        self._mark(stamp, mapped_ms)
        return mapped_ms

    def _mark(self, stamp: float, mapped_ms: float) -> None:
        self._before_last = self._last
        self._last = _Mark(stamp, mapped_ms - stamp)
