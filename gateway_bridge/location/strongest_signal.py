"""The strongest-signal rule, made steady enough to put on a screen."""

from dataclasses import dataclass

from mibes.core.layout import MAX_ANCHORS
from mibes.core.records import Window

SMOOTHING = 0.3
FORGET_MS = 5000
SEVEN_COLUMN_FORGET_MS = 20_000  # such rows name only the winner, and come every 2 s
UNNAMED_DB = 10.0  # how much weaker an anchor is taken to be when a row names another
CLOSE_DB = 4.0
# A change needs a lead of about four standard deviations of the smoothed difference, within these bounds.
MARGIN_PER_NOISE, LEAST_MARGIN_DB, MOST_MARGIN_DB = 2.9, 3.0, 13.0


@dataclass
class _Level:
    dbm: float
    heard_ms: int


class Nearest:
    def __init__(self) -> None:
        self.anchor: str | None = None
        self.runner_up: str | None = None
        self._levels: dict[str, _Level] = {}
        self._noise_db, self._samples = 2.0, 1  # the mean surprise of a reading

    def restart(self) -> None:
        self._levels.clear()

    def step(self, window: Window, heard: dict[str, float], *, settling: bool) -> None:
        """`heard` is the window's RSSI by anchor. While `settling`, any lead is enough."""
        forget_ms = FORGET_MS if window.readings else SEVEN_COLUMN_FORGET_MS
        levels = self._levels = {
            anchor: level
            for anchor, level in self._levels.items()
            if abs(window.time_ms - level.heard_ms) < forget_ms
        }
        for anchor, rssi_dbm in heard.items():
            if (level := levels.get(anchor)) is None:
                if len(levels) < MAX_ANCHORS:
                    levels[anchor] = _Level(rssi_dbm, window.time_ms)
                continue
            surprise_db = min(abs(rssi_dbm - level.dbm), 4 * self._noise_db + 1)  # a real move is not noise
            self._samples = min(self._samples + 1, 60)
            self._noise_db += (surprise_db - self._noise_db) / self._samples
            level.dbm += SMOOTHING * (rssi_dbm - level.dbm)
            level.heard_ms = window.time_ms
        if not window.readings:
            for anchor in levels.keys() - heard.keys():
                levels[anchor].dbm += SMOOTHING * min(
                    max(heard.values()) - UNNAMED_DB - levels[anchor].dbm, 0
                )

        ranked = sorted(levels, key=lambda anchor: -levels[anchor].dbm)
        margin_db = min(max(MARGIN_PER_NOISE * self._noise_db, LEAST_MARGIN_DB), MOST_MARGIN_DB)
        if (
            settling
            or self.anchor not in levels
            or levels[ranked[0]].dbm - levels[self.anchor].dbm > margin_db
        ):
            self.anchor = ranked[0]
        rival = next((anchor for anchor in ranked if anchor != self.anchor), None)
        close_db = CLOSE_DB * (2 if rival == self.runner_up else 1)
        self.runner_up = rival if rival and levels[self.anchor].dbm - levels[rival].dbm < close_db else None
