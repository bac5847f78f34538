"""Read a saved file's time column. The whole column decides the unit, and if days or months come first."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from itertools import pairwise
from statistics import median

from dateutil import parser

from mibes.core import cells
from mibes.core.errors import Rejected
from mibes.readers.tables import Table

UNIX_FROM_S = 1e9  # 2001: anything earlier counts from a boot, or from the start of a walk
UNIX_UNTIL_S = 1e10
ROUNDED = re.compile(r"\d(\.\d{0,7})?e\+?(09|1\d)", re.IGNORECASE)
YEAR_FIRST = re.compile(r"\d{4}\D")


def unix_seconds(value: float) -> float | None:
    """Unix milliseconds, microseconds or nanoseconds as seconds; None if it is none of those."""
    return next(
        (value / unit for unit in (1e3, 1e6, 1e9) if UNIX_FROM_S <= value / unit < UNIX_UNTIL_S), None
    )


def iso_seconds(text: str) -> float | None:
    """ISO 8601 as Unix seconds. Without an offset it is this machine's local time."""
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError, OSError):
        return None


def read_times(table: Table, column: str, *, plain_unit_s: float = 1.0) -> list[float | Rejected]:
    """Each cell in seconds, or why it is not a time.

    Small numbers are in units of `plain_unit_s`, unless the heading ends in `ms`.
    """
    texts = table.cells[column]
    numbers: dict[int, float] = {}
    for row, text in enumerate(texts):
        with suppress(Rejected):
            numbers[row] = cells.number(text, column)
    if table.headings.get(column, "").endswith("ms"):
        plain_unit_s = 1e-3
    # After 11.6 days, `millis()` is as large as a Unix time in seconds. Only its pace tells them apart.
    steps = [later - earlier for earlier, later in pairwise(numbers.values()) if later > earlier]
    uptime = (
        plain_unit_s < 1
        and bool(steps)
        and (median(numbers.values()) < UNIX_FROM_S or 200 <= median(steps) <= 2500)
    )
    dates = _dates(table, column, [row for row in range(len(texts)) if row not in numbers])

    def seconds(row: int, text: str) -> float | Rejected:
        if ROUNDED.fullmatch(text):
            raise table.fail(row, f"{column} {text!r} was rounded by a spreadsheet. Format it as a number.")
        if row in dates:
            return dates[row]
        value = numbers.get(row)
        if value is not None and (unix := unix_seconds(value)):
            return unix
        if value is None or not 0 <= value < UNIX_UNTIL_S:
            return Rejected(f"bad_{column}", f"{column} {cells.quoted(text)} is not a time")
        return value * plain_unit_s if uptime or value < UNIX_FROM_S else value

    return [seconds(row, text) for row, text in enumerate(texts)]


def require_times(table: Table, column: str) -> list[float]:
    times = []
    for row, time in enumerate(read_times(table, column)):
        if isinstance(time, Rejected):
            raise table.fail(row, time)
        times.append(time)
    return times


def _dates(table: Table, column: str, rows: list[int]) -> dict[int, float]:
    found: dict[int, float] = {}
    either_way: dict[int, tuple[float, float]] = {}
    orders: set[bool] = set()
    for row in rows:
        text = table.cells[column][row]
        if (iso := iso_seconds(text)) is not None:
            found[row] = iso
        elif len(text) < 48 and (month_first := _spelled(text, day_first=False)):
            day_first = month_first if YEAR_FIRST.match(text) else _spelled(text, day_first=True)
            if day_first and day_first != month_first:
                either_way[row] = (month_first.timestamp(), day_first.timestamp())
                continue
            found[row] = month_first.timestamp()
            if month_first.day > 12 and (lead := re.match(r"(\d\d?)[./-]\d", text)):
                orders.add(int(lead[1]) > 12)
    if either_way and len(orders) != 1:
        row = min(either_way)
        text = table.cells[column][row]
        raise table.fail(
            row, f"{column} {text!r} could be day or month first. Write it as 2026-01-31 14:05:00."
        )
    return found | {row: both[True in orders] for row, both in either_way.items()}


def _spelled(text: str, *, day_first: bool) -> datetime | None:
    """A date in any spelling. Parsing with two defaults shows whether a part was missing."""
    try:
        one, other = (
            parser.parse(text, dayfirst=day_first, default=default)
            for default in (datetime(2001, 1, 1), datetime(2002, 3, 3))
        )
        return one if one == other and one.astimezone(UTC).year > 2000 else None
    except (ValueError, OverflowError, OSError, ArithmeticError):
        return None
