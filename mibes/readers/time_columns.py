"""Read a saved file's time column.

The whole column decides its unit, whether days or months come first, and which pass of the hour is meant on the
night when the clocks go back. What it leaves open stops the command.
"""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple

import numpy as np
from dateutil import parser
from numpy.typing import NDArray

from mibes.core import cells
from mibes.core.errors import Rejected
from mibes.core.times import UNIX_FROM_S, UNIX_UNITS, UNIX_UNTIL_S
from mibes.readers.tables import Coded, Table

Seconds = NDArray[np.float64]

YEAR_FIRST = re.compile(r"\d{4}\D")
LEADING_NUMBER = re.compile(r"(\d\d?)[./-]\d")
# dateutil reads `GMT+0100` as POSIX does, with its sign reversed. JavaScript adds the zone's name in brackets.
NAME_BEFORE_OFFSET = re.compile(r"(?:GMT|UTC)\s*(?=[+-]\d)")
NAME_AFTER_OFFSET = re.compile(r"(?<=[+-]\d{4}) \(.*\)$")
SPREADSHEET_DAYS = (36_526, 73_051)  # the years 2000 to 2099
CLOCK_STEP_S = 600  # a step back of this much is the clocks changing, and not rows a little out of order
ADD_OFFSET = "Write it with its offset, such as 2026-01-31 14:05:00+01:00."


class _NamedZone(Exception):
    """An abbreviation such as CET or IST, which does not say what the offset is."""


class _Date(NamedTuple):
    month_first: datetime
    day_first: datetime


def read_times(table: Table, column: str, *, plain_unit_s: float = 1.0) -> Seconds:
    """Each cell in seconds, or NaN if it is not a time.

    Numbers too small to be Unix times are in the heading's unit, or else in units of `plain_unit_s`.
    """
    unit_s = table.units[column].factor if column in table.units else plain_unit_s
    if table.cells[column].dtype != object:
        _refuse_day_numbers(table, column, unit_s)
        return _from_numbers(table.cells[column], unit_s)
    texts = table.texts(column)
    numbers = np.array([_number(text) for text in texts.values])
    others = np.flatnonzero(np.isnan(numbers)).tolist()
    from_numbers = _from_numbers(numbers[texts.codes], unit_s)
    return np.where(np.isnan(from_numbers), _from_dates(table, column, texts, others), from_numbers)


def require_times(table: Table, column: str) -> Seconds:
    times = read_times(table, column)
    if (is_bad := np.isnan(times)).any():
        row = int(is_bad.argmax())
        raise table.fail(row, not_a_time(table, column, row))
    return times


def not_a_time(table: Table, column: str, row: int) -> Rejected:
    cell = table.cells[column][row]
    text = cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.15g}"
    return Rejected(f"bad_{column}", f"{column} {cells.quoted(text)} is not a time")


def _number(text: str) -> float:
    try:
        return cells.number(text, "time")
    except Rejected:
        return np.nan


def _refuse_day_numbers(table: Table, column: str, unit_s: float) -> None:
    """A spreadsheet keeps a date as days since 1900, and may save it so. As seconds, its rows would have no gaps."""
    values = table.cells[column]
    if len(values) and ((values > SPREADSHEET_DAYS[0]) & (values < SPREADSHEET_DAYS[1])).all():
        steps_s = unit_s * np.diff(np.unique(values))
        if len(steps_s) and np.median(steps_s) < 2e-4:
            raise table.fail(
                0, f"{column} {values[0]:.5f} looks like a spreadsheet's day number. Format it as a date."
            )


def _from_numbers(values: NDArray[np.float64], unit_s: float) -> Seconds:
    if unit_s not in (1, 1e-3):
        return np.where(values >= 0, values * unit_s, np.nan)
    is_plain = values < (UNIX_UNTIL_S if unit_s < 1 and _is_uptime(values) else UNIX_FROM_S)
    seconds = np.where(is_plain, values * unit_s, values)
    seconds[(values < 0) | (values >= UNIX_UNTIL_S)] = np.nan
    if (values >= UNIX_UNTIL_S).any():
        for unit in UNIX_UNITS:
            is_in_unit = (values >= UNIX_FROM_S * unit) & (values < UNIX_UNTIL_S * unit)
            seconds[is_in_unit] = values[is_in_unit] / unit
    return seconds


