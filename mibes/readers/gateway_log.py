"""A saved gateway CSV."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mibes.core.cells import NOT_UTF8, Spellings, is_blank
from mibes.core.errors import MibesError, Rejected
from mibes.core.records import Window
from mibes.readers.columns import SAME, Column, time_column
from mibes.readers.table_files import read_table
from mibes.readers.tables import Problem, warn
from mibes.readers.time_columns import not_a_time, read_times
from mibes.wire.gateway_row import parse_row

STATUS = Column("status", numeric=True, as_text=True)
COLUMNS = (
    time_column("timestamp", "time", "ts", "millis", "datetime"),
    Column("user", ("user_id", "tag", "tag_id"), numeric=True, as_text=True),
    Column("zone", ("zone_name",)),
    Column("anchor", ("anchor_id",)),
    Column("rssi", numeric=True, as_text=True, units={"dBm": SAME, "dB": SAME}),
    Column("seq", ("sequence",), numeric=True, as_text=True),
    STATUS,
    # A gateway that is upgraded goes on to write these under its old header.
    *(Column(name, required=False, unheaded=True) for name in ("readings", "flags", "age_ms", "check")),
)
PARSED = ("user", "zone", "anchor", "rssi", "seq", "status", "readings")
ROWS_AT_A_TIME = 100_000


class GatewayLog:
    """Its windows are made as they are asked for, so that a summary of millions needs little memory."""

    def __init__(self, path: Path, *, labelled: bool = True) -> None:
        """Unless it is `labelled`, a row needs no status."""
        columns = [replace(column, required=labelled) if column is STATUS else column for column in COLUMNS]
        self._table = read_table(path, columns)
        self._labelled = labelled
        self.rejected = list(self._table.rejected)

    def windows(self) -> Iterator[Window]:
        """In the file's order. Times are UTC, or time since boot where that is all the file has.

        At the end, every line that was left out, or kept in part, is logged with its number and the cause.
        """
        table = self._table
        zones, anchors = Spellings(), Spellings()

        @lru_cache(ROWS_AT_A_TIME)  # apart from its time, a row is often the same as an earlier one
        def parsed(fields: tuple[str, ...]) -> tuple[tuple[Any, ...], tuple[Rejected, ...]]:
            window, flaws = parse_row(("", *fields))
            zone = window.zone and zones(window.zone, "zone")
            anchor = window.anchor and anchors(window.anchor, "anchor")
            return (window.tag, zone, anchor, *window[4:]), flaws

        flawed = []
        kept = 0
        for row, time_s, fields in self._rows():
            try:
                after_the_time, flaws = parsed(fields)
                if math.isnan(time_s):
                    raise not_a_time(table, "timestamp", row)
            except Rejected as error:
                self.rejected.append(self._problem(row, error, "row left out"))
                continue
            if flaws:
                flawed += [self._problem(row, flaw, "row kept without it") for flaw in flaws]
            kept += 1
            yield Window(round(time_s * 1000), *after_the_time)
        self._refuse_if_mostly_rejected(kept)
        warn(table.path, table.preamble + self.rejected + flawed)

    def summary(self) -> dict[str, object]:
        zones: Counter[str] = Counter()
        strengths: Counter[float] = Counter()
        tags = set()
        emergencies = 0
        first_ms = last_ms = None
        for window in self.windows():
            zones[window.zone or "unknown"] += 1
            tags.add(window.tag)
            emergencies += window.status
            if window.rssi_dbm is not None:
                strengths[window.rssi_dbm] += 1
            first_ms = window.time_ms if first_ms is None else first_ms
            last_ms = window.time_ms
        total_dbm = sum(rssi_dbm * count for rssi_dbm, count in strengths.items())
        return {
            "rows": zones.total(),
            "emergencies": emergencies,
            "rejected": len(self.rejected),
            "tags": len(tags),
            "zones": dict(sorted(zones.items())),
            "mean_rssi": round(total_dbm / strengths.total(), 6) if strengths else None,
            "first_ms": first_ms,
            "last_ms": last_ms,
            "rejected_by_reason": dict(Counter(problem.reason for problem in self.rejected)),
        }

    def _rows(self) -> Iterator[tuple[int, float, tuple[str, ...]]]:
        """Each row's number and time, and its other fields in the order of `parse_row`."""
        times_s = read_times(self._table, "timestamp", plain_unit_s=1e-3)
        for start in range(0, len(times_s), ROWS_AT_A_TIME):
            rows = np.arange(start, min(start + ROWS_AT_A_TIME, len(times_s)))
            part = self._table.select(rows)
            columns = [part.parse(column, self._field) for column in PARSED]
            yield from zip(rows.tolist(), times_s[rows].tolist(), zip(*columns, strict=True), strict=True)

    def _field(self, text: str, column: str) -> str:
        return "0" if column == "status" and not self._labelled and is_blank(text) else text

    def _problem(self, row: int, error: Rejected, outcome: str) -> Problem:
        if error.reason == NOT_UTF8:  # every row with that name would be lost
            raise self._table.fail(row, error)
        return Problem(int(self._table.lines[row]), error.reason, f"{error}; {outcome}")

    def _refuse_if_mostly_rejected(self, kept: int) -> None:
        """Without a header, a file in another column order fails on most rows, and misreads the others."""
        table = self._table
        if self.rejected and (not kept or (not table.header and len(table) > 2 * kept)):
            first = min(self.rejected, key=lambda problem: (problem.reason == "noise", problem.line))
            hint = "" if table.header else f" Without a header the order must be {','.join(table.cells)}."
            raise MibesError(f"{table.path}:{first.line}: {first.detail}, like most of the file.{hint}")


def read_gateway_log(path: Path, *, labelled: bool = True) -> list[Window]:
    return list(GatewayLog(path, labelled=labelled).windows())
