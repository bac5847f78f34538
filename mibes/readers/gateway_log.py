"""A saved gateway CSV."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from mibes.core.cells import Spellings, is_blank
from mibes.core.errors import MibesError, Rejected
from mibes.core.records import Window
from mibes.readers.table_files import read_table
from mibes.readers.tables import Column, Problem, warn
from mibes.readers.time_columns import read_times
from mibes.wire.gateway_row import parse_row

COLUMNS = (
    Column("timestamp", ("time", "ts", "time_ms", "timestamp_ms", "millis", "datetime"), numeric=True),
    Column("user", ("user_id", "tag", "tag_id"), numeric=True),
    Column("zone", ("zone_name",)),
    Column("anchor", ("anchor_id",)),
    Column("rssi", ("rssi_dbm",), numeric=True),
    Column("seq", ("sequence",), numeric=True),
    Column("status", numeric=True),
    *(Column(name, required=False) for name in ("readings", "flags", "age_ms", "check")),
)


@dataclass(frozen=True)
class GatewayLog:
    """Rows in the file's order. Times are UTC, or time since boot where that is all the file has."""

    windows: list[Window]
    rejected: list[Problem]

    def summary(self) -> dict[str, object]:
        strengths = [window.rssi_dbm for window in self.windows if window.rssi_dbm is not None]
        return {
            "rows": len(self.windows),
            "emergencies": sum(window.status for window in self.windows),
            "rejected": len(self.rejected),
            "tags": len({window.tag for window in self.windows}),
            "zones": dict(sorted(Counter(window.zone or "unknown" for window in self.windows).items())),
            "mean_rssi": round(fmean(strengths), 6) if strengths else None,
            "rejected_by_reason": dict(Counter(problem.reason for problem in self.rejected)),
        }


def read_gateway_log(path: Path, *, labelled: bool = True) -> GatewayLog:
    """Every line that is left out, or kept in part, is logged with its number and the cause."""
    columns = [
        replace(column, required=labelled) if column.name == "status" else column for column in COLUMNS
    ]
    table = read_table(path, columns)
    if not labelled:
        table.cells["status"] = ["0" if is_blank(text) else text for text in table.cells["status"]]
    times = read_times(table, "timestamp", plain_unit_s=1e-3)
    zones, anchors = Spellings(), Spellings()
    windows, rejected, flawed = [], list(table.rejected), []
    for line, time_s, *fields in zip(table.lines, times, *table.cells.values(), strict=True):
        try:
            window, flaws = parse_row(fields)
            if isinstance(time_s, Rejected):
                raise time_s
        except Rejected as error:
            rejected.append(Problem(line, error.reason, f"{error}; row left out"))
            continue
        flawed += [Problem(line, flaw.reason, f"{flaw}; row kept without it") for flaw in flaws]
        if window.zone:
            window = window._replace(zone=zones(window.zone, "zone"), anchor=anchors(window.anchor, "anchor"))
        windows.append(window._replace(time_ms=round(time_s * 1000)))
    # Without a header, a file in another column order fails on most rows, and misreads the others.
    if rejected and (not windows or (not table.headings and len(table.lines) > 2 * len(windows))):
        first = min(rejected, key=lambda problem: (problem.reason == "noise", problem.line))
        hint = "" if table.headings else " Without a header the order must be " + ",".join(table.cells) + "."
        raise MibesError(f"{path}:{first.line}: {first.detail}, like most of the file.{hint}")
    warn(path, table.preamble + rejected + flawed)
    return GatewayLog(windows, rejected)
