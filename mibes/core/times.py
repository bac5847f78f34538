"""Tell Unix times from other numbers, and read ISO dates."""

from datetime import datetime

UNIX_FROM_S = 1e9  # 2001: anything earlier counts from a boot, or from the start of a walk
UNIX_UNTIL_S = 1e10
UNIX_UNITS = (1e3, 1e6, 1e9)  # milliseconds, microseconds and nanoseconds in a second
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


def unix_seconds(value: float) -> float | None:
    """Unix milliseconds, microseconds or nanoseconds as seconds; None if it is none of those."""
    for unit in UNIX_UNITS:
        if UNIX_FROM_S <= value / unit < UNIX_UNTIL_S:
            return value / unit
    return None


def iso_seconds(text: str) -> float | None:
    """ISO 8601 as Unix seconds. Without an offset it is this machine's local time."""
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        return None
