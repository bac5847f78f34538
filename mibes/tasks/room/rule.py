"""The strongest-signal rule, made steady enough to put on a screen. The bridge runs it, and reports score it."""

from collections.abc import Mapping
from dataclasses import dataclass

from mibes.core.layout import MAX_ANCHORS

SMOOTHING = 0.3
FORGET_MS = 5000
SEVEN_COLUMN_FORGET_MS = 20_000  # such rows name only the winner, and come every 2 s
UNNAMED_DB = 10.0  # how much weaker an anchor is taken to be when a row names another
CLOSE_DB = 4.0
# A change needs a lead of about four standard deviations of the smoothed difference, within these bounds.
MARGIN_PER_NOISE = 2.9
LEAST_MARGIN_DB = 3.0
MOST_MARGIN_DB = 13.0
NOISE_MEMORY = 60  # readings


@dataclass
class _Level:
    dbm: float
    heard_ms: int


class StrongestSignal:
    """Follows one tag. Through silence it keeps its answer."""

    def __init__(self) -> None:
        self.anchor: str | None = None
        self.runner_up: str | None = None
        self._levels: dict[str, _Level] = {}
        self._noise_db = 2.0  # how far a reading usually is from its anchor's smoothed level
        self._noise_readings = 1

    def restart(self) -> None:
        self._levels.clear()

    def step(
        self, time_ms: int, heard: Mapping[str, float], *, only_winner: bool = False, settling: bool = False
    ) -> None:
        """`heard` is one window's RSSI by anchor. While `settling`, as just after a press, any lead is enough."""
        forget_ms = SEVEN_COLUMN_FORGET_MS if only_winner else FORGET_MS
        self._levels = {
            anchor: level
            for anchor, level in self._levels.items()
            if abs(time_ms - level.heard_ms) < forget_ms
        }
        for anchor in sorted(
            heard, key=str.casefold
        ):  # so that the order of a row's readings changes nothing
            self._hear(anchor, heard[anchor], time_ms)
        if only_winner:
            ceiling_dbm = max(heard.values()) - UNNAMED_DB
            for anchor in self._levels.keys() - heard.keys():
                self._levels[anchor].dbm += SMOOTHING * min(ceiling_dbm - self._levels[anchor].dbm, 0)
        self._choose(settling=settling)

    def _hear(self, anchor: str, rssi_dbm: float, time_ms: int) -> None:
        level = self._levels.get(anchor)
        if level is None:
            if len(self._levels) < MAX_ANCHORS:
                self._levels[anchor] = _Level(rssi_dbm, time_ms)
            return
        surprise_db = min(abs(rssi_dbm - level.dbm), 4 * self._noise_db + 1)  # a real move is not noise
        self._noise_readings = min(self._noise_readings + 1, NOISE_MEMORY)
        self._noise_db += (surprise_db - self._noise_db) / self._noise_readings
        level.dbm += SMOOTHING * (rssi_dbm - level.dbm)
        level.heard_ms = time_ms

    def _choose(self, *, settling: bool) -> None:
        levels = self._levels
        ranked = sorted(levels, key=lambda anchor: -levels[anchor].dbm)
        margin_db = min(max(MARGIN_PER_NOISE * self._noise_db, LEAST_MARGIN_DB), MOST_MARGIN_DB)
        if (
            settling
            or self.anchor not in levels
            or levels[ranked[0]].dbm - levels[self.anchor].dbm > margin_db
        ):
            self.anchor = ranked[0]
        rival = next((anchor for anchor in ranked if anchor != self.anchor), None)
        close_db = 2 * CLOSE_DB if rival == self.runner_up else CLOSE_DB
        is_close = rival is not None and levels[self.anchor].dbm - levels[rival].dbm < close_db
        self.runner_up = rival if is_close else None
