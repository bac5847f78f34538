"""Map a device's time stamps to UTC, once for each of its boots."""

import math

from gateway_bridge.now import Now
from mibes import cells
from mibes.errors import Rejected
from mibes.times import UNIX_UNTIL_S, iso_seconds, unix_seconds

WRAP_MS = 2**32  # `millis()` starts again after 49.7 days
REORDER_MS = 3000  # further back than this, the device has rebooted
LAG_MS = 60_000  # this far behind the bridge, it rebooted unseen
EARLY_MS = 500
DRIFT_PERIOD_MS = 600_000
MAX_DRIFT_MS = 1000  # more in one period is a fast or slow replay, not a crystal
RECENT_UNIX_S = 1.5e9


class SourceClock:
    """Unix and ISO stamps are kept. Time since boot is tied to the arrival of the boot's first line."""

    def __init__(self) -> None:
        self._last_stamp = -1.0  # negative until a stamp has shown itself to be time since boot
        self._offset_ms = 0.0  # from stamps to the bridge's monotonic time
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
        if (
            live and (early_ms := mapped_ms - now.monotonic_s * 1000) > EARLY_MS
        ):  # the first line was a stale one
            self._offset_ms, mapped_ms = self._offset_ms - early_ms, mapped_ms - early_ms
        return round(mapped_ms + self._epoch_ms)

    def _is_unix_seconds(self, stamp: float, now: Now) -> bool:
        """For a few days of each 49.7, `millis()` looks like a Unix time. It runs 1,000 times as fast."""
        if not RECENT_UNIX_S <= stamp <= max(now.utc_s, RECENT_UNIX_S) + 86400:
            return False
        if 0 <= self._last_stamp <= stamp + REORDER_MS and stamp - self._last_stamp < 86_400_000:
            return False
        earlier, self._doubted = self._doubted, (stamp, now.monotonic_s)
        if earlier is None or now.monotonic_s - earlier[1] < 0.05:
            return True
        return not 500 < (stamp - earlier[0]) / (now.monotonic_s - earlier[1]) < 2000

    def _to_monotonic_ms(self, stamp: float, now_ms: float) -> float:
        step = (stamp - self._last_stamp + WRAP_MS / 2) % WRAP_MS - WRAP_MS / 2
        last_ms = self._last_stamp + self._offset_ms
        wrapped = abs(stamp - self._last_stamp) > WRAP_MS / 2
        mapped = last_ms + step
        rebooted = step < -REORDER_MS or now_ms - mapped > LAG_MS or (wrapped and abs(step) > LAG_MS)
        if self._last_stamp < 0 or rebooted:
            # Never into the previous boot's time, which a fast replay has pushed into the future.
            mapped = now_ms if self._last_stamp < 0 else max(now_ms, last_ms + 1000)
            self._period_start, self._least_delay_ms = mapped, math.inf
        elif step < 0:
            return mapped

        # The least delayed line of a period shows how far the device's crystal has drifted.
        self._least_delay_ms = min(self._least_delay_ms, now_ms - mapped)
        if mapped - self._period_start >= DRIFT_PERIOD_MS:
            if abs(self._least_delay_ms) <= MAX_DRIFT_MS:
                mapped += self._least_delay_ms
            self._period_start, self._least_delay_ms = mapped, math.inf
        self._last_stamp, self._offset_ms = stamp, mapped - stamp
        return mapped
