"""The present moment, read once at the edge and passed in to whatever decides."""

import time
from typing import NamedTuple


class Now(NamedTuple):
    """Timers use `monotonic_s`, because the wall clock of a Pi can jump."""

    monotonic_s: float
    utc_s: float

    @classmethod
    def read(cls) -> "Now":
        return cls(time.monotonic(), time.time())

    @property
    def utc_ms(self) -> int:
        return round(self.utc_s * 1000)

    def monotonic_at(self, utc_ms: float) -> float:
        return self.monotonic_s + utc_ms / 1000 - self.utc_s
