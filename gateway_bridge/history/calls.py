"""Past calls, read from the alarm log."""

import csv
import json
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime, tzinfo
from typing import Any, TextIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from gateway_bridge.alarms.journal import journal_paths
from gateway_bridge.alarms.records import ALARM_JSON, MISSED, TESTED, Alarm
from mibes.core.cells import for_spreadsheet
from mibes.core.database import STORAGE_ERRORS, open_read_only
from mibes.site import Site

T = TypeVar("T")

CALL = np.dtype(
    [
        ("id", np.int64),
        ("raised_ms", np.int64),
        ("wait_ms", np.int64),  # NO_WAIT if it is unanswered, or does not count
        ("zone", np.int16),  # its place in `CallIndex.zones`
        ("resident", np.int32),  # 0 for nobody
        ("is_listed", bool),  # a pendant's test is not
    ]
)
NO_WAIT = -1
ROWS_AT_A_TIME = 2000
# A call that was closed before MIBES recorded first answers has only its last one.
ANSWERED_MS = "coalesce(body ->> 'answered_ms', body ->> 'acknowledged_ms', body ->> 'closed_ms')"
SUMMARY = f"""
    SELECT id, body ->> 'raised_ms' AS raised_ms,
        CASE
            WHEN body ->> 'outcome' IS 'test' OR body ->> 'quiet' THEN {NO_WAIT}
            WHEN body ->> 'key' LIKE '{MISSED}%' THEN {NO_WAIT}
            ELSE coalesce(max({ANSWERED_MS} - (body ->> 'raised_ms'), 0), {NO_WAIT})
        END,
        body ->> 'zone', coalesce(body ->> 'resident', 0), body ->> 'key' NOT LIKE '{TESTED}%'
    FROM alarms WHERE json_valid(body) AND body ->> 'kind' != 'fault'"""
COLUMNS = (
    *("id", "time", "kind", "resident", "tag", "floor", "room", "found_in", "state"),
    *("wait_s", "answered_by", "open_s", "closed_by", "outcome", "escalated", "presses", "quiet"),
)


class CallIndex:
    """A few numbers for every call, kept in memory so that no page has to read the whole log."""

    def __init__(self, site: Site) -> None:
        self.zones: list[str | None] = []
        self._site = site
        self._calls = np.zeros(0, CALL)
        self._last_line: int | None = None  # of the audit, which says what has changed
        self._lock = threading.Lock()

    def between(self, start_ms: int, end_ms: int) -> NDArray[np.void]:
        """The oldest first."""
        with self._lock:
            _with_log(self._site, self._catch_up)
            calls = self._calls
        first, last = np.searchsorted(calls["raised_ms"], (start_ms, end_ms))
        within = calls[first:last]
        return np.compress(within["is_listed"], within)

    def alarms(self, ids: Sequence[int]) -> Iterator[Alarm]:
        """In that order."""
        query = "SELECT body FROM json_each(?) AS wanted CROSS JOIN alarms ON alarms.id = wanted.value"
        for start in range(0, len(ids), ROWS_AT_A_TIME):
            some = (json.dumps(list(ids[start : start + ROWS_AT_A_TIME])),)
            bodies = _with_log(self._site, lambda database: database.execute(query, some).fetchall())  # noqa: B023
            yield from (ALARM_JSON.validate_json(body) for (body,) in bodies or ())

    def _catch_up(self, database: sqlite3.Connection) -> None:
        (last_line,) = database.execute("SELECT coalesce(max(id), 0) FROM audit").fetchone()
        if last_line == self._last_line:
            return
        if self._last_line is None or last_line < self._last_line:
            rows = database.execute(SUMMARY)
        else:
            rows = database.execute(
                f"{SUMMARY} AND id IN (SELECT alarm FROM audit WHERE id > ?)", (self._last_line,)
            )
        changed = np.fromiter((self._coded(*row) for row in rows), CALL)
        if len(changed):
            calls = np.concatenate([self._calls[~np.isin(self._calls["id"], changed["id"])], changed])
            self._calls = calls[np.argsort(calls["raised_ms"], kind="stable")]
        self._last_line = last_line

    def _coded(
        self, alarm_id: int, raised_ms: int, wait_ms: int, zone: str | None, *rest: int
    ) -> tuple[int, ...]:
        known = zone if zone in self._site.file.zones else None
        if known not in self.zones:
            self.zones.append(known)
        return alarm_id, raised_ms, wait_ms, self.zones.index(known), *rest


def _with_log(site: Site, read: Callable[[sqlite3.Connection], T]) -> T | None:
    """From the spare copy, if the first fails. None if there is no log yet."""
    paths = [path for path in journal_paths(site) if path.exists()]
    for path in paths:
        try:
            with closing(open_read_only(path)) as database:
                return read(database)
        except STORAGE_ERRORS:
            if path == paths[-1]:
                raise
    return None


def call_record(alarm: Alarm, floors: Mapping[str, str], zone: tzinfo | None = None) -> dict[str, Any]:
    """`floors` is by zone. The time is local to `zone`, or else to this machine."""
    answered_ms = alarm.answered_ms or alarm.acknowledged_ms or alarm.closed_ms
    has_sounded = not (alarm.quiet or alarm.key.startswith(MISSED))

    def seconds_until(time_ms: int | None) -> float | None:
        return round(max(time_ms - alarm.raised_ms, 0) / 1000, 1) if time_ms and has_sounded else None

    return {
        "id": alarm.id,
        "time": datetime.fromtimestamp(alarm.raised_ms // 1000, UTC).astimezone(zone).isoformat(),
        "raised_ms": alarm.raised_ms,
        "kind": alarm.kind,
        "resident": alarm.named,
        "tag": alarm.tag,
        "floor": floors.get(alarm.zone or ""),
        "room": alarm.sent_to or alarm.room or alarm.zone,
        "found_in": alarm.found_in,
        "state": alarm.state,
        "wait_s": seconds_until(answered_ms),
        "answered_by": alarm.answered_by or alarm.acknowledged_by or alarm.closed_by,
        "open_s": seconds_until(alarm.closed_ms),
        "closed_by": alarm.closed_by,
        "outcome": alarm.outcome,
        "escalated": alarm.has_escalated,
        "presses": alarm.presses,
        "quiet": alarm.quiet,
    }


def write_calls(records: Iterable[Mapping[str, Any]], file: TextIO, *, header: bool = True) -> None:
    writer = csv.writer(file)
    if header:
        writer.writerow(COLUMNS)
    writer.writerows([for_spreadsheet(record[column]) for column in COLUMNS] for record in records)