def _is_uptime(values: NDArray[np.float64]) -> bool:
    """After 11.6 days, `millis()` is as large as a Unix time in seconds. Only its pace tells them apart."""
    known = values[~np.isnan(values)]
    steps = np.diff(known)
    steps = steps[steps > 0]
    return bool(len(steps)) and bool(np.median(known) < UNIX_FROM_S or 200 <= np.median(steps) <= 2500)


def _from_dates(table: Table, column: str, texts: Coded[str], codes: list[int]) -> Seconds:
    """`codes` are those of the texts that may be dates."""

    def refusal(code: int, cause: str) -> Exception:
        text = texts.values[code]
        return table.fail(texts.first_row_of(text), f"{column} {text!r} {cause}")

    dates: dict[int, _Date] = {}
    for code in codes:
        try:
            if date := _date(texts.values[code]):
                dates[code] = date
        except _NamedZone:
            raise refusal(code, f"names a time zone that may mean several things. {ADD_OFFSET}") from None

    leads = (
        LEADING_NUMBER.match(texts.values[code]) for code, date in dates.items() if date.month_first.day > 12
    )
    days_come_first = {int(lead[1]) > 12 for lead in leads if lead}
    is_utc = column in table.header and table.header[column].unit == "UTC"
    # A local time has two readings where the clocks change: see PEP 495.
    readings = np.full((2, len(texts.values)), np.nan)
    for code, (month_first, day_first) in dates.items():
        if month_first != day_first and len(days_come_first) != 1:
            raise refusal(code, "could be day or month first. Write it as 2026-01-31 14:05:00.")
        moment = day_first if True in days_come_first else month_first
        if is_utc and moment.tzinfo is None:
            moment = moment.replace(tzinfo=UTC)
        readings[:, code] = moment.timestamp(), moment.replace(fold=1).timestamp()
        if readings[0, code] > readings[1, code]:
            raise refusal(code, f"is in the hour that this machine's clocks skip. {ADD_OFFSET}")

    first_pass, second_pass = readings[:, texts.codes]
    settled = _in_order(first_pass, second_pass)
    if settled is None:
        code = texts.codes[np.argmax(first_pass < second_pass)]
        raise refusal(
            code, f"came twice on that night, and the rows' order does not say which is meant. {ADD_OFFSET}"
        )
    return settled


def _in_order(first_pass: Seconds, second_pass: Seconds) -> Seconds | None:
    """In rows that are in time order, the clock steps back once in the hour that comes twice."""
    doubled = np.flatnonzero(first_pass < second_pass)
    if not len(doubled):
        return first_pass
    times = first_pass.copy()
    for night in np.split(doubled, np.flatnonzero(np.abs(np.diff(first_pass[doubled])) > 86_400) + 1):
        steps_back = np.flatnonzero(np.diff(first_pass[night]) < -CLOCK_STEP_S)
        if len(steps_back) != 1:
            return None
        later = night[steps_back[0] + 1 :]
        times[later] = second_pass[later]
        if (np.diff(times[max(night[0] - 1, 0) : night[-1] + 2]) < -CLOCK_STEP_S).any():
            return None
    return times


def _date(text: str) -> _Date | None:
    try:
        moment = datetime.fromisoformat(text)
        return _Date(moment, moment) if 1970 < moment.year < 3000 else None
    except ValueError:
        text = NAME_AFTER_OFFSET.sub("", NAME_BEFORE_OFFSET.sub(" ", text))
    month_first = _spelled(text, day_first=False) if len(text) < 48 else None
    if month_first is None:
        return None
    day_first = None if YEAR_FIRST.match(text) else _spelled(text, day_first=True)
    return _Date(month_first, day_first or month_first)


def _spelled(text: str, *, day_first: bool) -> datetime | None:
    """A date in any spelling. Parsing with two defaults shows whether a part was missing."""
    try:
        one = parser.parse(text, dayfirst=day_first, default=datetime(2001, 1, 1), tzinfos=_zone)
        other = parser.parse(text, dayfirst=day_first, default=datetime(2002, 3, 3), tzinfos=_zone)
    except (ValueError, OverflowError, ArithmeticError):
        return None
    return one if one == other and 2000 < one.year < 3000 else None


def _zone(name: str | None, offset_s: int | None) -> tzinfo | None:
    if offset_s is not None and name in (None, "UTC", "GMT", "Z"):
        return timezone(timedelta(seconds=offset_s))
    if name:
        raise _NamedZone
    return None
